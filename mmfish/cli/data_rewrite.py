"""The commands that write a new labelled folder from an old one."""

import argparse
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mmfish.cli.reading import FORMAT_ARGUMENT, add_folder_arguments, read_folder
from mmfish.errors import InputError
from mmfish.files import atomic_folder, require_unused

if TYPE_CHECKING:
    from mmfish.labels import LabelledSet


def _add_arguments(parser: argparse.ArgumentParser, needs_format: bool = False) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    default = "" if needs_format else " (default: the input's)"
    parser.add_argument(
        "--to", "--format", **FORMAT_ARGUMENT, required=needs_format, help=f"the format to write{default}"
    )


@contextmanager
def _rewritten(args: argparse.Namespace) -> Iterator[tuple["LabelledSet", Path]]:
    """The set, to change in place, and a folder for files that are needed only until it is written."""
    from mmfish.labels.summary import format_counts, summarise
    from mmfish.labels.writing import losses_in, write_set

    require_unused(args.out)
    labelled = read_folder(args)
    labelled.require_usable()
    if args.out.resolve().is_relative_to(labelled.root.resolve()):
        raise InputError(f"{args.out}: lies inside {labelled.root}, which would then hold each image twice")
    data_format = args.to or labelled.format
    with atomic_folder(args.out) as draft:
        (scratch := draft / ".scratch").mkdir()
        yield labelled, scratch
        labelled.require_usable()
        write_set(labelled, draft, data_format)
        shutil.rmtree(scratch)
    for note in [*labelled.problems, *losses_in(labelled, data_format)]:
        print(f"note: {note}")
    print(f"{format_counts(summarise(labelled))}\nWritten to {args.out} as {data_format}.")


def add_convert_arguments(parser: argparse.ArgumentParser) -> None:
    _add_arguments(parser, needs_format=True)


def convert(args: argparse.Namespace) -> None:
    """Copy a labelled folder into another format."""
    with _rewritten(args):
        pass


def add_split_arguments(parser: argparse.ArgumentParser) -> None:
    _add_arguments(parser)
    parser.add_argument(
        "--ratios", nargs="+", default=["7:2:1"], metavar="TRAIN:VAL:TEST", help="default: 7:2:1"
    )
    parser.add_argument("--seed", type=int, default=0)


def _ratios(typed: list[str]) -> dict[str, float]:
    try:
        ratios = [float(part) for part in " ".join(typed).replace(":", " ").replace(",", " ").split()]
    except ValueError:
        ratios = []
    if len(ratios) not in (2, 3) or not math.isfinite(sum(ratios)) or min(ratios) < 0 or ratios[0] == 0:
        raise InputError(f"--ratios takes two or three shares, such as 7:2:1 or 8:2, not '{' '.join(typed)}'")
    return dict(zip(("train", "val", "test"), ratios, strict=False))


def split(args: argparse.Namespace) -> None:
    """Copy a labelled folder into new splits, balanced by class, with videos and duplicates kept together."""
    from mmfish.labels.related import Relations
    from mmfish.labels.splitting import divide

    ratios = _ratios(args.ratios)
    with _rewritten(args) as (labelled, _):
        divide(labelled, Relations(labelled), list(labelled.splits), ratios, args.seed % 2**32)


def add_enhance_arguments(parser: argparse.ArgumentParser) -> None:
    _add_arguments(parser)
    parser.add_argument(
        "--dark-below", type=float, help="the brightness, from 0 to 1, under which an image is dark"
    )
    parser.add_argument(
        "--blurry-below", type=float, help="the sharpness, from 0 to 1, under which it is blurry"
    )


def enhance(args: argparse.Namespace) -> None:
    """Copy a labelled folder, and add enhanced copies of its dark and blurry training images."""
    from mmfish.labels.enhancing import BLURRY_BELOW, DARK_BELOW, add_enhanced_copies
    from mmfish.labels.related import Relations
    from mmfish.labels.splitting import complete_splits, lacks_splits

    dark_below = DARK_BELOW if args.dark_below is None else args.dark_below
    blurry_below = BLURRY_BELOW if args.blurry_below is None else args.blurry_below
    if not (0 <= dark_below <= 1 and 0 <= blurry_below <= 1):
        raise InputError("--dark-below and --blurry-below take values from 0 to 1")
    with _rewritten(args) as (labelled, scratch):
        if lacks_splits(labelled):
            complete_splits(labelled, Relations(labelled))
            print(
                "The images were split first, so that no copy can end up in another split than its original."
            )
        labelled.split_key("train")
        counts = add_enhanced_copies(labelled, scratch, dark_below, blurry_below)
        print("Added to train: {sigmoid} copies of dark images, and {canny} of blurry ones.".format(**counts))
