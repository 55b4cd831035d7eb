"""Draw Grad-CAM, feature maps and the deformable layers' sampling points for one detected fish."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmfish.errors import InputError
from mmfish.files import atomic_folder, new_numbered_folder, require_unused

if TYPE_CHECKING:
    from mmfish.explaining.probe import Probe

EXAMPLE = "mmfish explain pond.jpg --model best.pth --out why"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", type=Path, required=True, help="a checkpoint, such as best.pth")
    parser.add_argument(
        "--out", type=Path, help="a new or empty folder (default: the next in work_dirs/explain)"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--fish", type=int, default=1, metavar="N", help="the Nth most confident (default: 1)"
    )
    choice.add_argument(
        "--at", type=float, nargs=2, metavar=("X", "Y"), help="the most confident over this pixel"
    )
    parser.add_argument("--score-thr", type=float, help="default: the model's own best-F1 threshold")
    parser.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")


def _chosen(args: argparse.Namespace, probe: "Probe") -> int:
    boxes = probe.found.boxes
    advice = f"at confidence {probe.threshold:.3f}. A lower --score-thr finds more."
    if args.at:
        covers = ((boxes[:, :2] <= args.at) & (boxes[:, 2:] >= args.at)).all(1)
        if not covers.any():
            raise InputError(
                f"{args.image}: the model finds nothing at {args.at[0]:g}, {args.at[1]:g} {advice}"
            )
        return int(covers.argmax())
    if not 1 <= args.fish <= len(boxes):
        raise InputError(f"{args.image}: has no fish {args.fish}; the model finds {len(boxes)} {advice}")
    return args.fish - 1


def run(args: argparse.Namespace) -> None:
    from mmfish.labels.images import read_image

    if args.out:
        require_unused(args.out)
    if args.score_thr is not None and not 0 <= args.score_thr <= 1:
        raise InputError(f"the score threshold must be from 0 to 1, not {args.score_thr}")
    image = read_image(args.image)

    from mmfish.explaining.pictures import Pictures
    from mmfish.explaining.probe import Probe
    from mmfish.figures.canvas import save_figure

    probe = Probe(args.model, image, args.score_thr, args.device)
    pictures = Pictures(probe, image, _chosen(args, probe))
    drawers = pictures.drawers()
    out = args.out or new_numbered_folder(Path("work_dirs/explain"), "fish")
    with atomic_folder(out) as draft:
        names = [save_figure(draw, draft / name).name for name, draw in drawers.items()]
    print(f"Of {len(probe.found)} found, this is {pictures.subject}. In {out}: {', '.join(names)}")
    if "grad_cam" not in drawers:
        print("There is no Grad-CAM, since this model's head passes on no gradient when it predicts.")
