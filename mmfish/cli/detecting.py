"""The arguments that the commands which run a trained model share."""

import argparse
import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfish.cli.shared import quick_start
from mmfish.errors import InputError

if TYPE_CHECKING:
    from mmfish.inference.detector import Detector


def positive(text: str) -> float:
    if not (math.isfinite(value := float(text)) and value > 0):
        raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
    return value


def at_least_one(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return value


def add_model_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--model",
        required=required,
        help="a checkpoint, an exported .onnx file, or a name such as sd_yolov8_aquarium",
    )
    parser.add_argument("--score-thr", type=float, help="default: the model's own best-F1 threshold")
    parser.add_argument(
        "--img-size", type=int, help="the long side of the network's input (default: the model's)"
    )
    parser.add_argument(
        "--tile", nargs="?", type=int, const=True, default=False, metavar="PIXELS",
        help="for small fish, also look at tiles of this side (default: the network's input size)",
    )  # fmt: skip
    parser.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")
    parser.add_argument(
        "--runtime",
        choices=("openvino", "onnxruntime"),
        type=str.lower,
        help="default: the fastest installed",
    )
    parser.add_argument(
        "--bfloat16", action="store_true", help="let OpenVINO compute in it, where the CPU can"
    )


def add_source_arguments(parser: argparse.ArgumentParser, kinds: str, required: bool = True) -> None:
    parser.add_argument(
        "source",
        nargs="+" if required else "*",
        metavar="SOURCE",
        help=f"{kinds}, a webcam's number, or rtsp://...",
    )
    add_model_arguments(parser, required)
    parser.add_argument(
        "--stride", type=at_least_one, default=1, help="look at every so many frames of a file"
    )
    parser.add_argument(
        "--duration", type=positive, metavar="SECONDS", help="stop a live source after this long"
    )


def detector_of(args: argparse.Namespace, show_distractors: bool) -> "Detector":
    with quick_start():
        from mmfish.inference.detector import Detector

        options = {name: getattr(args, name) for name in ("img_size", "tile", "runtime", "bfloat16")}
        return Detector(args.model, args.score_thr, args.device, show_distractors, **options)


def files_of(args: argparse.Namespace) -> list[Path] | None:
    """None for a live source."""
    from mmfish.inference.sources import is_live, list_files

    if any(map(is_live, args.source)):
        if len(args.source) > 1 or args.stride > 1:
            raise InputError(
                "a live source stands alone, and takes no --stride: its newest frame is always used"
            )
        return None
    if args.duration:
        raise InputError("--duration is for live sources, and files are read to their end")
    return list(dict.fromkeys(file for source in args.source for file in list_files(source)))


def videos_of(args: argparse.Namespace) -> list[Path] | None:
    from mmfish.inference.sources import is_image

    if (files := files_of(args)) is None:
        return None
    if not (videos := [file for file in files if not is_image(file)]):
        raise InputError(f"{args.source[0]}: holds no video; mmfish predict takes still images")
    return videos


def model_settings(args: argparse.Namespace, detector: "Detector") -> dict[str, Any]:
    """What decides the detections, for a later run to compare with."""
    from mmfish.field.folder import fingerprint
    from mmfish.shipped import find_model

    path = find_model(args.model)
    sizes = {"img_size": max(detector.backend.fit[:2]), "tile": detector.tile, "stride": args.stride}
    return {"model": fingerprint(path), "model_name": path.name, "threshold": detector.score_thr, **sizes}


class Faults:
    """Prints each file's fault as it comes, for a command that goes on with the other files."""

    status = 0

    def __call__(self, error: InputError) -> None:
        self.status = 1
        print(f"mmfish: error: {error}", file=sys.stderr)


@contextmanager
def stopped_like_ctrl_c() -> Iterator[None]:
    """A service manager's SIGTERM should leave whole files too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
