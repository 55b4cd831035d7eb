"""Whole epochs, validation and peak memory beside Ultralytics, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CONTENDERS = Path(__file__).parent / "contenders"
# Each of Ultralytics' networks, and ours that stand beside it.
MATCHES = {
    "yolov8n": ["baselines/yolov8n"],
    "yolov8n-p2": ["baselines/yolov8n_p2", "sd_yolov8", "dd_iyolov8"],
}


def run_contender(python: str, script: str, **arguments: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": scratch, "YOLO_VERBOSE": "false"}
        command, start = [python, str(CONTENDERS / script), json.dumps(arguments)], time.time()
        run = subprocess.run(command, cwd=scratch, env=os.environ | settings, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    return {**json.loads(run.stdout.splitlines()[-1]), "started_at": start}


def _line(name: str, result: dict[str, Any], peer: dict[str, Any] | None = None) -> str:
    def figures(of: dict[str, Any]) -> tuple[float, ...]:
        return of["epochs"][0], of["epochs"][-1], of["validation"], of["megabytes"]

    first, last, validation, megabytes = figures(result)
    cells = [f"{first:7.1f} s", f"{last:7.1f} s", f"{validation:7.1f} s", f"{megabytes:6.0f} MB"]
    if peer:
        ratios = [theirs / ours for theirs, ours in zip(figures(peer), figures(result), strict=True)]
        cells = [f"{cell} {ratio:4.1f}x" for cell, ratio in zip(cells, ratios, strict=True)]
    return f"{name:32}{result['precision']:10}" + "".join(f"{cell:18}" for cell in cells)


def compare(data: Path, peer_python: str, models: list[str], **settings: Any) -> None:
    """``data`` is a YOLO folder. Ratios are the peer's figure over ours."""
    print(f"{'':42}{'first epoch':18}{'last epoch':18}{'validation':18}peak memory", flush=True)
    for network, ours in MATCHES.items():
        if chosen := [name for name in ours if name in models]:
            peer = run_contender(peer_python, "peer.py", model=network, data=str(data), **settings)
            print(_line(f"Ultralytics {peer['version']} {network}", peer), flush=True)
        for name in chosen:
            result = run_contender(sys.executable, "ours.py", model=name, data=str(data), **settings)
            first_step = f"first step after {result['first_step_at'] - result['started_at']:.1f} s"
            print(_line(f"mmfish {name}", result, peer) + first_step, flush=True)
