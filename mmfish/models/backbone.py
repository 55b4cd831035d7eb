"""YOLOv8's backbone with a stride-4 output, and a choice of C2f and SPPF."""

from collections.abc import Sequence
from typing import Any

from mmyolo.models import YOLOv8CSPDarknet
from torch import nn

from mmfish.models.blocks import replace_c2f
from mmfish.registry import MODELS


@MODELS.register_module()
class P2CSPDarknet(YOLOv8CSPDarknet):
    """Attention blocks go into ``plugins``, as in any MMYOLO backbone.

    Args:
        block_cfg: The C2f of the stages, such as ``dict(type='mmfish.C2f_DCN')``. By default the plain one.
        block_stages: Which of the four stages take ``block_cfg``.
        spp_cfg: The last stage's pooling block, such as ``dict(type='mmfish.SPPF_LSKA')``. By default SPPF.
        out_indices: The stages to return. Stage 1 has stride 4.
        **kwargs: As for MMYOLO's ``YOLOv8CSPDarknet``.
    """

    def __init__(
        self,
        block_cfg: dict | None = None,
        block_stages: Sequence[bool] = (True, True, True, True),
        spp_cfg: dict | None = None,
        out_indices: Sequence[int] = (1, 2, 3, 4),
        **kwargs: Any,
    ) -> None:
        if len(block_stages) != 4:
            raise ValueError(f"expected four values in block_stages, got {block_stages}")
        self.block_cfg, self.block_stages, self.spp_cfg = block_cfg, block_stages, spp_cfg
        super().__init__(out_indices=out_indices, **kwargs)

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        down, c2f, *spp = super().build_stage_layer(stage_idx, setting)
        style = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        if self.block_stages[stage_idx]:
            c2f = replace_c2f(c2f, self.block_cfg, **style)
        if spp and self.spp_cfg:
            channels = {"in_channels": down.out_channels, "out_channels": down.out_channels}
            spp = [MODELS.build({**channels, **style, **self.spp_cfg})]
        return [down, c2f, *spp]
