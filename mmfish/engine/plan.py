"""All that is decided, and can be refused, before a run writes anything."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size

from mmfish.engine import devices, pretrained, teacher, work_folder
from mmfish.engine.checkpoints import Checkpoint
from mmfish.engine.data import RunData, load_data
from mmfish.engine.resuming import check_same_run, resumed_settings
from mmfish.engine.scaling import AUTO, auto_batch_size
from mmfish.engine.settings import (
    READING,
    apply_class_count,
    apply_settings,
    default_settings,
    top_level_settings,
)
from mmfish.errors import InputError
from mmfish.labels import LabelledSet
from mmfish.labels.classes import edit_classes
from mmfish.labels.types import fold
from mmfish.ops import default_kernel

Purpose = Literal["train", "test"]


@dataclass
class Plan:
    purpose: Purpose
    cfg: Config
    settings: dict[str, Any]
    device: torch.device
    precision: str
    data: RunData
    classes: list[str]
    distractors: list[str]
    scored_split: str | None
    checkpoint: Checkpoint | None  # to resume from, start from or test
    is_resuming: bool
    folder: Path

    @property
    def labelled(self) -> LabelledSet:
        return self.data.labelled

    @property
    def total_batch_size(self) -> int:
        return self.settings["batch_size"] * get_world_size()

    def scored_on(self) -> dict[str, Any]:
        return {
            "data": str(self.labelled.root),
            "split": self.scored_split,
            "img_size": self.settings["img_size"],
            "leaked_images": len(leaks := self.data.leaks_into(self.scored_split)),
            "leak_examples": leaks[:5],
        }

    def describe(self) -> str:
        splits = ", ".join(f"{len(images)} {name}" for name, images in self.labelled.splits.items())
        lines = [f"Data: {self.labelled.root} ({splits}); classes: {', '.join(self.classes)}"]
        if self.settings["data"] is None:
            lines.append("No --data was given, so this uses GENERATED pond images, not real ones.")
        if self.data.made_splits:
            lines.append(
                f"The folder lacks splits. These are the training run's, as in its {work_folder.SPLITS}."
            )
        if problems := self.labelled.problems:
            lines += [f"  {problem}" for problem in problems[:5]]
            lines += [f"  and {len(problems) - 5} more notes, which mmfish data check lists"] * (
                len(problems) > 5
            )
        if self.purpose == "train" and (source := pretrained.backbone_weights(self.cfg.model)):
            lines.append(f"The backbone starts from {source}.")
        work = "Training for {epochs} epochs at {img_size} px, batch {batch_size}, seed {seed}"
        if self.purpose == "test":
            work = "Testing the split '{split}' at {img_size} px"
        where = f"{get_world_size()} x {self.device}" if get_world_size() > 1 else self.device
        how = f"on {where} in {self.precision} (deformable kernel: {default_kernel(self.device)})"
        return "\n".join(
            [
                *lines,
                f"{work.format(**self.settings, split=self.scored_split)}, {how}",
                f"Folder: {self.folder}",
            ]
        )


def runs_folder(cfg: Config) -> Path:
    return Path("work_dirs") / Path(cfg.filename or "config").stem


def named_folder(cfg: Config) -> Path | None:
    # MMYOLO's and MMDetection's scripts write exactly this when no folder is named.
    unnamed = os.path.join("./work_dirs", runs_folder(cfg).name)
    return None if cfg.get("work_dir") in (None, unnamed) else Path(str(cfg.work_dir)).expanduser()


def _split_with_objects(labelled: LabelledSet, name: str, use: str) -> str:
    split = labelled.split_key(name)
    if not labelled.has_objects(split):
        what = "no labelled boxes" + " besides distractors" * bool(labelled.distractors)
        raise InputError(f"{labelled.root}: the images of the split '{split}' have {what} to {use}")
    return split


def scored_split(cfg: Config, purpose: Purpose, labelled: LabelledSet) -> str | None:
    if purpose == "train":
        _split_with_objects(labelled, cfg.train_dataloader.dataset.get("split", "train"), "train on")
        if cfg.get("val_dataloader") is None:
            return None
        return _split_with_objects(labelled, cfg.val_dataloader.dataset.get("split", "val"), "score")
    usable = [*filter(labelled.has_objects, ("test", "val")), *labelled.splits]
    name = cfg.test_dataloader.dataset.get("split") or usable[0]
    evaluator = cfg.test_evaluator
    if isinstance(evaluator, dict) and evaluator.get("outfile_prefix"):
        evaluator["format_only"] = not labelled.has_objects(labelled.split_key(name))
        return labelled.split_key(name)
    return _split_with_objects(labelled, name, "score")


def settle(cfg: Config, resumed: Checkpoint | None, tested: Checkpoint | None) -> dict[str, Any]:
    """Decide the settings, and write them into the config."""
    named, settings = top_level_settings(cfg), default_settings(cfg)
    typed = cfg.pop("typed_settings", named)
    if tested:
        stored = {name: tested.settings.get(name) for name in ("data", *READING) if settings[name] is None}
        if named.get("data", stored.get("data")) != stored.get("data"):
            stored.pop("data_format", None)
        settings |= stored | {"img_size": tested.settings.get("img_size", settings["img_size"])}
    settings |= resumed_settings(resumed, {name: named[name] for name in typed}) if resumed else named
    apply_settings(cfg, settings)
    return settings | {"data": cfg.data}


def _classes(
    labelled: LabelledSet, earlier: Checkpoint | None, settings: dict[str, Any]
) -> tuple[list[str], list[str]]:
    """The model's classes, and the distractors among them."""
    if earlier is None or not earlier.classes:
        return labelled.classes, labelled.distractors
    is_chosen_anew = settings["distractors"] != earlier.settings.get("distractors")
    hidden = set(map(fold, labelled.distractors if is_chosen_anew else earlier.distractors))
    labelled.distractors = [name for name in labelled.classes if fold(name) in hidden]
    return earlier.classes, [name for name in earlier.classes if fold(name) in hidden]


