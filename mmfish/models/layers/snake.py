"""Dynamic snake convolution (Qi et al. 2023), and DD-IYOLOv8's C2f that holds it.

This follows the equations. In the original 2-D code an image's output depends on the rest of its batch, so
weights trained with that code do not carry over.
"""

import math
from typing import Any, Literal

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule, build_norm_layer
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import Tensor, nn

from mmfish.compat.precision import full_precision
from mmfish.models.layers.defaults import ACT_CFG, NORM_CFG
from mmfish.ops import deform_conv2d
from mmfish.registry import MODELS


class _BentConv2d(nn.Conv2d):
    deform_groups = 1

    def forward(self, input: Tensor, offset: Tensor) -> Tensor:  # type: ignore[override]
        height, width = self.kernel_size
        return deform_conv2d(input, offset, self.weight, self.bias, padding=(height // 2, width // 2))


def _running_sums(kernel_size: int, axis: str) -> Tensor:
    """``[K - 1, 2 K]``: turns the steps of all taps but the centre into (dy, dx) for every tap."""
    taps = torch.arange(kernel_size) - kernel_size // 2
    steps = taps[taps != 0, None]
    matrix = torch.zeros(kernel_size - 1, kernel_size, 2)
    matrix[:, :, "xy".index(axis)] = (steps * taps > 0) & (steps.abs() <= taps.abs())
    return matrix.flatten(1)


class SnakeConv(nn.Module):
    """A line of taps along ``axis``. Each tap lies up to one pixel sideways of its inner neighbour."""

    running_sums: Tensor

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, axis: Literal["x", "y"], norm_cfg: dict
    ) -> None:
        super().__init__()
        if kernel_size < 3 or kernel_size % 2 == 0:
            raise ValueError(f"expected an odd kernel_size of at least 3, got {kernel_size}")
        self.step_conv = nn.Conv2d(in_channels, kernel_size - 1, 3, padding=1)
        self.step_norm = build_norm_layer(norm_cfg, kernel_size - 1)[1]
        self.conv = _BentConv2d(
            in_channels, out_channels, (1, kernel_size) if axis == "x" else (kernel_size, 1)
        )
        self.norm = nn.GroupNorm(out_channels // math.gcd(out_channels, 4), out_channels)
        self.register_buffer("running_sums", _running_sums(kernel_size, axis), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.norm(self.bent(x, self.step_conv(x))))

    def bent(self, x: Tensor, raw_steps: Tensor) -> Tensor:
        with full_precision(x):
            # Channels first: torch's norms are slow on so few channels otherwise.
            steps = raw_steps.to(self.running_sums.dtype, memory_format=torch.contiguous_format).contiguous()
            steps = self.step_norm(steps).tanh()
            offset = self.running_sums.t().expand(len(x), -1, -1).bmm(steps.flatten(2))
            offset = offset.reshape(len(x), -1, x.shape[2], x.shape[3])
        return self.conv(x, offset)


@MODELS.register_module()
class DySnakeConv(nn.Module):
    """A 3x3 convolution, a snake along x and a snake along y, side by side, fused by a 1x1 convolution.

    Args:
        in_channels: Channels of the input.
        out_channels: Channels of each branch and of the output; by default ``in_channels``.
        kernel_size: Taps in each snake; odd.
        norm_cfg: The norm of the plain convolutions. The snakes end in a GroupNorm.
        act_cfg: The activation of the plain convolutions.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        kernel_size: int = 9,
        norm_cfg: dict = NORM_CFG,
        act_cfg: dict = ACT_CFG,
    ) -> None:
        super().__init__()
        out_channels = out_channels or in_channels
        self.plain = ConvModule(in_channels, out_channels, 3, padding=1, norm_cfg=norm_cfg, act_cfg=act_cfg)
        self.snake_x = SnakeConv(in_channels, out_channels, kernel_size, "x", norm_cfg)
        self.snake_y = SnakeConv(in_channels, out_channels, kernel_size, "y", norm_cfg)
        self.fuse = ConvModule(3 * out_channels, out_channels, 1, norm_cfg=norm_cfg, act_cfg=act_cfg)

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(torch.cat([self.plain(x), self.snake_x(x), self.snake_y(x)], 1))


@MODELS.register_module()
class C2f_DySnakeConv(CSPLayerWithTwoConv):
    """C2f in which each bottleneck's second convolution is a :class:`DySnakeConv`.

    Args:
        in_channels: Channels of the input.
        out_channels: Channels of the output; by default ``in_channels``.
        kernel_size: Taps in each snake; odd.
        norm_cfg: See :class:`DySnakeConv`.
        act_cfg: See :class:`DySnakeConv`.
        **kwargs: As for MMYOLO's ``CSPLayerWithTwoConv``, such as ``num_blocks`` and ``add_identity``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        kernel_size: int = 9,
        norm_cfg: dict = NORM_CFG,
        act_cfg: dict = ACT_CFG,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            in_channels, out_channels or in_channels, norm_cfg=norm_cfg, act_cfg=act_cfg, **kwargs
        )
        for block in self.blocks:
            block.conv2 = DySnakeConv(self.mid_channels, None, kernel_size, norm_cfg, act_cfg)
