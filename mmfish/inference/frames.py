"""One picture from any source. Its pixels are made only when, and at the size that, they are needed."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from mmfish.labels.fitting import Size, resized, size_of
from mmfish.labels.images import read_image


@dataclass
class Frame:
    picture: Any  # an image file's path, BGR pixels, or a frame from PyAV
    source: str = ""
    number: int = 0
    time_s: float = 0.0
    is_video: bool = False
    preview: np.ndarray | None = None  # the pixels that a detector scaled it to

    @classmethod
    def of(cls, image: Any, number: int = 0) -> "Frame":
        """From a path, a PIL image, or an array in OpenCV's BGR order."""
        if isinstance(image, str | PathLike):
            return cls(Path(image).expanduser(), str(image))
        if isinstance(image, Image.Image):
            image = ImageOps.exif_transpose(image)
            if image.mode.startswith("I;16"):  # Pillow would clip it
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = np.asarray(image.convert("RGB"))[..., ::-1]
        if not isinstance(image, np.ndarray):
            raise TypeError(f"expected a path, a PIL image or an array, got {type(image).__name__}")
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or image.size == 0:
            raise ValueError(f"expected an [H, W, 3] array of uint8, got {image.shape} of {image.dtype}")
        return cls(image.copy(), number=number)  # a camera's loop may fill the same array again

    @property
    def size(self) -> Size:
        if isinstance(self.picture, Path | np.ndarray):
            return size_of(self.pixels())
        from mmfish.labels.video import upright_size

        return upright_size(self.picture)

    def pixels(self, size: Size | None = None) -> np.ndarray:
        """Upright, in 8-bit BGR."""
        if isinstance(self.picture, Path):
            self.picture = read_image(self.picture)
        if isinstance(self.picture, np.ndarray):
            return resized(self.picture, size) if size else self.picture
        from mmfish.labels.video import upright_pixels

        return upright_pixels(self.picture, size)
