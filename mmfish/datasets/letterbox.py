"""Fitting an image into the network's input without changing its shape."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmfish.labels.images import resize
from mmfish.registry import TRANSFORMS

GREY = 114
_STRIDE = 32


@TRANSFORMS.register_module()
class Letterbox(BaseTransform):
    """Scale the long side to ``img_size``, and pad the image with grey.

    The result does not depend on the batch, so neither does the score. Labelled boxes keep the original
    image's pixels, which the model's predictions return to.

    Args:
        img_size: The long side.
        square: Whether the short side is padded to the same, or only to a multiple of 32.
        centred: Whether the padding lies on both sides, or only on the right and below.
    """

    def __init__(self, img_size: int = 640, square: bool = True, centred: bool = True) -> None:
        self.img_size, self.square, self.centred = img_size, square, centred

    def transform(self, results: dict) -> dict:
        original_height, original_width = results.get("ori_shape", results["img"].shape)[:2]
        image = resize(results["img"], self.img_size)
        height, width = image.shape[:2]
        rows, columns = (self.img_size - side if self.square else -side % _STRIDE for side in (height, width))
        top, left = (rows // 2, columns // 2) if self.centred else (0, 0)
        padding = (top, rows - top, left, columns - left)
        results["img"] = cv2.copyMakeBorder(image, *padding, cv2.BORDER_CONSTANT, value=(GREY,) * 3)
        results["img_shape"] = results["img"].shape[:2] if self.centred else (height, width)
        results["scale_factor"] = (width / original_width, height / original_height)
        results["pad_param"] = np.array(padding, np.float32)
        return results
