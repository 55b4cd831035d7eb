"""MMYOLO's preprocessing on a CPU as one table lookup, in place of five passes over the batch in float32."""

from typing import Any

import cv2
import torch
from mmdet.models import DetDataPreprocessor

from mmfish.compat.precision import cpu_autocast_dtype
from mmfish.ops.cpu.maps import as_array, new_maps


def _needs_only_a_lookup(module: DetDataPreprocessor, data: dict, training: bool) -> bool:
    images = data["inputs"]
    if module.batch_augments is not None or not data.get("data_samples") or not len(images):
        return False
    shape = (3, *images[0].shape[1:])
    if any((image.dtype, image.shape) != (torch.uint8, shape) for image in images):
        return False
    return training or not (
        module.pad_mask or module.pad_seg or any(side % module.pad_size_divisor for side in shape[1:])
    )


def preprocess(module: Any, data: dict, training: bool = False) -> dict:
    """Stands in for ``YOLOv5DetDataPreprocessor.forward``, which makes the table from all 256 levels."""
    if not _needs_only_a_lookup(module, data, training):
        return type(module).forward(module, data, training)
    images, levels = data["inputs"], torch.arange(256, dtype=torch.uint8).expand(1, 3, 1, 256)
    result = type(module).forward(module, {**data, "inputs": levels}, training)
    table = (
        result["inputs"][0, :, :1, :256]
        .permute(1, 2, 0)
        .to(cpu_autocast_dtype() or torch.float32)
        .contiguous()
    )
    size = tuple(images[0].shape[1:])
    result["inputs"] = new_maps((len(images), 3, *size), table.dtype)
    for image, target in zip(images, as_array(result["inputs"].permute(0, 2, 3, 1)), strict=True):
        planes = list(image.numpy()[:: -1 if module._channel_conversion else 1])
        cv2.LUT(cv2.merge(planes), as_array(table), target)
    if training:
        result["data_samples"]["img_metas"] = [{"batch_input_shape": size}] * len(images)
    else:
        for sample in result["data_samples"]:
            sample.set_metainfo({"batch_input_shape": size, "pad_shape": size})
    return result
