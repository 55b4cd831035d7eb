"""Deformable convolution while torch traces a model for ONNX."""

from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from mmfish.ops import pytorch_kernel
from mmfish.ops.geometry import Geometry

# ONNX has had DeformConv since opset 19, which older exporters cannot write. So it is traced under this
# domain, and only for a caller that moves it. Anyone else gets GridSample.
DRAFT_DOMAIN = "mmfish"
WRITES_DEFORM_CONV = ContextVar("writes_deform_conv", default=False)


class _DeformConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, attributes: dict, input: Tensor, weight: Tensor, offset: Tensor, *more: Tensor
    ) -> Tensor:
        return input.new_zeros(len(input), len(weight), *offset.shape[2:])  # the trace needs only its shape

    @staticmethod
    def symbolic(graph: Any, attributes: dict, input: Any, weight: Any, *more: Any) -> Any:
        output = graph.op(f"{DRAFT_DOMAIN}::DeformConv", input, weight, *more, **attributes)
        return output.setType(input.type().with_sizes([None, weight.type().sizes()[0], None, None]))


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    if not WRITES_DEFORM_CONV.get():
        return pytorch_kernel.convolve(input, offset, mask, weight, geometry)
    attributes = {
        "kernel_shape_i": geometry.kernel,
        "strides_i": geometry.stride,
        "pads_i": geometry.padding * 2,
        "dilations_i": geometry.dilation,
        "group_i": geometry.groups,
        "offset_group_i": geometry.offset_groups,
    }
    bias_and_mask = () if mask is None else (torch.zeros(len(weight)), mask)
    return _DeformConv.apply(attributes, input, weight, offset, *bias_and_mask)
