"""Large separable kernel attention (Lau et al. 2023), and SD-YOLOv8's SPPF that holds it."""

from contextlib import nullcontext
from typing import Any

import torch
from mmyolo.models.layers import SPPFBottleneck
from torch import Tensor, nn

from mmfish.compat.precision import full_precision
from mmfish.registry import MODELS

_DILATIONS = {7: 2, 11: 2, 23: 3, 35: 3, 41: 3, 53: 3}


@MODELS.register_module()
class LSKA(nn.Module):
    """``x * attention(x)``: four one-dimensional depthwise convolutions and a 1x1. The gate is unbounded.

    Args:
        in_channels: Channels of the input and the output.
        kernel_size: The side of the field that the convolutions cover: 7, 11, 23, 35, 41 or 53.
    """

    def __init__(self, in_channels: int, kernel_size: int = 11) -> None:
        super().__init__()
        if kernel_size not in _DILATIONS:
            raise ValueError(f"expected kernel_size in {list(_DILATIONS)}, got {kernel_size}")
        dilation = _DILATIONS[kernel_size]
        near, far = 2 * dilation - 1, kernel_size // dilation

        def depthwise(height: int, width: int, dilation: int) -> nn.Conv2d:
            padding = (dilation * (height // 2), dilation * (width // 2))
            return nn.Conv2d(in_channels, in_channels, (height, width), 1, padding, dilation, in_channels)

        self.attention = nn.Sequential(
            depthwise(1, near, 1),
            depthwise(near, 1, 1),
            depthwise(1, far, dilation),
            depthwise(far, 1, dilation),
            nn.Conv2d(in_channels, in_channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.attention(x)


@MODELS.register_module()
class SPPF_LSKA(SPPFBottleneck):
    """SPPF with LSKA on the concatenated poolings, before the last convolution.

    Args:
        in_channels: Channels of the input.
        out_channels: Channels of the output; by default ``in_channels``.
        kernel_sizes: The side of the pooling window.
        lska_kernel_size: See :class:`LSKA`.
        **kwargs: As for MMYOLO's ``SPPFBottleneck``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        kernel_sizes: int = 5,
        lska_kernel_size: int = 11,
        **kwargs: Any,
    ) -> None:
        if not isinstance(kernel_sizes, int):
            raise ValueError(f"expected one pooling size, got {kernel_sizes}")
        super().__init__(in_channels, out_channels or in_channels, kernel_sizes, **kwargs)
        self.lska = LSKA(self.conv2.in_channels, lska_kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.conv1(x) if self.conv1 else x]
        for _ in range(3):
            pooled.append(self.poolings(pooled[-1]))
        x = torch.cat(pooled, 1)
        # The gate squares its input's scale, which overflows float16 before the next norm brings it back.
        overflows = x.dtype == torch.float16
        with full_precision(x) if overflows else nullcontext():
            gated = self.lska(x.to(self.conv2.conv.weight.dtype) if overflows else x)
            return self.conv2(gated).to(x.dtype)
