"""The one in-memory form that every label format is read into."""

import re
import unicodedata
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from mmfish.errors import InputError

UNSPLIT = "all"
FORMATS = ("coco", "yolo", "voc", "labelme")
IGNORE_NAME = "__ignore__"
MODEL_LABELLED = "model-labelled"
RELATIVE = -1  # as a size before the checks: the boxes are in fractions of the image
SPLITS = ("train", "val", "test")
_SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])")


def split_named(name: str) -> str | None:
    """The split that a file or folder name speaks of: ``valid`` and ``instances_val2017`` give ``val``."""
    words = {match[match.lastindex or 0] for match in _SPLIT_WORD.finditer(name.lower())}
    return words.pop() if len(words) == 1 else None


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold(name: str) -> str:
    """A key under which names that differ only in case, spacing or Unicode form are equal."""
    return tidy(name).casefold()


class Role(IntEnum):
    """Only objects count in a score. Detections on the others count neither for nor against it."""

    OBJECT = 0
    DIFFICULT = 1
    CROWD = 2
    IGNORE = 3  # a region of no class


class Box(NamedTuple):
    """Corners are in the pixels of the upright image."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    role: Role = Role.OBJECT


@dataclass(slots=True)
class LabelledImage:
    path: Path
    label_file: Path | None
    width: int
    height: int
    boxes: list[Box]
    coco_id: int | str | None = None
    model_labelled: bool = False


class Problem(NamedTuple):
    kind: str
    file: Path
    message: str
    blocking: bool = False  # whether training or scoring would be wrong with it

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


@dataclass(eq=False)
class LabelledSet:
    root: Path
    format: str
    classes: list[str] = field(default_factory=list)
    splits: dict[str, list[LabelledImage]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    distractors: list[str] = field(default_factory=list)
    generated: bool = False
    coco_category_ids: dict[str, dict[str, Any]] = field(default_factory=dict)  # by split, then folded name

    def __deepcopy__(self, memo: Any) -> "LabelledSet":
        return self  # MMEngine copies configs freely, and a set travels inside one

    def add(self, split: str, image: LabelledImage) -> None:
        self.splits.setdefault(split, []).append(image)

    def has_objects(self, split: str) -> bool:
        """Whether there is anything for a headline score."""
        boxes = (box for image in self.splits.get(split, ()) for box in image.boxes)
        return any(box.role == Role.OBJECT and box.name not in self.distractors for box in boxes)

    def report(self, kind: str, file: Path, message: str, blocking: bool = False) -> None:
        self.problems.append(Problem(kind, file, message, blocking))

    def require_usable(self) -> None:
        if blocking := [problem for problem in self.problems if problem.blocking]:
            more = (
                f" (and {len(blocking) - 1} more; mmfish data check lists them)" if len(blocking) > 1 else ""
            )
            raise InputError(f"{blocking[0]}{more}")

    def split_key(self, name: str) -> str:
        key = name if name in self.splits else split_named(name)
        if key is None or key not in self.splits:
            raise InputError(f"{self.root}: has no split '{name}', only {', '.join(self.splits)}")
        return key
