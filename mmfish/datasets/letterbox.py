"""``Fit`` as a step of a test pipeline."""

import numpy as np
from mmcv.transforms import BaseTransform

from mmfish.labels.fitting import Fit, resized
from mmfish.registry import TRANSFORMS


def letterboxed(results: dict, fit: Fit) -> dict:
    original_height, original_width = results.get("ori_shape", results["img"].shape)[:2]
    width, height = scaled = fit.scaled_size((original_width, original_height))
    results["img"] = fit.padded(resized(results["img"], scaled))
    results["img_shape"] = results["img"].shape[:2] if fit.centred else (height, width)
    results["scale_factor"] = (width / original_width, height / original_height)
    results["pad_param"] = np.array(fit.padding(scaled), np.float32)
    return results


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
        return letterboxed(results, Fit(self.img_size, self.img_size, self.square, self.centred))
