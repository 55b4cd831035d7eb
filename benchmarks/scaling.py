"""Training time for each image on generated sets: many images, large photos, and many boxes."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from epochs import run_contender

from mmfish.labels import Box, LabelledImage, LabelledSet
from mmfish.labels.images import encode_jpeg
from mmfish.labels.writing import write_set
from mmfish.progress import progress

# Training images, their width and height, and the boxes in each.
SETS = {
    "usual": (448, 1024, 768, 7),
    "ten times the images": (4480, 1024, 768, 7),
    "5 megapixels": (448, 2592, 1944, 7),
    "200 boxes an image": (448, 1024, 768, 200),
}
_VALIDATION_IMAGES = 8


def generate(folder: Path, count: int, width: int, height: int, boxes: int) -> Path:
    random, labelled = np.random.default_rng(0), LabelledSet(folder, "none", ["fish"])
    grain = random.integers(0, 24, (height, width, 3), np.uint8)  # so that the files are as large as photos
    for index in progress(range(count + _VALIDATION_IMAGES), "drawing", unit="image"):
        water = cv2.resize(random.integers(0, 232, (9, 12, 3), np.uint8), (width, height))
        (path := folder / f"pond{index}.jpg").write_bytes(encode_jpeg(water + grain))
        corners = random.uniform(0, 0.85, (boxes, 2))
        corners = np.hstack([corners, corners + random.uniform(0.02, 0.15, (boxes, 2))]) * (
            [width, height] * 2
        )
        fish = [Box("fish", *box) for box in corners.tolist()]
        labelled.add("train" if index < count else "val", LabelledImage(path, None, width, height, fish))
    write_set(labelled, folder / "set", "yolo")
    return folder / "set"


def measure(model: str, **settings: Any) -> None:
    """One epoch, in which every image is also decoded."""
    for name, (count, *rest) in SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            data = str(generate(Path(scratch), count, *rest))
            result = run_contender(
                sys.executable, "ours.py", model=model, data=data, **{**settings, "epochs": 1}
            )
        milliseconds = 1000 * result["epochs"][0] / count
        print(f"{model}, {name:22}{milliseconds:6.1f} ms an image {result['megabytes']:6.0f} MB", flush=True)
