"""Fitting an image into a square without changing its shape."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmfish.labels.images import resize
from mmfish.registry import TRANSFORMS

GREY = 114


@TRANSFORMS.register_module()
class Letterbox(BaseTransform):
    """Scale the long side to ``img_size`` and centre the image on a grey square.

    The square does not depend on the batch, so neither does the score. Labelled boxes keep the original
    image's pixels, which the model's predictions return to.
    """

    def __init__(self, img_size: int = 640) -> None:
        self.img_size = img_size

    def transform(self, results: dict) -> dict:
        original_height, original_width = results["img"].shape[:2]
        image = resize(results["img"], self.img_size)
        height, width = image.shape[:2]
        top, left = (self.img_size - height) // 2, (self.img_size - width) // 2
        padding = (top, self.img_size - height - top, left, self.img_size - width - left)
        results["img"] = cv2.copyMakeBorder(image, *padding, cv2.BORDER_CONSTANT, value=(GREY,) * 3)
        results["img_shape"] = (self.img_size, self.img_size)
        results["scale_factor"] = (width / original_width, height / original_height)
        results["pad_param"] = np.array(padding, np.float32)
        return results
