"""Loading images as ``mmfish.labels`` does, under the step name that ``DetInferencer`` wants."""

from pathlib import Path

import numpy as np
from mmcv.transforms import LoadImageFromFile

from mmfish.labels.images import read_image


class _LoadImage(LoadImageFromFile):
    """It names an unreadable file, and finds the image inside a LabelMe file."""

    def transform(self, results: dict) -> dict:
        image = read_image(Path(results["img_path"]))
        results["img"] = image.astype(np.float32) if self.to_float32 else image
        results["img_shape"] = results["ori_shape"] = image.shape[:2]
        return results


def use_own_image_loader(steps: list) -> None:
    for index, step in enumerate(steps):
        if type(step) is LoadImageFromFile and step.color_type == "color":
            steps[index] = _LoadImage(step.to_float32)
        elif inner := getattr(getattr(step, "pre_transform", None), "transforms", None):
            use_own_image_loader(inner)  # MMYOLO's mosaic loads its other images there
