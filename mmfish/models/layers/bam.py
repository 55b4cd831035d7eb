"""Bottleneck attention module (Park et al. 2018).

The channel and spatial logits are added, as SD-YOLOv8 states. The BAM authors' code multiplies them.
"""

import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from mmfish.models.layers.defaults import NORM_CFG
from mmfish.registry import MODELS


class _NarrowBlock(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        conv, norm, activation = self
        return activation(norm(conv(input).contiguous()))  # on so few channels, a norm is slow channels-last


@MODELS.register_module()
class BAM(nn.Module):
    """``x * (1 + sigmoid(channel logits + spatial logits))``.

    Args:
        in_channels: Channels of the input and the output.
        reduction: The branches are ``in_channels // reduction`` wide, and at least 1.
        dilation: Of the spatial branch's two 3x3 convolutions.
        norm_cfg: The spatial branch's norm. The channel branch always has a BatchNorm.
    """

    def __init__(
        self, in_channels: int, reduction: int = 16, dilation: int = 4, norm_cfg: dict = NORM_CFG
    ) -> None:
        super().__init__()
        width = max(1, in_channels // reduction)
        self.squeeze = nn.Linear(in_channels, width)
        self.channel_norm = build_norm_layer({**NORM_CFG, "type": "BN1d"}, width)[1]
        self.excite = nn.Linear(width, in_channels)
        convs = [nn.Conv2d(in_channels, width, 1)]
        convs += [nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation) for _ in range(2)]
        self.spatial = nn.Sequential(
            *(_NarrowBlock(conv, build_norm_layer(norm_cfg, width)[1], nn.ReLU()) for conv in convs),
            nn.Conv2d(width, 1, 1),
        )

    def _channel_logits(self, x: Tensor) -> Tensor:
        hidden, norm = self.squeeze(x.permute(0, 2, 3, 1).mean((1, 2))), self.channel_norm
        if len(x) == 1 and not isinstance(norm, nn.SyncBatchNorm):
            # One image gives one value a channel, which has no batch statistics.
            hidden = F.batch_norm(
                hidden, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
            )
        else:
            hidden = norm(hidden)
        return self.excite(hidden.relu())

    def forward(self, x: Tensor) -> Tensor:
        # Added channels-innermost: a broadcast sum would not follow a channels-last input's layout.
        logits = self._channel_logits(x)[:, None, None] + self.spatial(x).permute(0, 2, 3, 1)
        return x.addcmul(x, logits.sigmoid().permute(0, 3, 1, 2))
