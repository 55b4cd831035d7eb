"""Hybrid attention module (Li et al. 2022), as in DD-IYOLOv8's Eqs. 6 to 12."""

import math

import torch
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from mmfish.compat.precision import full_precision
from mmfish.models.layers.defaults import NORM_CFG
from mmfish.registry import MODELS


class _PoolMix(nn.Module):
    """``(1/2 + alpha) * mean + (1/2 + beta) * max`` over space, with alpha and beta in (0, 1)."""

    def __init__(self) -> None:
        super().__init__()
        # The logits of alpha and beta. MMYOLO's optimiser trains only what is named weight or bias.
        self.bias = nn.Parameter(torch.zeros(2))

    def forward(self, x: Tensor) -> Tensor:
        of_mean, of_max = 0.5 + self.bias.sigmoid()
        return of_mean * x.mean((2, 3)) + of_max * x.amax((2, 3))


@MODELS.register_module()
class HAM(nn.Module):
    """Channel attention, then spatial attention on the leading channels and on the rest, separately.

    Args:
        in_channels: Channels of the input and the output; at least 2.
        separation_rate: The share of channels in the leading group.
        norm_cfg: The norm after the spatial convolution.
    """

    def __init__(self, in_channels: int, separation_rate: float = 0.6, norm_cfg: dict = NORM_CFG) -> None:
        super().__init__()
        if in_channels < 2 or not 0 < separation_rate < 1:
            raise ValueError(
                f"expected in_channels >= 2 and 0 < separation_rate < 1, got {in_channels}, {separation_rate}"
            )
        even_share = 2 * round(separation_rate * in_channels / 2)
        self.leading_channels = min(max(even_share, 1), in_channels - 1)
        kernel_size = int((math.log2(in_channels) + 1) / 2) | 1
        self.pool = _PoolMix()
        self.channel_conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2)
        self.spatial_conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.spatial_norm = build_norm_layer(norm_cfg, 1)[1]

    def forward(self, x: Tensor) -> Tensor:
        # In half precision many logits tie, and the groups would depend on how ties are broken.
        with full_precision(x):
            logits = self.channel_conv(self.pool(x.to(self.channel_conv.weight.dtype))[:, None])[:, 0]
        leading = torch.zeros_like(logits).scatter(1, logits.topk(self.leading_channels).indices, 1.0)
        x = x * logits.sigmoid().to(x.dtype)[:, :, None, None]
        first = x * leading.to(x.dtype)[:, :, None, None]
        groups = [(first, self.leading_channels), (x - first, x.shape[1] - self.leading_channels)]

        maps = torch.cat([torch.stack([group.sum(1) / size, group.amax(1)], 1) for group, size in groups])
        gates = self.spatial_norm(self.spatial_conv(maps)).relu().sigmoid().chunk(2)
        return groups[0][0] * gates[0] + groups[1][0] * gates[1]
