"""A resumed run must be the run that was broken off."""

from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmfish.engine.checkpoints import Checkpoint
from mmfish.engine.settings import SETTINGS, first_difference, plain_config
from mmfish.engine.work_folder import CONFIG
from mmfish.errors import InputError
from mmfish.labels import LabelledSet

_ADVICE = "To start a new run from its weights, pass it as --weights."


def resumed_settings(checkpoint: Checkpoint, given: dict[str, Any]) -> dict[str, Any]:
    """The run's own settings. Its data may have moved, and its epochs may be raised."""
    if "training" not in checkpoint.content or not checkpoint.record:
        raise InputError(
            f"{checkpoint.source}: holds no mmfish training state, as epoch_N.pth does. {_ADVICE}"
        )
    stored: dict[str, Any] = {name: checkpoint.settings.get(name) for name in SETTINGS}
    for name, value in given.items():
        is_longer = name == "epochs" and isinstance(value, int) and value > stored[name]
        if value != stored[name] and name != "data" and not is_longer:
            raise InputError(
                f"{checkpoint.source}: was trained with {name}={stored[name]}, not {value}. {_ADVICE}"
            )
    return stored | given


def image_counts(labelled: LabelledSet) -> dict[str, int]:
    return {name: len(images) for name, images in labelled.splits.items() if name != "test"}


def _recipe(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "model": {"_scope_": "mmyolo", **config["model"]},  # as a run's own config.py spells it
        "teacher": config.get("teacher"),
        "optim_wrapper": config["optim_wrapper"],
        "param_scheduler": config.get("param_scheduler"),
        "default_hooks.param_scheduler": config["default_hooks"].get("param_scheduler"),
        "default_hooks.ema": config["default_hooks"].get("ema"),
        "train_dataloader.dataset.pipeline": config["train_dataloader"]["dataset"].get("pipeline"),
    }


def check_same_run(checkpoint: Checkpoint, cfg: Config, labelled: LabelledSet) -> None:
    old, new = _recipe(checkpoint.record["config"]), _recipe(plain_config(cfg))
    for section in old:
        if difference := first_difference(old[section], new[section], section):
            key, was, now = difference
            what = (
                "is a checkpoint of another model"
                if section == "model"
                else "was trained with another recipe"
            )
            raise InputError(
                f"{checkpoint.source}: {what}: {key} was {was!r}, and is {now!r}. "
                f"Resume with the run's own config, {Path(checkpoint.source).with_name(CONFIG)}."
            )
    if (was := checkpoint.record["images"]) != (now := image_counts(labelled)):
        raise InputError(
            f"{labelled.root}: has {now} images, and {checkpoint.source} was trained on {was}. {_ADVICE}"
        )
