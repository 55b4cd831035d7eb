"""Deformable convolution through mmcv's ``ModulatedDeformConv``: the compiled stack's kernel on CUDA."""

import torch
from torch import Tensor

from mmfish.compat.stack import has_compiled_mmcv
from mmfish.errors import InputError
from mmfish.ops.geometry import Geometry, finite_offsets


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    if not has_compiled_mmcv():
        raise InputError("the deformable kernel 'mmcv' needs a compiled mmcv, and this is mmcv-lite")
    from mmcv.ops import modulated_deform_conv2d

    # mmcv reads every tensor as contiguous, and returns wrong values for channels-last ones.
    return modulated_deform_conv2d(
        input.contiguous(),
        finite_offsets(offset).contiguous(),
        (torch.ones_like(offset[:, ::2]) if mask is None else mask).contiguous(),
        weight.contiguous(),
        None,
        geometry.stride,
        geometry.padding,
        geometry.dilation,
        geometry.groups,
        geometry.offset_groups,
    )
