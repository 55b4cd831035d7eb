import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mmfish.cli import main
from mmfish.compat.checkpoints import read_checkpoint
from mmfish.compat.stack import has_compiled_mmcv

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"
TINY = ("--img-size", 64, "--batch-size", 4, "--device", "cpu")
MODEL_NAMES = ("sd_yolov8", "dd_iyolov8")

needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real samples are absent")
needs_compiled = pytest.mark.skipif(not has_compiled_mmcv(), reason="needs compiled mmcv")
needs_portable = pytest.mark.skipif(has_compiled_mmcv(), reason="needs mmcv-lite")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def mmfish_cli(*args):
    return main([str(arg) for arg in args])


def refusal(capsys, *args):
    """The one line that a failing command prints."""
    capsys.readouterr()
    assert mmfish_cli(*args) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def start(*args, **env):
    environment = {
        **os.environ,
        "PYTHON": sys.executable,
        **{name: str(value) for name, value in env.items()},
    }
    return subprocess.Popen(
        list(map(str, args)), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.terminate()
    assert process.returncode == 0, output[-4000:]
    return output


def python(*args, **env):
    return finish(start(sys.executable, *args, **env))


def read_json(path):
    return json.loads(Path(path).read_bytes())


def build_detector(name, **options):
    from mmfish.engine.building import build_model
    from mmfish.engine.config_files import load_config

    return build_model(load_config(name, options).model, "mmyolo", name)


def disturbed(module):
    """With random values where zeros and ones would hide mistakes: offsets, norms and their statistics."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif tensor.is_floating_point() and (tensor.ndim == 1 or "conv_offset" in name):
                tensor.add_(torch.randn_like(tensor) * (0.3 if tensor.ndim == 1 else 0.05))
    return module


def assert_same_training_state(first, second):
    first, second = read_checkpoint(first), read_checkpoint(second)
    for part in (
        lambda content: content["state_dict"],
        lambda content: content["training"]["weights"],
        lambda content: content["training"]["optimizer"]["state"],
        lambda content: [group["lr"] for group in content["training"]["optimizer"]["param_groups"]],
        lambda content: [content["training"][key] for key in ("ema_steps", "best_score")],
    ):
        torch.testing.assert_close(part(first), part(second), rtol=0, atol=0)
