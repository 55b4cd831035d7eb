"""YOLOv8's neck over any number of levels, with a choice of C2f."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmyolo.models import YOLOv8PAFPN
from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.models.utils import make_divisible, make_round
from torch import nn

from mmfish.models.blocks import replace_c2f
from mmfish.registry import MODELS


@MODELS.register_module()
class P2PAFPN(YOLOv8PAFPN):
    """A path-aggregation neck.

    Args:
        in_channels: Of each level, finest first, before ``widen_factor``.
        out_channels: Likewise; by default ``in_channels``.
        block_cfg: The C2f, such as ``dict(type='mmfish.C2f_DySnakeConv')``. By default the plain one.
        block_paths: Which of ``'top_down'`` and ``'bottom_up'`` take ``block_cfg``.
        wide_downsample: Whether a strided convolution widens to the next level's channels, as SD-YOLOv8's
            published size implies. In YOLOv8 it keeps its input's.
        **kwargs: As for MMYOLO's ``YOLOv8PAFPN``.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (128, 256, 512, 1024),
        out_channels: Sequence[int] | None = None,
        block_cfg: dict | None = None,
        block_paths: Sequence[str] = ("top_down", "bottom_up"),
        wide_downsample: bool = False,
        **kwargs: Any,
    ) -> None:
        if not set(block_paths) <= {"top_down", "bottom_up"}:
            raise ValueError(f"expected block_paths among 'top_down' and 'bottom_up', got {block_paths}")
        self.block_cfgs = dict.fromkeys(block_paths, block_cfg)
        self.wide_downsample = wide_downsample
        super().__init__(list(in_channels), list(out_channels or in_channels), **kwargs)

    @property
    def _style(self) -> dict[str, Any]:
        return {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}

    def _width(self, level: int) -> int:
        return make_divisible(self.out_channels[level], self.widen_factor)

    def _downsampled_width(self, level: int) -> int:
        return self._width(level + 1 if self.wide_downsample else level)

    def build_top_down_layer(self, idx: int) -> nn.Module:
        return replace_c2f(super().build_top_down_layer(idx), self.block_cfgs.get("top_down"), **self._style)

    def build_downsample_layer(self, idx: int) -> nn.Module:
        return ConvModule(
            self._width(idx), self._downsampled_width(idx), 3, stride=2, padding=1, **self._style
        )

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        plain = CSPLayerWithTwoConv(
            self._downsampled_width(idx) + self._width(idx + 1),
            self._width(idx + 1),
            num_blocks=make_round(self.num_csp_blocks, self.deepen_factor),
            add_identity=False,
            **self._style,
        )
        return replace_c2f(plain, self.block_cfgs.get("bottom_up"), **self._style)
