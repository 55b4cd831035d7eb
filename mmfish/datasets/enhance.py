"""SD-YOLOv8's enhancements as pipeline steps. The paper made copies, as ``mmfish data enhance`` does."""

import numpy as np
from mmcv.transforms import BaseTransform

from mmfish.labels import enhancing
from mmfish.registry import TRANSFORMS


@TRANSFORMS.register_module()
class SigmoidContrast(BaseTransform):
    """With probability ``prob``, raise the contrast of an image whose brightness is under ``dark_below``."""

    def __init__(self, prob: float = 0.5, dark_below: float = enhancing.DARK_BELOW, gain: float = 10) -> None:
        self.prob, self.dark_below, self.gain = prob, dark_below, gain

    def transform(self, results: dict) -> dict:
        if np.random.random() < self.prob and enhancing.brightness(results["img"]) < self.dark_below:
            results["img"] = enhancing.sigmoid_contrast(results["img"], self.gain)
        return results


@TRANSFORMS.register_module()
class CannyEdges(BaseTransform):
    """With probability ``prob``, lighten the edges of an image whose sharpness is under ``blurry_below``."""

    def __init__(
        self, prob: float = 0.5, blurry_below: float = enhancing.BLURRY_BELOW, strength: float = 0.5
    ) -> None:
        self.prob, self.blurry_below, self.strength = prob, blurry_below, strength

    def transform(self, results: dict) -> dict:
        if np.random.random() < self.prob and enhancing.sharpness(results["img"]) < self.blurry_below:
            results["img"] = enhancing.canny_edges(results["img"], self.strength)
        return results
