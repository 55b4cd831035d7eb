"""Putting another kind of C2f in the place of a plain one."""

from typing import Any

from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import nn

from mmfish.registry import MODELS


def replace_c2f(plain: CSPLayerWithTwoConv, block_cfg: dict | None, **style: Any) -> nn.Module:
    """The block of ``block_cfg`` with the sizes of ``plain``, or ``plain`` itself without a config."""
    if block_cfg is None:
        return plain
    sizes = {
        "in_channels": plain.main_conv.in_channels,
        "out_channels": plain.final_conv.out_channels,
        "num_blocks": len(plain.blocks),
        "add_identity": plain.blocks[0].add_identity,
    }
    return MODELS.build({**sizes, **style, **block_cfg})
