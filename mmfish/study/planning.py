"""From a design and its settings to runs, each named by all that decides its result."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

import mmfish
from mmfish.engine.config_files import is_mmfish_recipe
from mmfish.engine.data import load_data
from mmfish.engine.plan import scored_split, settle
from mmfish.engine.settings import READING, plain_config
from mmfish.errors import InputError
from mmfish.labels import LabelledSet
from mmfish.progress import progress
from mmfish.shipped import find_model
from mmfish.study.catalogue import Design
from mmfish.study.store import FORMAT, RUNS, RunFolder

# These say where and how fast a run goes. The files that two of them name count by their content.
_INCIDENTAL = ("data", "load_from", "work_dir", "device", "launcher", "figures")


@dataclass
class Run:
    row: str
    seed: int
    cfg: Config
    folder: RunFolder

    def __str__(self) -> str:
        return f"{self.row}, seed {self.seed}"


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def data_digest(labelled: LabelledSet) -> str:
    """Of the images' bytes, their boxes, their order and their splits. The folder may move."""
    paths = [image.path for images in labelled.splits.values() for image in images]
    with ThreadPoolExecutor(4) as pool:
        files = list(progress(pool.map(_file_digest, paths), "reading the images", total=len(paths)))
    boxes = [(name, [image.boxes for image in images]) for name, images in labelled.splits.items()]
    return _digest([labelled.classes, labelled.distractors, labelled.generated, boxes, files])


def _weights_digest(source: str | None) -> str | None:
    return source if not source or "://" in source else _file_digest(find_model(source))


class _Readings:
    """Rows nearly always read the same data in the same way, so that is done once."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[LabelledSet, str]] = {}

    def digest(self, cfg: Config, settings: dict[str, Any]) -> str:
        key = _digest([settings[name] for name in ("data", *READING)])
        if key not in self._known:
            labelled = load_data(settings, None, may_split=True).labelled
            self._known[key] = labelled, data_digest(labelled)
        labelled, digest = self._known[key]
        for purpose in ("train", "test"):
            scored_split(cfg, purpose, labelled)  # refuses a split without objects
        if cfg.get("drop_distractors") and not labelled.distractors:
            raise InputError(
                f"{labelled.root}: has no distractor classes to leave out; name them with --distractors"
            )
        return digest


def plan_runs(design: Design, load: Callable[[str], Config], seeds: Sequence[int], out: Path) -> list[Run]:
    """Seed by seed, so that a study that is cut short has every row."""
    runs, readings = [], _Readings()
    for row, name in design.configs.items():
        base = load(name)
        if not is_mmfish_recipe(base):
            raise InputError(f"{name}: is not built on mmfish's recipe, so its scores would not compare")
        for seed in seeds:
            cfg = copy.deepcopy(base)
            cfg.seed = seed
            data = readings.digest(cfg, settle(cfg, None, None))
            recipe = {key: value for key, value in plain_config(cfg).items() if key not in _INCIDENTAL}
            key = _digest([recipe, data, _weights_digest(cfg.get("load_from"))])[:12]
            stem = re.sub(r"[^\w-]", "_", Path(name).stem)[:40]
            runs.append(Run(row, seed, cfg, RunFolder(out / RUNS / f"{stem}-seed{seed}-{key}")))
    return sorted(runs, key=lambda run: run.seed)


def manifest(design: Design, runs: Sequence[Run]) -> dict[str, Any]:
    rows = [
        {
            "name": row,
            "config": name,
            "runs": {str(run.seed): run.folder.path.name for run in runs if run.row == row},
        }
        for row, name in design.configs.items()
    ]
    described = {key: getattr(design, key) for key in ("name", "title", "against", "paper")}
    return {"format": FORMAT, "version": mmfish.__version__, **described, "rows": rows}
