"""Stock heads under mixed precision.

They build priors, targets and regions in the type of their inputs, and bfloat16 moves a box by pixels.
"""

from typing import Any

from mmdet.models import BaseRoIExtractor, BBoxHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor, nn


def _floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_floats, value))
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


def _last_argument_as_floats(module: nn.Module, *arguments: Any) -> Any:
    return _floats(arguments[-1])


def keep_boxes_in_float32(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, BaseDenseHead | BBoxHead):
            module.register_forward_hook(_last_argument_as_floats)
        elif isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(_last_argument_as_floats)
