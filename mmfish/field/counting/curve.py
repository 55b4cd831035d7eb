"""Counts over time for a chart, in bounded memory."""

import numpy as np

_BINS = 400


class Curve:
    """The highest count of each class in each bin. Bins double in length whenever time runs past the last."""

    def __init__(self, classes: int) -> None:
        self.bin_s = 1 / 32
        self._peaks = np.full((_BINS, classes), -1)

    def add(self, time_s: float, counts: np.ndarray) -> None:
        while time_s >= _BINS * self.bin_s:
            merged = self._peaks.reshape(_BINS // 2, 2, -1).max(1)
            self._peaks, self.bin_s = np.concatenate([merged, np.full_like(merged, -1)]), 2 * self.bin_s
        index = max(int(time_s / self.bin_s), 0)
        self._peaks[index] = np.maximum(self._peaks[index], counts)

    def points(self, label: int) -> list[tuple[float, int]]:
        return [
            (index * self.bin_s, peak)
            for index, peak in enumerate(self._peaks[:, label].tolist())
            if peak >= 0
        ]
