"""Each command from a cold start, on a small generated input and on one ten times as large.

python benchmarks/commands.py [--only WORD ...] [--inputs FOLDER]

Linux only. The model is the shipped one, at 320 px; explain takes it at its own size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scaling import generate

from mmfish.labels.pond_videos import pond_scene, write_video

IMAGES, SECONDS = 60, 4  # of 1600 x 1200, and of 720p
MODEL = "--model ../fish.onnx"
_LOOP = "import mmfish, glob; d = mmfish.Detector('../fish.onnx')"
FIXED = {
    "--help": "--help",
    "config": "config sd_yolov8",
    "doctor": "doctor",
    "info": "info sd_yolov8",
    "export": "export sd_yolov8_aquarium --img-size 320 --out {out}.onnx",
    "explain": "explain pond0.jpg --model sd_yolov8_aquarium --score-thr 0.001 --out {out}",
}
GROWING = {
    "data check": "data check set --out {out}",
    "data split": "data split set --out {out}",
    "data convert": "data convert set --to labelme --out {out}",
    "data enhance": "data enhance set --out {out}",
    "data frames": "data frames pond.mp4 --out {out}",
    "train, an epoch at 128 px": "train sd_yolov8 --data set --img-size 128 --epochs 1 --work-dir {out}",
    "test at 128 px": "test sd_yolov8 sd_yolov8_aquarium --data set --img-size 128 --split train "
    "--work-dir {out}",
    "label": f"label set/images {MODEL} --out {{out}}",
    "predict, photos": f"predict set/images {MODEL} --out {{out}}",
    "predict, photos, checkpoint": "predict set/images --model sd_yolov8_aquarium --img-size 320 --out {out}",
    "predict, video": f"predict pond.mp4 {MODEL} --out {{out}}",
    "predict, video, drawn": f"predict pond.mp4 {MODEL} --draw --out {{out}}",
    "count": f"count pond.mp4 {MODEL} --out {{out}}",
    "patrol": f"patrol pond.mp4 {MODEL} --class fish --out {{out}}",
    "Detector, a loop over photos": f"{_LOOP}; [d(path) for path in glob.glob('*.jpg')]",
    "Detector.stream, photos": f"{_LOOP}; list(d.stream('*.jpg'))",
}


def timed(command: str, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        words = ["-m", "mmfish", *(word.format(out=f"{scratch}/out") for word in command.split())]
        words, start = ["-c", command] if command.startswith("import") else words, time.perf_counter()
        process = subprocess.Popen([sys.executable, *words], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
        return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def make_inputs(root: Path) -> None:
    for times in (1, 10):
        (folder := root / str(times)).mkdir(parents=True)
        generate(folder, IMAGES * times, 1600, 1200, 7)
        write_video(folder / "pond.mp4", (image for image, _ in pond_scene(0, SECONDS * times, (1280, 720))))
    timed("export sd_yolov8_aquarium --img-size 320 --out ../fish.onnx", root / "1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows with one of these words")
    parser.add_argument("--inputs", type=Path, help="keep the generated inputs here, for the next time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (args.inputs or Path(scratch)).absolute()
        if not (root / "fish.onnx").exists():
            make_inputs(root)
        for name, command in (FIXED | GROWING).items():
            if any(word in name for word in args.only):
                cells = (timed(command, root / size) for size in ("1", "10")[: 1 + (name in GROWING)])
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
