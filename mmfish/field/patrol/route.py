"""Where the boat was at a time of the video's clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path

import numpy as np

from mmfish.errors import InputError
from mmfish.field.patrol.gps_files import read_fixes
from mmfish.field.patrol.times import iso, nearest_day

METRES_A_DEGREE = 111_195
_DRAWN_POINTS = 2000


def wrapped(longitude: float | np.ndarray) -> np.ndarray:
    return (np.asarray(longitude) + 180) % 360 - 180


@dataclass
class Route:
    times: np.ndarray  # Unix time by the video's clock, rising
    places: np.ndarray  # latitude, longitude; the latter runs on across the date line
    max_gap_s: float

    def position(self, moment: float) -> tuple[float, float] | None:
        """Between the fixes before and after. None outside the log, and in its gaps."""
        after = int(np.searchsorted(self.times, moment - 1e-3))
        if after == len(self.times):
            return None
        is_exact = self.times[after] <= moment + 1e-3
        if not is_exact and (after == 0 or self.times[after] - self.times[after - 1] > self.max_gap_s):
            return None
        near = slice(max(after - 1, 0), after + 1)
        latitude, longitude = (np.interp(moment, self.times[near], values) for values in self.places[near].T)
        return round(float(latitude), 7), round(float(wrapped(longitude)), 7)

    def stretch(self, start: float, end: float) -> list[tuple[float, float, float, int]]:
        """A bounded number of points as time, latitude, longitude, and the number of gaps before them."""
        inside = np.flatnonzero((self.times >= start - self.max_gap_s) & (self.times <= end + self.max_gap_s))
        parts = np.cumsum(np.diff(self.times, prepend=self.times[:1]) > self.max_gap_s)
        return [
            (self.times[at], self.places[at, 0], float(wrapped(self.places[at, 1])), int(parts[at]))
            for at in inside[:: len(inside) // _DRAWN_POINTS + 1]
        ]


@dataclass
class GpsLog:
    path: Path
    zone: tzinfo | None = None
    offset_s: float = 0.0  # the GPS's clock less the video's
    max_gap_s: float = 10.0

    def read(self, near: float) -> Route:
        """``near`` is the start of the video, which gives a log without dates its day."""
        day = datetime.fromtimestamp(near, UTC).date()
        (seconds, are_dated), places = read_fixes(self.path, self.zone, day)
        has_fix = places.any(1)  # receivers write 0, 0 until they have one
        times, first = np.unique(np.array(seconds)[has_fix] - self.offset_s, return_index=True)
        if len(times) and not are_dated:
            middle = (times[0] + times[-1]) / 2
            times += nearest_day(middle, near) - middle
        places = places[has_fix][first]
        places[:, 1] = np.unwrap(places[:, 1], period=360)
        return Route(times, places, self.max_gap_s)

    def require_overlap(self, source: str, start: float, length_s: float) -> None:
        times = self.read(start).times
        if not len(times):
            raise InputError(f"{self.path}: holds no position with a time")
        if times[-1] < start or times[0] > start + length_s:
            raise InputError(
                f"{self.path}: runs from {iso(times[0])} to {iso(times[-1])}, and {source} starts at "
                f"{iso(start)}. Correct that with --start-time, --gps-offset or --timezone."
            )
