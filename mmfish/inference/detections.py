"""What a detector finds in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True, eq=False)
class Detections:
    """The most confident first. Indexing with a mask or a slice gives a part."""

    boxes: np.ndarray  # [n, 4] as x1, y1, x2, y2, in the pixels of the upright image
    scores: np.ndarray
    labels: np.ndarray  # indices into classes
    classes: Sequence[str]
    image_size: tuple[int, int]  # width, height
    source: str = ""  # a file's path, or an address without its password
    frame: int = 0  # the source's own count, from 0
    time_s: float = 0.0
    image: np.ndarray | None = field(default=None, repr=False)  # BGR, if it was asked for

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows])

    def to_supervision(self) -> "supervision.Detections":
        import supervision

        names: dict[str, Any] = {"class_name": np.array(self.names, str)}
        return supervision.Detections(self.boxes, confidence=self.scores, class_id=self.labels, data=names)
