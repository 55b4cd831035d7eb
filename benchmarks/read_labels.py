"""Time and memory to read and check generated labelled folders, beside Ultralytics and supervision.

python benchmarks/read_labels.py [--images 5000 50000] [--peer-python PYTHON]

Every reading runs in a process of its own, on files in the page cache, timed after its imports. The peers'
interpreter needs ``pip install ultralytics supervision``. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from mmfish.labels import Box, LabelledImage, LabelledSet
from mmfish.labels.images import encode_jpeg
from mmfish.labels.writing import write_set
from mmfish.progress import progress

CLASSES = ["fish", "dead fish", "branch"]
WIDTH, HEIGHT, BOXES = 160, 128, 7
TIMER = """
import re, time
from pathlib import Path
root = Path({root!r})
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
{imports}
before, start = peak(), time.perf_counter()
{work}
print("\\n", time.perf_counter() - start, peak() - before)
"""
OURS = "from mmfish.labels.folder import *; from mmfish.labels.related import Relations"
ULTRALYTICS = (
    "from ultralytics import settings; settings.update(sync=False)\n"
    "import ultralytics.data.dataset as module; module.NUM_THREADS = {threads}\n"
    "data = object.__new__(module.YOLODataset)\n"
    "vars(data).update(prefix='', use_keypoints=False, use_segments=False, use_obb=False, single_cls=False)\n"
    "data.data = dict(names=dict(enumerate('abc')))"
)
ULTRALYTICS_SCAN = (
    "data.fraction = 1.0; data.im_files = data.get_img_files(str(root / 'images/train'))\n"
    "data.label_files = module.img2label_paths(data.im_files)\n"
    "found = data.cache_labels(root.parent / 'peer.cache')['labels']; assert len(found) == {count}"
)
SUPERVISION = {
    "yolo": "from_yolo(f'{root}/images/train', f'{root}/labels/train', f'{root}/data.yaml')",
    "voc": "from_pascal_voc(f'{root}/JPEGImages', f'{root}/Annotations')",
    "coco": "from_coco(f'{root}/train', f'{root}/train/annotations.json')",
}


def generate(folder: Path, count: int) -> LabelledSet:
    random, labelled = np.random.default_rng(0), LabelledSet(folder, "none", CLASSES)
    for index in progress(range(count), "drawing", unit="image"):
        path = folder / f"pond{index}.jpg"
        path.write_bytes(
            encode_jpeg(cv2.resize(random.integers(0, 256, (8, 10, 3), np.uint8), (WIDTH, HEIGHT)))
        )
        corners = (random.uniform(0, 50, (BOXES, 4)) + np.array([0, 0, 55, 55])).round(2).tolist()
        boxes = [Box(CLASSES[number % 3], *box) for number, box in enumerate(corners)]
        labelled.add("train", LabelledImage(path, None, WIDTH, HEIGHT, boxes))
    return labelled


def measure(python: str, root: Path, imports: str, work: str, repeats: int) -> tuple[float, float]:
    """The least seconds, and the megabytes that the work added to the peak."""
    settings = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(root.parent), "YOLO_VERBOSE": "false"}
    results = []
    for _ in range(repeats):
        code = TIMER.format(root=str(root), imports=imports, work=work)
        run = subprocess.run([python, "-c", code], env=os.environ | settings, capture_output=True, text=True)
        if run.returncode:
            sys.exit(run.stderr)
        seconds, megabytes = map(float, run.stdout.split()[-2:])
        results.append((seconds, megabytes))
    return min(results)


def compare(root: Path, data_format: str, peer_python: str, count: int) -> None:
    repeats = 3 if count < 20_000 else 1

    def ours(label: str, work: str) -> float:
        seconds, megabytes = measure(sys.executable, root, OURS, work, repeats)
        print(f"{data_format:5} mmfish, {label:24} {seconds:7.2f} s {megabytes:5.0f} MB", flush=True)
        return seconds

    def peer(name: str, imports: str, work: str, beside: float) -> None:
        seconds, _ = measure(peer_python, root, imports, work, repeats)
        print(f"{data_format:5} {name:32} {seconds:7.2f} s {seconds / beside:7.1f}x", flush=True)

    checked = ours("read and check", "read_labels(root)")
    if data_format == "yolo":
        # Its default leaves a core idle, and the faster of the two counts.
        for threads in sorted({1, os.cpu_count() or 1}):
            peer(
                f"Ultralytics, {threads} threads",
                ULTRALYTICS.format(threads=threads),
                ULTRALYTICS_SCAN.format(count=count),
                checked,
            )
    # supervision opens each image for its size, except in COCO sets.
    beside = ours("read alone", "read_unchecked(root)") if data_format == "coco" else checked
    peer(
        "supervision",
        "from supervision import DetectionDataset",
        f"DetectionDataset.{SUPERVISION[data_format]}",
        beside,
    )
    if data_format == "yolo":
        ours("with duplicate search", "labelled = read_labels(root); Relations(labelled).leaks(labelled)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--formats", nargs="+", choices=list(SUPERVISION), default=list(SUPERVISION))
    parser.add_argument("--peer-python", default=sys.executable)
    args = parser.parse_args()
    for count in args.images:
        print(f"{count:,} generated images of {WIDTH} x {HEIGHT} px, with {BOXES} boxes each", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            (originals := Path(scratch) / "originals").mkdir()
            labelled = generate(originals, count)
            for data_format in args.formats:
                write_set(labelled, Path(scratch) / data_format, data_format)
                compare(
                    Path(scratch) / data_format,
                    data_format,
                    args.peer_python,
                    count,
                )


if __name__ == "__main__":
    main()
