"""What a detector finds in one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """The most confident first. Indexing with a mask or a slice gives a part."""

    boxes: np.ndarray  # [n, 4] as x1, y1, x2, y2, in the pixels of the upright image
    scores: np.ndarray
    labels: np.ndarray  # indices into classes
    classes: Sequence[str]
    image_size: tuple[int, int]  # width, height

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Detections(
            self.boxes[rows], self.scores[rows], self.labels[rows], self.classes, self.image_size
        )
