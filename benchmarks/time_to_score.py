"""How long YOLOv8n takes from scratch to reach the COCO AP of Ultralytics' default recipe.

python benchmarks/time_to_score.py --data FOLDER --peer-python PYTHON

First the peer trains with its defaults. Then mmfish tries ever more epochs, until the mean over its seeds
reaches both of the peer's scores. Last, the peer's quicker recipes get about twice as long as that took.
With ``--goal``, the peer's scores are given, and its time is estimated from a few epochs.
Times count from the start of the process, and neither side validates until its last epoch.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from epochs import run_contender
from run import as_yolo_folder, describe_machine

from mmfish.evaluation import ImageResult, score_detections
from mmfish.labels import read_labels

QUICKER_RECIPES: dict[str, dict[str, Any]] = {
    "nbs=16": {"nbs": 16, "cache": "ram"},
    "nbs=16, MuSGD": {"nbs": 16, "cache": "ram", "optimizer": "MuSGD"},
}
_PEERS_ALLOWANCE = 2
_SAMPLED_EPOCHS = 3


class Result(NamedTuple):
    seconds: float
    map50: float
    map50_95: float

    def reaches(self, goal: "Result") -> bool:
        return self.map50 >= goal.map50 and self.map50_95 >= goal.map50_95

    def shown(self, name: str) -> "Result":
        print(
            f"{name:44}{self.seconds:7.0f} s {100 * self.map50:5.1f} / {100 * self.map50_95:.1f}", flush=True
        )
        return self


def train_peer(args: argparse.Namespace, data: Path, images: list[str], **recipe: Any) -> dict[str, Any]:
    return run_contender(
        args.peer_python, "peer_scored.py", data=str(data), images=images,
        threads=torch.get_num_threads(), device=args.device, img_size=args.img_size, **recipe,
    )  # fmt: skip


def estimate_peer(args: argparse.Namespace, data: Path) -> Result:
    run = train_peer(args, data, [], epochs=_SAMPLED_EPOCHS)
    rest = (args.peer_epochs - _SAMPLED_EPOCHS) * np.diff(run["epoch_ends"]).min()
    return Result(run["finished_at"] - run["started_at"] + rest, *(score / 100 for score in args.goal))


def run_peer(args: argparse.Namespace, data: Path, **recipe: Any) -> Result:
    labelled = read_labels(data)
    images, results = labelled.splits["val"], []
    run = train_peer(args, data, [str(image.path) for image in images], **recipe)
    for image, rows in zip(images, run["found"], strict=True):
        found = np.reshape(rows, (-1, 6))
        truths = np.reshape([box[1:5] for box in image.boxes], (-1, 4))
        labels = np.array([labelled.classes.index(box.name) for box in image.boxes], int)
        results.append(
            ImageResult(found[:, :4], found[:, 4], found[:, 5].astype(int), truths, labels, 0 * labels)
        )
    scores = score_detections(results, labelled.classes, [])
    return Result(run["finished_at"] - run["started_at"], scores["mAP50"], scores["mAP50_95"])


def run_ours(args: argparse.Namespace, data: Path, epochs: int, seed: int) -> Result:
    flags = {"data": data, "img-size": args.img_size, "epochs": epochs, "seed": seed, "device": args.device}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mmfish", "train", "yolov8n_tuned", f"--work-dir={folder}"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        command += [f"--batch-size={args.batch_size}"] * bool(args.batch_size)
        command += [f"--cfg-options=train_cfg.val_interval={epochs}"]
        start = time.time()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        scores = json.loads(Path(folder, "metrics.json").read_bytes())
        return Result(time.time() - start, scores["mAP50"], scores["mAP50_95"])


def shortest_run(args: argparse.Namespace, data: Path, goal: Result) -> Result:
    for epochs in args.epochs:
        runs: list[Result] = []
        for seed in range(args.seeds):
            runs.append(run_ours(args, data, epochs, seed).shown(f"mmfish, {epochs} epochs, seed {seed}"))
            if not runs[0].reaches(goal):
                break
        if (mean := Result(*np.mean(runs, 0))).reaches(goal):
            return mean.shown(f"mmfish, {epochs} epochs, mean")
    sys.exit("mmfish did not reach the peer's scores; allow more --epochs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peer-epochs", type=int, default=100)
    parser.add_argument("--goal", type=float, nargs=2, metavar=("MAP50", "MAP50_95"), help="in percent")
    parser.add_argument("--epochs", type=int, nargs="+", default=[12, 16, 22, 30])
    parser.add_argument("--batch-size", type=int, help="mmfish's; by default the recipe chooses")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--img-size", type=int, default=320)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    describe_machine(args.device)
    with tempfile.TemporaryDirectory() as scratch:
        data = as_yolo_folder(args.data, Path(scratch))
        goal = estimate_peer(args, data) if args.goal else run_peer(args, data, epochs=args.peer_epochs)
        goal.shown(f"Ultralytics, {args.peer_epochs} epochs" + ", estimated" * bool(args.goal))
        ours = shortest_run(args, data, goal)
        print(f"mmfish takes {ours.seconds / goal.seconds:.2f} of the peer's time", flush=True)
        epochs = math.ceil(_PEERS_ALLOWANCE * args.peer_epochs * ours.seconds / goal.seconds)
        for name, recipe in QUICKER_RECIPES.items():
            run_peer(args, data, epochs=epochs, **recipe).shown(f"Ultralytics, {name}, {epochs} epochs")


if __name__ == "__main__":
    main()
