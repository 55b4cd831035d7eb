"""The lines and zones that a user draws. They are kept as shares of the frame, so its size may change."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mmfish.errors import InputError
from mmfish.labels.fitting import Size

_MARGIN = (
    0.25  # of a box's size. A centre that is nearer to a line is on neither side, so jitter counts once.
)
_MOST_CORNERS = 1000


class Region(NamedTuple):
    name: str
    points: np.ndarray  # [n, 2]

    def as_shares(self, size: Size, source: str) -> "Region":
        """Numbers that are all 1 or less are shares already."""
        points = self.points if self.points.max() <= 1 else self.points / size
        if (points.min(0) > 1).any():
            raise InputError(f"{source}: '{self.name}' lies outside its {size[0]}x{size[1]} pixels")
        return Region(self.name, points)


def parse_regions(texts: Sequence[str], kind: str) -> list[Region]:
    """Each is ``[NAME=]x,y,x,y,...``. ``kind`` is ``line`` or ``zone``."""
    regions: dict[str, Region] = {}
    form = "x1,y1,x2,y2" if kind == "line" else "x1,y1,x2,y2 for a rectangle, or x,y for each corner"
    for number, text in enumerate(texts, 1):
        name, _, numbers = text.rpartition("=")
        name = name.strip() or f"{kind} {number}"
        try:
            points = np.array(numbers.replace(",", " ").split(), float).reshape(-1, 2)
        except ValueError:
            points = np.empty((0, 2))
        if (
            not 2 <= len(points) <= (2 if kind == "line" else _MOST_CORNERS)
            or not (np.abs(points) < 1e6).all()
        ):
            raise InputError(f"--{kind} takes [NAME=]{form}, not '{text[:80]}'")
        if kind == "zone" and len(points) == 2:
            points = points.flatten()[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        if not (
            np.ptp(points, axis=0).any() if kind == "line" else cv2.contourArea(points.astype(np.float32))
        ):
            raise InputError(f"--{kind} '{text[:80]}' has no {'length' if kind == 'line' else 'area'}")
        if name in regions:
            raise InputError(f"two {kind}s are named '{name}'")
        regions[name] = Region(name, points)
    return list(regions.values())


def is_in_zone(zone: Region, point: Sequence[float]) -> bool:
    return cv2.pointPolygonTest(zone.points.astype(np.float32), point, False) >= 0


class Line:
    def __init__(self, region: Region, size: Size) -> None:
        self.name, (start, end) = region.name, region.points
        across, down = np.abs(end - start) * size
        self.directions = ("leftward", "rightward") if down >= across else ("upward", "downward")
        self._start, self._length = start.tolist(), float(np.hypot(*(end - start)))
        self._along = ((end - start) / self._length).tolist()
        normal = np.array([self._along[1], -self._along[0]])
        self._normal = (normal * np.sign(normal[0 if down >= across else 1])).tolist()

    def crossing(self, box: Sequence[float], notes: dict) -> str | None:
        """The direction in which a track has just crossed, if it has. ``notes`` are the track's own."""
        x, y = (box[0] + box[2]) / 2 - self._start[0], (box[1] + box[3]) / 2 - self._start[1]
        side, along = x * self._normal[0] + y * self._normal[1], x * self._along[0] + y * self._along[1]
        if abs(side) < _MARGIN * math.sqrt((box[2] - box[0]) * (box[3] - box[1])):
            return None
        old_side, old_along = notes.get(self, (side, along))
        notes[self] = side, along
        if old_side * side >= 0:
            return None
        met_at = old_along + (along - old_along) * old_side / (old_side - side)
        return self.directions[side > 0] if 0 <= met_at <= self._length else None
