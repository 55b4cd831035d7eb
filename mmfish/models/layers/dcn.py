"""Modulated deformable convolution (Zhu et al. 2019), and SD-YOLOv8's C2f that holds it."""

from typing import Any

from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import Tensor, nn

from mmfish.ops import deform_conv2d
from mmfish.registry import MODELS


class _ZeroConv2d(nn.Conv2d):
    # MMYOLO's init_weights calls reset_parameters on every convolution.
    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


class ModulatedDeformConv(nn.Conv2d):
    """A bias-free 3x3 DCNv2, with the parameter names and maths of mmcv's ``ModulatedDeformConv2dPack``."""

    deform_groups = 1

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=False)
        self.conv_offset = _ZeroConv2d(in_channels, 27, 3, padding=1)

    # Not forward: mmcv folds a norm into a convolution by calling this with other weights.
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        offset, mask_logits = self.conv_offset(input).split([18, 9], dim=1)
        return deform_conv2d(input, offset, weight, bias, padding=1, mask=mask_logits.sigmoid())


@MODELS.register_module()
class C2f_DCN(CSPLayerWithTwoConv):
    """C2f in which each bottleneck's second convolution is deformable.

    Args:
        in_channels: Channels of the input.
        out_channels: Channels of the output; by default ``in_channels``.
        **kwargs: As for MMYOLO's ``CSPLayerWithTwoConv``, such as ``num_blocks`` and ``add_identity``.
    """

    def __init__(self, in_channels: int, out_channels: int | None = None, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels or in_channels, **kwargs)
        for block in self.blocks:
            block.conv2.conv = ModulatedDeformConv(self.mid_channels, self.mid_channels)

    def init_weights(self) -> None:
        # An init_cfg further up, such as ResNet's, has set every convolution by now.
        for block in self.blocks:
            block.conv2.conv.conv_offset.reset_parameters()
        super().init_weights()
