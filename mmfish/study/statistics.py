"""Whether a difference between two rows exceeds the noise of their seeds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95


class Difference(NamedTuple):
    mean: float
    margin: float | None  # half of the interval; None from one seed
    seeds: int

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return "no claim from one seed"
        if abs(self.mean) <= self.margin:
            return "within noise"
        return "higher" if self.mean > 0 else "lower"


def difference(row: Mapping[int, float], baseline: Mapping[int, float]) -> Difference | None:
    """Student's interval for the mean difference, over the seeds that both finished.

    Runs with one seed see the same images in the same order, so they are compared in pairs. The interval
    then holds whatever the two rows' variances, and however their runs correlate.
    """
    gaps = [row[seed] - baseline[seed] for seed in row if seed in baseline]
    if len(gaps) < 2:
        return Difference(gaps[0], None, 1) if gaps else None
    margin = stdtrit(len(gaps) - 1, (1 + LEVEL) / 2) * np.std(gaps, ddof=1) / np.sqrt(len(gaps))
    return Difference(float(np.mean(gaps)), float(margin), len(gaps))
