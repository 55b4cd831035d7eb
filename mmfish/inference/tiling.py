"""Small fish in large frames: overlapping tiles and the whole frame, with their detections merged."""

import math

import numpy as np

from mmfish.boxes import area, common
from mmfish.labels.fitting import Size

OVERLAP = 0.2
_SAME_FISH = 0.5  # IoU, within what both views see
_NEAR_BORDER = 0.01  # of a view's side


def views(size: Size, tile: int) -> np.ndarray:
    """``[n, 4]`` corners: the whole frame, and then its tiles if it is larger than one."""

    def starts(length: int) -> list[int]:
        steps = max(math.ceil((length - tile) / (tile * (1 - OVERLAP))), 0)
        return np.linspace(0, max(length - tile, 0), steps + 1).round().astype(int).tolist()

    width, height = size
    tiles = [
        (x, y, min(x + tile, width), min(y + tile, height)) for y in starts(height) for x in starts(width)
    ]
    return np.array([(0, 0, width, height), *(tiles if len(tiles) > 1 else ())])


def _agreement(box: np.ndarray, window: np.ndarray, others: np.ndarray, windows: np.ndarray) -> np.ndarray:
    mine, theirs = area(common(box, windows)), area(common(others, window))
    shared = area(common(box, others))
    return shared / np.maximum(mine + theirs - shared, 1e-9)


def merge(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, view: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One detection for each fish, the most confident first. ``view`` indexes ``windows``, as from ``views``.

    Two boxes show one fish if they agree where their views overlap. A box that no border cuts stands for the
    fish; without one, the pieces are joined. The score is the highest of all.
    """
    seen = windows[view]
    margin = _NEAR_BORDER * np.tile(seen[:, 2:] - seen[:, :2], 2)
    is_cut = ((np.abs(boxes - seen) <= margin) & (seen != windows[0])).any(1)
    is_free, merged = np.ones(len(boxes), bool), []
    for leader in np.lexsort((-scores, is_cut)):
        if not is_free[leader]:
            continue
        group, is_free[leader] = [leader], False
        for member in group:  # it grows, along a fish that crosses several borders
            others = np.flatnonzero(is_free & (labels == labels[leader]))
            others = others[area(common(boxes[member], boxes[others])) > 0]
            agreement = _agreement(boxes[member], seen[member], boxes[others], seen[others])
            for other in others[np.argsort(-agreement)[: (agreement > _SAME_FISH).sum()]]:
                if view[other] not in view[group]:  # within a view, NMS has told the fish apart
                    group.append(other)
                    is_free[other] = False
            if not is_cut[leader]:
                break
        parts = boxes[group if is_cut[leader] else [leader]]
        merged.append((*parts[:, :2].min(0), *parts[:, 2:].max(0), scores[group].max(), labels[leader]))
    rows = np.array(sorted(merged, key=lambda row: -row[4]), np.float32).reshape(-1, 6)
    return rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64)
