"""mmfish beside its peers, on the same data and threads. Linux only; run it on an idle machine.

python benchmarks/run.py --data FOLDER [--peer-python PYTHON] [--only operator epochs scaling]

The peer's interpreter needs ``pip install ultralytics``. Without ``--data``, the images are generated ponds.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import deform_conv
import epochs
import scaling
import torch

from mmfish.labels import read_labels
from mmfish.labels.ponds import generate_ponds
from mmfish.labels.related import Relations
from mmfish.labels.splitting import complete_splits, lacks_splits
from mmfish.labels.writing import write_set

MODELS = [name for names in epochs.MATCHES.values() for name in names]


def describe_machine(device: str) -> None:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"model name\s*: (.*)", cpu) or ["unnamed CPU"]
    features = [
        flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd") if flag in cpu.split()
    ]
    gpu = f", {torch.cuda.get_device_name(device)}" if device != "cpu" else ""
    threads = f"{torch.get_num_threads()} threads"
    print(f"{name[0]} ({', '.join(features)}), {threads}{gpu}, torch {torch.__version__}")


def time_help() -> None:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "mmfish", "--help"], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    print(f"mmfish --help: {sorted(times)[2]:.2f} s", flush=True)


def as_yolo_folder(data: Path | None, scratch: Path) -> Path:
    labelled = read_labels(data or generate_ponds(scratch / "ponds", train=448, val=127, size=(1024, 768)))
    if lacks_splits(labelled):
        complete_splits(labelled, Relations(labelled))
    counts = ", ".join(f"{len(images)} {name}" for name, images in labelled.splits.items())
    print(f"{data or 'GENERATED ponds'} ({counts})", flush=True)
    write_set(labelled, scratch / "yolo", "yolo")
    return scratch / "yolo"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument(
        "--only", nargs="+", choices=["operator", "epochs", "scaling"], default=["operator", "epochs"]
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--img-size", type=int, default=640)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    settings = {name: getattr(args, name) for name in ("device", "img_size", "batch_size", "epochs")}
    settings["threads"] = torch.get_num_threads()

    describe_machine(args.device)
    time_help()
    if "operator" in args.only:
        deform_conv.compare(args.device, 4 if args.device == "cpu" else args.batch_size, args.img_size)
    if {"epochs", "scaling"} & set(args.only):
        with tempfile.TemporaryDirectory() as scratch:
            tiny = str(generate_ponds(Path(scratch) / "tiny", train=4, val=2, size=(96, 64)))
            print("Compiling kernels, if they are not cached yet", flush=True)
            warm_up = {**settings, "img_size": 64, "epochs": 1}
            epochs.run_contender(sys.executable, "ours.py", model="dd_iyolov8", data=tiny, **warm_up)
            if "epochs" in args.only:
                peer_python = (
                    str(Path(args.peer_python).absolute()) if "/" in args.peer_python else args.peer_python
                )
                epochs.compare(as_yolo_folder(args.data, Path(scratch)), peer_python, args.models, **settings)
    if "scaling" in args.only:
        scaling.measure(args.models[0], **settings)


if __name__ == "__main__":
    main()
