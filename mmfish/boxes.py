"""Box maths in NumPy. Boxes are ``[..., 4]`` as x1, y1, x2, y2, and broadcast."""

import numpy as np


def common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]], -1)


def area(boxes: np.ndarray) -> np.ndarray:
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(0)
    return sides[..., 0] * sides[..., 1]


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = area(common(first, second))
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def share_of_smaller(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return area(common(first, second)) / np.maximum(np.minimum(area(first), area(second)), 1e-12)
