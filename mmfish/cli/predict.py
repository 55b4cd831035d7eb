"""Find fish in images, videos and live streams."""

import argparse
from pathlib import Path

from mmfish.cli.detecting import Faults, add_source_arguments, detector_of, files_of, stopped_like_ctrl_c
from mmfish.files import new_numbered_folder, require_unused

EXAMPLE = "mmfish predict tank.mp4 --model sd_yolov8_aquarium --out found --draw"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, "images, videos, folders or globs")
    parser.add_argument(
        "--out", type=Path, help="a new or empty folder (default: the next numbered one in work_dirs)"
    )
    parser.add_argument(
        "--draw", action="store_true", help="also write images and videos with the boxes drawn"
    )
    parser.add_argument("--show-distractors", action="store_true", help="report the distractor classes too")


def run(args: argparse.Namespace) -> int:
    from mmfish.inference.live import LiveSource
    from mmfish.inference.outputs import Outputs
    from mmfish.inference.sources import file_frames, stated_length
    from mmfish.progress import progress

    if args.out:
        require_unused(args.out.expanduser())
    files, report = files_of(args), Faults()
    total = stated_length(files, args.stride) if files else None
    detector = detector_of(args, args.show_distractors)
    frames = file_frames(files, report, args.stride) if files else LiveSource(args.source[0], args.duration)
    out = args.out.expanduser() if args.out else new_numbered_folder(Path("work_dirs"), "predict")
    outputs = Outputs(out, detector.classes, files, args.draw)
    try:
        with stopped_like_ctrl_c(), outputs:
            for frame, found in progress(
                detector.look_at(frames, report), "predict", total=total, unit="frame"
            ):
                outputs.add(frame, found)
    except KeyboardInterrupt:
        if files:
            raise
    finally:
        if outputs.frames:
            how = f"at confidence {detector.score_thr:.3f}, on {detector.backend.name}"
            print(f"{outputs.summary()} {how}: {out}")
    if isinstance(frames, LiveSource):
        outputs.describe_live(frames)
        print(
            f"Dropped to keep up: {frames.dropped} of {frames.received} frames. Outages: {len(frames.gaps)}."
        )
    return report.status
