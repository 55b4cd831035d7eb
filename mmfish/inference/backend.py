"""What a ``Detector`` needs of a model, whichever library runs it."""

import os
from typing import Protocol

import numpy as np

from mmfish.labels.fitting import Fit, Size

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, scores and labels
LOWEST_THRESHOLD = 0.001


def usable_cores() -> int:
    """``OMP_NUM_THREADS`` limits them, as it does torch's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(int(limit), 1)) if limit.isdecimal() else cores


class Backend(Protocol):
    classes: list[str]
    distractors: list[str]
    threshold: float
    fit: Fit
    name: str
    side_by_side: int  # how many images it does best to work on at once

    def detect(self, scaled: np.ndarray, original: Size, score_thr: float, alone: bool) -> Found:
        """``scaled`` is BGR at ``fit.scaled_size(original)``. An image that is ``alone`` gets all cores."""
