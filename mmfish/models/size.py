"""Parameters and FLOPs."""

from typing import Any, NamedTuple

import torch
from mmdet.structures import DetDataSample
from torch import Tensor, nn


class ModelSize(NamedTuple):
    params: int
    gflops: float
    deformable_gflops: float  # the part of gflops that the papers' counter misses


def measure(model: nn.Module, img_size: int) -> ModelSize:
    """FLOPs are twice the multiply-adds of all convolutions and linear layers, on one square image."""
    flops = {True: 0, False: 0}

    def count(layer: Any, inputs: Any, output: Tensor) -> None:
        is_deformable = hasattr(layer, "deform_groups")  # ours and mmcv's
        # A transposed convolution spreads each input value; the others gather each output value.
        values = inputs[0] if getattr(layer, "transposed", False) else output
        flops[is_deformable] += 2 * values.numel() * layer.weight[0].numel()

    counted = (nn.modules.conv._ConvNd, nn.Linear)
    layers = [
        layer for layer in model.modules() if isinstance(layer, counted) or hasattr(layer, "deform_groups")
    ]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    was_training = model.training
    try:
        with torch.no_grad():
            sample = DetDataSample(metainfo={"img_shape": (img_size, img_size)})  # for region proposals
            model.eval()(next(model.parameters()).new_zeros(1, 3, img_size, img_size), [sample])
    finally:
        model.train(was_training)
        for hook in hooks:
            hook.remove()
    params = sum(parameter.numel() for parameter in model.parameters())
    return ModelSize(params, sum(flops.values()) / 1e9, flops[True] / 1e9)
