"""Take sharp, non-repeating stills from videos, to label."""

import argparse
from collections import Counter
from pathlib import Path

from mmfish.errors import InputError
from mmfish.files import atomic_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="+", type=Path, help="video files, or folders of them")
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    parser.add_argument(
        "--every",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="at most one still in so long (default: 1)",
    )
    parser.add_argument(
        "--min-change", type=float, default=16, metavar="LEVELS",
        help="grey levels by which some part must differ from earlier stills (default: 16)",
    )  # fmt: skip


def _videos(paths: list[Path]) -> list[Path]:
    from mmfish.labels.images import VIDEO_SUFFIXES
    from mmfish.labels.tree import Tree

    videos = []
    for path in paths:
        if path.is_dir():
            others = Tree(path).others
            found = sorted(file.path for suffix in VIDEO_SUFFIXES for file in others[suffix])
        else:
            found = [path] if path.is_file() else []
        if not found:
            raise InputError(f"{path}: {'holds no videos' if path.is_dir() else 'no such file'}")
        videos += found
    return list(dict.fromkeys(videos))


def run(args: argparse.Namespace) -> None:
    from mmfish.labels.frames import take_stills

    if not args.every > 0:
        raise InputError(f"--every must be more than 0, not {args.every}")
    videos, faults = _videos(args.videos), []
    stems = Counter(video.stem.lower() for video in videos)
    with atomic_folder(args.out) as draft:
        for number, video in enumerate(videos, 1):
            name = video.stem if stems[video.stem.lower()] == 1 else f"{video.stem}~{number}"
            count, fault = take_stills(video, draft, name, args.every, args.min_change)
            print(f"{video}: {count} stills", flush=True)
            faults += [fault] if fault else []
        if faults and not any(draft.iterdir()):
            raise InputError("\n".join(faults))
    if faults:
        raise InputError("\n".join(faults) + f"\nThe stills taken so far are in {args.out}")
