"""YOLOv4-tiny (Wang, Bochkovskiy and Liao 2021, Scaled-YOLOv4), up to its two output convolutions."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from mmfish.models.layers.defaults import NORM_CFG
from mmfish.registry import MODELS

_ACT_CFG = {"type": "LeakyReLU", "negative_slope": 0.1}


def _conv(in_channels: int, out_channels: int, size: int, stride: int = 1) -> ConvModule:
    block = ConvModule(
        in_channels, out_channels, size, stride, size // 2, norm_cfg=NORM_CFG, act_cfg=_ACT_CFG
    )
    block.conv.reset_parameters()  # PyTorch's default, as in the other YOLOs
    return block


class _Stage(nn.Module):
    """Half of the channels pass two convolutions, whose outputs are merged and joined to all of them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.entry, self.merge = _conv(channels, channels, 3), _conv(channels, channels, 1)
        self.first, self.second = _conv(half, half, 3), _conv(half, half, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, with twice the channels at half the size, and the merged maps."""
        x = self.entry(x)
        first = self.first(x.chunk(2, 1)[1])
        merged = self.merge(torch.cat([self.second(first), first], 1))
        return F.max_pool2d(torch.cat([x, merged], 1), 2), merged


@MODELS.register_module()
class YOLOv4TinyBackbone(nn.Module):
    """Returns 256 channels at stride 16, and 512 at stride 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_conv(3, 32, 3, 2), _conv(32, 64, 3, 2))
        self.stages = nn.ModuleList(_Stage(channels) for channels in (64, 128, 256))
        self.last = _conv(512, 512, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(x)
        for stage in self.stages:
            x, merged = stage(x)
        return merged, self.last(x)


@MODELS.register_module()
class YOLOv4TinyNeck(nn.Module):
    """One top-down step. It keeps the backbone's channels and strides."""

    def __init__(self) -> None:
        super().__init__()
        self.reduce, self.lateral = _conv(512, 256, 1), _conv(256, 128, 1)
        self.fine, self.coarse = _conv(384, 256, 3), _conv(256, 512, 3)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        reduced = self.reduce(levels[1])
        raised = F.interpolate(self.lateral(reduced), scale_factor=2)
        return self.fine(torch.cat([raised, levels[0]], 1)), self.coarse(reduced)
