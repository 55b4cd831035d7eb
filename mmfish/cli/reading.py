"""The arguments that say how to read a labelled folder."""

import argparse
from typing import TYPE_CHECKING, Any

from mmfish.errors import InputError

if TYPE_CHECKING:
    from mmfish.labels import LabelledSet

FORMAT_ARGUMENT: dict[str, Any] = {"type": str.lower, "choices": ("coco", "yolo", "voc", "labelme")}


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    names: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument(
        "--data-format", **FORMAT_ARGUMENT, help="which labels to read, if the folder has several kinds"
    )
    parser.add_argument(
        "--distractors", **names, metavar="CLASS", help="train on these, and leave them out of the score"
    )
    parser.add_argument("--drop-classes", **names, metavar="CLASS", help="treat these as background")
    parser.add_argument("--merge-classes", **names, metavar="NEW=OLD,OLD", help="give classes one name")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    merged: dict[str, list[str]] = {}
    for rule in args.merge_classes or []:
        new, _, old = rule.partition("=")
        if not new.strip() or not old.strip():
            raise InputError(f"--merge-classes takes NEW=OLD,OLD, not '{rule}'")
        merged.setdefault(new, []).append(old)
    plain = {name: getattr(args, name) for name in ("data_format", "distractors", "drop_classes")}
    return {**plain, "merge_classes": merged or None}


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a labelled folder, a COCO .json file or a data.yaml")
    add_reading_arguments(parser)


def read_folder(args: argparse.Namespace) -> "LabelledSet":
    from mmfish.labels import read_labels

    return read_labels(args.path, **reading_options(args))
