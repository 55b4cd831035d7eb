"""Deformable convolution through torchvision: the portable stack's kernel on CUDA."""

import torchvision.ops
from torch import Tensor

from mmfish.ops.geometry import Geometry, finite_offsets


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    return torchvision.ops.deform_conv2d(
        input,
        finite_offsets(offset),
        weight,
        None,
        geometry.stride,
        geometry.padding,
        geometry.dilation,
        mask,
    )
