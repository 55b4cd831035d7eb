"""Train a model."""

import argparse
from typing import Any

from mmfish.cli.shared import add_run_arguments, build_runner, quick_start, run_config
from mmfish.engine.config_files import is_mmfish_recipe
from mmfish.errors import InputError

EXAMPLE = "mmfish train sd_yolov8_tuned --data my_fish"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--weights", help="start from a checkpoint of this model, or of MMYOLO's YOLOv8n")
    parser.add_argument(
        "--amp",
        action=argparse.BooleanOptionalAction,
        help="mixed precision (default: if the device gains from it)",
    )
    parser.add_argument(
        "--resume", nargs="?", const="auto", metavar="CHECKPOINT",
        help="go on with the run in --work-dir, with the config's latest run, or from a checkpoint",
    )  # fmt: skip


@quick_start()
def _set_up(args: argparse.Namespace) -> Any:
    cfg = run_config(args, {"epochs": args.epochs, "seed": args.seed})
    if is_mmfish_recipe(cfg):
        cfg.amp = cfg.get("amp") if args.amp is None else args.amp
    elif args.amp:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if args.weights and args.resume not in (None, "auto"):
        raise InputError("--weights starts a new run and --resume CHECKPOINT goes on with one; pass only one")
    if args.weights:
        cfg.load_from = args.weights
    if args.resume:
        # Repeating a run's first command with --resume must work, even if it has not saved anything yet.
        cfg.first_weights = cfg.get("load_from")
        cfg.resume, cfg.load_from = True, None if args.resume == "auto" else args.resume
    return build_runner(cfg, "train")


def run(args: argparse.Namespace) -> None:
    _set_up(args).train()
