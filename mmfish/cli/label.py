"""Let a model propose labels, for a person to review in LabelImg or LabelMe."""

import argparse
from pathlib import Path

from mmfish.cli.detecting import add_model_arguments, detector_of
from mmfish.errors import InputError

EXAMPLE = "mmfish label new_images --model best.pth --out new_images"
_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, help="an image, or a folder of them")
    add_model_arguments(parser)
    parser.add_argument(
        "--out", type=Path, required=True, help="the folder for the label files; it may be the images' own"
    )
    parser.add_argument(
        "--to", "--format", type=str.lower, choices=("labelimg", "voc", "labelme"), default="labelimg",
        help="default: labelimg, which is Pascal VOC XML",
    )  # fmt: skip
    parser.add_argument("--show-distractors", action="store_true", help="label the distractor classes too")


def run(args: argparse.Namespace) -> None:
    from mmfish.inference.labelling import propose_labels

    detector = detector_of(args, args.show_distractors)
    outcome = propose_labels(args.images, detector, args.out, "labelme" if args.to == "labelme" else "voc")
    print(
        f"{len(outcome.proposals)} images are model-labelled in {args.out}, at confidence "
        f"{detector.score_thr:.3f}. {outcome.skipped} had a label file, and were left alone."
    )
    if outcome.proposals:
        print(f"Review the least certain first ({outcome.review_file} lists all):")
        for proposal in outcome.proposals[:_SHOWN]:
            print(f"{proposal.uncertainty:8.2f}  {proposal.image}")
    if outcome.faults:
        raise InputError("\n".join(outcome.faults))
