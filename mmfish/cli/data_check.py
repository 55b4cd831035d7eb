"""Count a folder's images and boxes, and list its problems."""

import argparse
import json
from pathlib import Path

from mmfish.cli.reading import add_folder_arguments, read_folder
from mmfish.files import atomic_folder, require_unused, write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument(
        "--out", type=Path, help="a new folder for the report and a picture of each split's boxes"
    )
    parser.add_argument(
        "--img-size", type=int, default=640, help="the size at which to measure boxes (default: 640)"
    )
    parser.add_argument("--quick", action="store_true", help="decode no image, and so look for no duplicates")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from mmfish.labels.related import Relations
    from mmfish.labels.summary import draw_split, format_summary, summarise

    if args.out:
        require_unused(args.out)
    labelled = read_folder(args)
    if not args.quick:
        relations = Relations(labelled)
        labelled.problems += [leak.problem for leak in relations.leaks(labelled)]
    summary = summarise(labelled, args.img_size)
    if args.out:
        with atomic_folder(args.out) as draft:
            write_json(draft / "report.json", summary)
            for split in labelled.splits:
                draw_split(labelled, split, draft / f"{split}.jpg")
    if args.json:
        print(json.dumps(summary))
    else:
        print(format_summary(summary))
        print(
            f"\nThe boxes are drawn in {args.out}"
            if args.out
            else "\nTo see the boxes drawn, add --out FOLDER."
        )
