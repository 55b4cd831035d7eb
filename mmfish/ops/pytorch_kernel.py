"""Deformable convolution from standard PyTorch operators, for any device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmfish.ops.geometry import Geometry, finite_offsets


def _tap_positions(geometry: Geometry, axis: int, like: Tensor) -> Tensor:
    """``[kernel, output]``: where each tap lies along one axis before the offsets."""
    taps = torch.arange(geometry.kernel[axis], device=like.device) * geometry.dilation[axis]
    origins = torch.arange(geometry.output[axis], device=like.device) * geometry.stride[axis]
    return (taps[:, None] + origins - geometry.padding[axis]).to(like.dtype)


def _to_grid(position: Tensor, size: int) -> Tensor:
    return (2 * position + 1) / size - 1


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    batch, channels, height, width = input.shape
    (out_h, out_w), taps, maps = geometry.output, geometry.taps, batch * geometry.offset_groups

    dy, dx = finite_offsets(offset).reshape(maps, *geometry.kernel, 2, out_h, out_w).unbind(3)
    y = dy + _tap_positions(geometry, 0, offset)[:, None, :, None]
    x = dx + _tap_positions(geometry, 1, offset)[None, :, None, :]
    grid = torch.stack([_to_grid(x, width), _to_grid(y, height)], dim=-1)

    samples = F.grid_sample(
        input.reshape(maps, channels // geometry.offset_groups, height, width),
        grid.reshape(maps, taps * out_h, out_w, 2),
        align_corners=False,
    )
    if mask is not None:
        samples = samples * mask.reshape(maps, 1, taps * out_h, out_w)
    columns = samples.reshape(batch, channels * taps, out_h, out_w)
    return F.conv2d(columns, weight.reshape(len(weight), -1, 1, 1), groups=geometry.groups)
