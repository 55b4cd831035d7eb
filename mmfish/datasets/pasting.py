"""Copy-paste (Ghiasi et al. 2021) without masks: an object moves with some of the water around it."""

import numpy as np

from mmfish.boxes import area, common

_MARGINS = (0.05, 0.4)  # as shares of the box's sides. A tight patch would give its box away.
_MOST_HIDDEN = 0.3  # of an object that is there already
_LEAST_SHOWN = 0.3  # of a neighbour that the patch cuts, for it to keep its label
_SMALLEST_SIDE = 4


def paste_object(
    canvas: np.ndarray, present: np.ndarray, source: np.ndarray, objects: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[tuple]]:
    """Draw one of ``source``'s ``objects`` on ``canvas``, unless it would hide one of the boxes ``present``.

    Returns:
        The boxes that ``canvas`` has gained, and which of ``objects`` they are. Then a list with the patch,
        if one was drawn: where all of ``source`` would lie, and where the part of it lies.
    """
    nothing: tuple = np.empty((0, 4)), np.empty(0, int), []
    if not len(objects):
        return nothing
    low, high = objects[np.random.randint(len(objects))].reshape(2, 2)
    before, after = (high - low) * np.random.uniform(*_MARGINS, (2, 2))
    cut = np.array([low - before, high + after]).clip(0, source.shape[1::-1]).astype(int)
    size = cut[1] - cut[0]
    if size.min() < _SMALLEST_SIDE or size.max() > len(canvas) / 2:
        return nothing
    shift = np.tile(np.random.randint(0, len(canvas) - size) - cut[0], 2)
    (x1, y1, x2, y2), place = cut.flatten(), cut.flatten() + shift
    if (area(common(present, place)) > _MOST_HIDDEN * area(present)).any():
        return nothing
    canvas[place[1] : place[3], place[0] : place[2]] = source[y1:y2, x1:x2]
    parts = common(objects, cut.flatten())
    shown = np.flatnonzero(area(parts) > _LEAST_SHOWN * area(objects))
    whole = np.array([0, 0, *source.shape[1::-1]])
    return parts[shown] + shift, shown, [(whole + shift, place)]
