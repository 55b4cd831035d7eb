"""The blocks that YOLOv10 (Wang et al. 2024) adds to YOLOv8."""

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from mmfish.models.layers.defaults import ACT_CFG, NORM_CFG
from mmfish.registry import MODELS

_HEAD_WIDTH = 64


def pointwise(in_channels: int, out_channels: int, act_cfg: dict | None = ACT_CFG) -> ConvModule:
    return ConvModule(in_channels, out_channels, 1, norm_cfg=NORM_CFG, act_cfg=act_cfg)


def depthwise(channels: int, size: int = 3, stride: int = 1, act_cfg: dict | None = ACT_CFG) -> ConvModule:
    return ConvModule(
        channels, channels, size, stride, size // 2, groups=channels, norm_cfg=NORM_CFG, act_cfg=act_cfg
    )


def decoupled_downsample(in_channels: int, out_channels: int) -> nn.Module:
    """The channels change first, and then the size."""
    return nn.Sequential(pointwise(in_channels, out_channels), depthwise(out_channels, 3, 2, act_cfg=None))


class CompactInvertedBlock(nn.Module):
    """With the large kernel of the small models: a 7x7 and a 3x3 depthwise convolution, side by side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.widen = nn.Sequential(depthwise(channels), pointwise(channels, wide))
        self.large, self.small = depthwise(wide, 7, act_cfg=None), depthwise(wide, 3, act_cfg=None)
        self.narrow = nn.Sequential(pointwise(wide, channels), depthwise(channels))

    def forward(self, x: Tensor) -> Tensor:
        wide = self.widen(x)
        return x + self.narrow(F.silu(self.large(wide) + self.small(wide)))


@MODELS.register_module()
class PSA(nn.Module):
    """Partial self-attention: half of the channels pass a transformer block.

    Args:
        in_channels: Of the input and the output; a multiple of 128.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        if in_channels % (2 * _HEAD_WIDTH):
            raise ValueError(f"expected a multiple of {2 * _HEAD_WIDTH} channels, got {in_channels}")
        half = in_channels // 2
        self.entry, self.exit = pointwise(in_channels, in_channels), pointwise(in_channels, in_channels)
        self.qkv, self.project = pointwise(half, 2 * half, None), pointwise(half, half, None)
        self.position = depthwise(half, act_cfg=None)
        self.feed_forward = nn.Sequential(pointwise(half, 2 * half), pointwise(2 * half, half, None))

    def _attend(self, x: Tensor) -> Tensor:
        heads = self.qkv(x).reshape(x.shape[0], -1, 2 * _HEAD_WIDTH, x.shape[2] * x.shape[3])
        # Queries and keys are half as wide as values.
        query, key, value = heads.split([_HEAD_WIDTH // 2, _HEAD_WIDTH // 2, _HEAD_WIDTH], 2)
        # Written out, since torch 2.0 cannot export its fused attention.
        attended = value @ (key.transpose(2, 3) @ (query * (_HEAD_WIDTH // 2) ** -0.5)).softmax(2)
        return self.project(attended.reshape(x.shape) + self.position(value.reshape(x.shape)))

    def forward(self, x: Tensor) -> Tensor:
        kept, x = self.entry(x).chunk(2, 1)
        x = x + self._attend(x)
        return self.exit(torch.cat([kept, x + self.feed_forward(x)], 1))