def _level_config(cfg: Config) -> None:
    """Read the spellings of MMYOLO's scripts and of MMEngine's conventions as mmfish's."""
    cfg.runner_type = "mmfish.FishRunner"  # building a runner takes it out
    if cfg.optim_wrapper.get("type") == "AmpOptimWrapper":
        cfg.amp, cfg.optim_wrapper.type = True, "OptimWrapper"
        cfg.optim_wrapper.pop("loss_scale", None)
    if cfg.get("param_scheduler"):
        cfg.default_hooks.param_scheduler = {"type": "ParamSchedulerHook"}
    if cfg.default_hooks.get("ema") is None:
        cfg.default_hooks.pop("ema", None)
    if cfg.get("pretrained") is False:
        pretrained.start_from_scratch(cfg.model)


def plan_run(cfg: Config, purpose: Purpose) -> Plan:
    """The last step claims the work folder."""
    cfg = copy.deepcopy(cfg)
    _level_config(cfg)
    launcher = cfg.get("launcher", "none")
    device = devices.pick_device(cfg.get("device"), distributed=launcher != "none")
    devices.join_process_group(launcher, device, cfg.get("env_cfg", {}).get("dist_cfg", {}))
    devices.check_operators(device)

    folder, source = named_folder(cfg), cfg.get("load_from")
    wants_resume = purpose == "train" and bool(cfg.get("resume"))
    if wants_resume:
        asked = (folder, runs_folder(cfg), Path(source).expanduser() if source else None)
        folder, source = devices.from_first_process(lambda: work_folder.find_resume(*asked))
    elif purpose == "test" and not source:
        raise InputError("a test needs a checkpoint: set load_from")
    is_resuming, first_weights = wants_resume and source is not None, cfg.pop("first_weights", None)
    source = source or first_weights
    checkpoint = devices.from_first_process(lambda: Checkpoint.read(source)) if source else None
    resumed = checkpoint if is_resuming else None
    tested = checkpoint if purpose == "test" else None

    settings = settle(cfg, resumed, tested)
    data = load_data(settings, resumed or tested, may_split=purpose == "train")
    labelled = data.labelled
    if cfg.get("drop_distractors"):  # only now, since a split that mmfish makes depends on the classes
        edit_classes(labelled, drop_classes=labelled.distractors)
    classes, distractors = _classes(labelled, resumed or tested, settings)
    split = scored_split(cfg, purpose, labelled)
    if settings["batch_size"] == AUTO:
        images = len(labelled.splits.get("train", ()))
        size = auto_batch_size(images, settings["epochs"], get_world_size()) if purpose == "train" else 16
        settings["batch_size"] = cfg.train_dataloader.batch_size = size
    if cfg.pop("num_classes", len(classes)) != len(classes):
        raise InputError(
            f"{labelled.root}: supplies the classes ({', '.join(classes)}); leave num_classes out"
        )
    apply_class_count(cfg, len(classes))
    if purpose == "train":
        teacher.attach(cfg)
    if resumed:
        check_same_run(resumed, cfg, labelled)

    precision = devices.training_precision(device, cfg.get("amp")) if purpose == "train" else "float32"
    claim = (folder, runs_folder(cfg), "run" if purpose == "train" else "test", wants_resume)
    folder = devices.from_first_process(lambda: work_folder.claim(*claim))
    cfg.work_dir = str(folder)
    return Plan(
        purpose, cfg, settings, device, precision, data, classes, distractors, split,
        checkpoint, is_resuming, folder,
    )  # fmt: skip
