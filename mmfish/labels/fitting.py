"""Fitting an image into the network's input without changing its shape."""

from typing import NamedTuple

import cv2
import numpy as np

GREY = 114
STRIDE = 32
Size = tuple[int, int]  # width, height


class Fit(NamedTuple):
    """An image is scaled to just fit ``width`` x ``height``, and padded with grey."""

    width: int
    height: int
    fixed: bool = False  # whether it is padded to that size, or only to multiples of 32
    centred: bool = True  # whether the padding lies on both sides, or only on the right and below

    def scaled_size(self, size: Size) -> Size:
        scale = min(self.width / size[0], self.height / size[1])
        return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)

    def padding(self, scaled: Size) -> tuple[int, int, int, int]:
        """Top, bottom, left, right."""
        columns, rows = (
            most - side if self.fixed else -side % STRIDE
            for side, most in zip(scaled, (self.width, self.height), strict=True)
        )
        top, left = (rows // 2, columns // 2) if self.centred else (0, 0)
        return top, rows - top, left, columns - left

    def padded(self, scaled: np.ndarray) -> np.ndarray:
        padding = self.padding(size_of(scaled))
        return cv2.copyMakeBorder(scaled, *padding, cv2.BORDER_CONSTANT, value=(GREY,) * 3)

    def restored(self, boxes: np.ndarray, original: Size) -> np.ndarray:
        """From the network's pixels to the original's."""
        scaled = self.scaled_size(original)
        top, _, left, _ = self.padding(scaled)
        boxes = (boxes - (left, top) * 2) * np.tile(np.divide(original, scaled), 2)
        return boxes.clip(0, original * 2).astype(np.float32)


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    if size == size_of(image):
        return image
    # Bilinear shrinking skips pixels, and with them the smallest fish.
    is_shrinking = max(size) < max(size_of(image))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR)
