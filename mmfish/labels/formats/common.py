"""What the formats share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmfish.labels.text import BadFile
from mmfish.labels.tree import File
from mmfish.labels.types import IGNORE_NAME, UNSPLIT, LabelledSet, Role


@contextmanager
def faults_reported(found: LabelledSet, file: Path) -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        found.report("bad-label-file", file, str(error), blocking=True)


def report_missing_image(found: LabelledSet, label: File, written: str = "") -> None:
    which = f"names the image '{written}', which is not" if written else "is a label without an image"
    found.report("missing-image", label.path, f"{which} under {found.root}", blocking=True)


def split_of(image: File, label: File) -> str:
    return label.folder.split if image.folder.split == UNSPLIT else image.folder.split


def is_set(flag: Any) -> bool:
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def role_of(name: str, crowd: Any, difficult: Any) -> Role:
    if name == IGNORE_NAME:
        return Role.IGNORE
    if crowd and is_set(crowd):
        return Role.CROWD
    return Role.DIFFICULT if difficult and is_set(difficult) else Role.OBJECT


def note_facts(found: LabelledSet, facts: Any) -> None:
    """What mmfish writes about a set, in a COCO file's ``info`` or in ``mmfish.json``."""
    if isinstance(facts, dict):
        found.generated |= facts.get("generated") is True
        if isinstance(facts.get("distractors"), list):
            found.distractors += map(str, facts["distractors"])


def facts_of(labelled: LabelledSet) -> dict[str, Any]:
    return {"generated": labelled.generated, "distractors": labelled.distractors}
