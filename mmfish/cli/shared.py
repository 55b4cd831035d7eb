"""The arguments that ``train`` and ``test`` share, and the runner that they lead to."""

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mmfish.cli.reading import add_reading_arguments, reading_options
from mmfish.engine.config_files import is_mmfish_recipe, load_config
from mmfish.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmfish.engine.plan import Purpose


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a shipped config's name such as sd_yolov8")
    add_options_argument(parser)


def add_options_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config entries",
    )


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", help="a labelled folder, which also supplies the classes")
    add_reading_arguments(parser)
    parser.add_argument("--img-size", type=int, help="the side of the network's input, a multiple of 32")
    parser.add_argument("--batch-size", type=int, help="images in a batch, for each process")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_setting_arguments(parser)
    parser.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")
    parser.add_argument(
        "--work-dir", help="a new or empty folder (default: the next numbered one in work_dirs/CONFIG)"
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


@contextmanager
def quick_start() -> Iterator[None]:
    """For the imports and the set-up of a run."""
    # torch reads this at its first allocation. Without huge pages, the first step is mostly page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # The collector would walk over the libraries' objects again and again, for about two seconds in all.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def cfg_options(args: argparse.Namespace) -> dict[str, Any]:
    from mmengine.config import DictAction

    if malformed := [option for option in args.cfg_options if "=" not in option]:
        raise InputError(f"--cfg-options takes KEY=VALUE, not '{malformed[0]}'")
    parsed = argparse.Namespace()
    DictAction([], "options")(None, parsed, args.cfg_options)
    return parsed.options


def run_config(args: argparse.Namespace, own_flags: dict[str, Any]) -> "Config":
    """``own_flags`` maps top-level config keys to the values of flags that only mmfish's recipe follows."""
    from mmfish.engine.settings import SETTINGS, SYNONYMS

    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    options = cfg_options(args)
    flags = {
        "data": args.data,
        "img_size": args.img_size,
        "batch_size": args.batch_size,
        "device": args.device,
    }
    flags = {
        name: value
        for name, value in (flags | reading_options(args) | own_flags).items()
        if value is not None
    }
    if flags.get("data") == "":
        raise InputError("--data is empty")
    cfg = load_config(args.config, options)
    if is_mmfish_recipe(cfg):
        typed = {
            SYNONYMS.get(key, key): value
            for key, value in options.items()
            if SYNONYMS.get(key, key) in SETTINGS
        }
        cfg.update(typed | flags)
        cfg.typed_settings = [name for name in SETTINGS if (typed | flags).get(name) is not None]
    elif flags:
        flag = "--" + next(iter(flags)).replace("_", "-")
        raise InputError(f"{args.config}: is not built on mmfish's recipe, so {flag} would have no effect")
    cfg.launcher = args.launcher
    if args.work_dir:
        cfg.work_dir = os.path.abspath(os.path.expanduser(args.work_dir))
    return cfg


def build_runner(cfg: "Config", purpose: "Purpose") -> Any:
    from mmfish.engine.runner import FishRunner
    from mmfish.engine.stock import stock_runner

    return FishRunner.for_purpose(cfg, purpose) if is_mmfish_recipe(cfg) else stock_runner(cfg, purpose)
