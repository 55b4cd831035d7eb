"""Loading images as ``mmfish.labels`` does, under the step name that ``DetInferencer`` wants."""

from pathlib import Path

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets.transforms import PackDetInputs

from mmfish.datasets.letterbox import Letterbox
from mmfish.labels.images import read_image, resize

_REDUCTIONS = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}


class _LoadImage(LoadImageFromFile):
    """It names an unreadable file, and finds the image inside a LabelMe file."""

    def transform(self, results: dict) -> dict:
        if (image := results.pop("scaled_img", None)) is None:
            image = read_image(Path(results["img_path"]))
            results["ori_shape"] = image.shape[:2]
        else:
            results["ori_shape"] = (results["height"], results["width"])
        results["img"] = image.astype(np.float32) if self.to_float32 else image
        results["img_shape"] = image.shape[:2]
        return results


def read_scaled(info: dict, long_side: int, exactly: bool) -> np.ndarray:
    """Unless ``exactly``, a large JPEG shrinks while it is decoded, which is several times as fast."""
    width, height, flags = info["width"], info["height"], cv2.IMREAD_COLOR
    if not exactly and info["img_path"].lower().endswith((".jpg", ".jpeg")):
        for factor, reduced in _REDUCTIONS.items():
            # A remainder would be rounded up, and move the image under its boxes.
            if width % factor == height % factor == 0 and max(width, height) >= factor * long_side:
                flags = reduced
    return resize(read_image(Path(info["img_path"]), flags), long_side)


def size_after_loading(steps: list) -> int | None:
    """The long side, if all that a pipeline does is load an image, fit it and pack it."""
    return steps[1].img_size if list(map(type, steps)) == [_LoadImage, Letterbox, PackDetInputs] else None


def use_own_image_loader(steps: list) -> None:
    for index, step in enumerate(steps):
        if type(step) is LoadImageFromFile and step.color_type == "color":
            steps[index] = _LoadImage(step.to_float32)
        elif inner := getattr(getattr(step, "pre_transform", None), "transforms", None):
            use_own_image_loader(inner)  # MMYOLO's mosaic loads its other images there
