"""The labelled images of a run: read, split if need be, and checked for leaks."""

from dataclasses import dataclass
from typing import Any

from mmfish.engine.checkpoints import Checkpoint
from mmfish.engine.settings import READING
from mmfish.labels import LabelledSet, read_labels
from mmfish.labels.ponds import sample_folder
from mmfish.labels.related import Leak, Relations
from mmfish.labels.splitting import complete_splits, lacks_splits, record_splits, restore_splits


@dataclass
class RunData:
    labelled: LabelledSet
    made_splits: dict[str, dict[str, int]] | None  # the record of splits that the folder itself lacks
    leaks: list[Leak]

    def leaks_into(self, split: str | None) -> list[str]:
        return [str(leak.problem) for leak in self.leaks if (leak.source, leak.target) == ("train", split)]


def load_data(settings: dict[str, Any], earlier: Checkpoint | None, may_split: bool) -> RunData:
    """``earlier`` is the checkpoint that is resumed or tested. Splits that its run made are used again."""
    options = {name: settings[name] for name in READING}
    # A checkpoint's class edits were written for its own data, and another folder may lack those classes.
    inherited = earlier is not None and all(
        options[name] == earlier.settings.get(name) for name in READING[1:]
    )
    labelled = read_labels(settings["data"] or sample_folder(), **options, strict=not inherited)
    labelled.require_usable()

    made_splits = earlier.made_splits if earlier else None
    if not (made_splits and lacks_splits(labelled) and restore_splits(labelled, made_splits)):
        made_splits = None
    must_split = may_split and lacks_splits(labelled)
    if not must_split and ("train" not in labelled.splits or len(labelled.splits) == 1):
        return RunData(labelled, made_splits, [])
    relations = Relations(labelled)
    labelled.require_usable()
    if must_split:
        complete_splits(labelled, relations)
        made_splits = record_splits(labelled)
    return RunData(labelled, made_splits, relations.leaks(labelled))
