"""A copy of a model in the form that runtimes do best with. It computes the same."""

import copy
from typing import Any

import torch
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class UnsplitC2f(nn.Module):
    """Two convolutions in place of one whose output is split, which saves a copy."""

    def __init__(self, c2f: Any) -> None:
        super().__init__()
        whole = fuse_conv_bn_eval(c2f.main_conv.conv, c2f.main_conv.norm)
        self.halves = nn.ModuleList(nn.Conv2d(whole.in_channels, c2f.mid_channels, 1) for _ in range(2))
        for half, weight, bias in zip(self.halves, whole.weight.chunk(2), whole.bias.chunk(2), strict=True):
            half.load_state_dict({"weight": weight, "bias": bias})
        self.activate, self.blocks, self.final_conv = c2f.main_conv.activate, c2f.blocks, c2f.final_conv

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.activate(half(x)) for half in self.halves]
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.final_conv(torch.cat(parts, 1))


def _is_usual_c2f(layer: Any) -> bool:
    is_c2f = type(layer).forward is CSPLayerWithTwoConv.forward
    return is_c2f and isinstance(layer.main_conv.norm, nn.BatchNorm2d)


def folded(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model).to(memory_format=torch.contiguous_format)
    parents: list[Any] = list(model.modules())
    for parent in parents:
        if hasattr(parent, "switch_to_deploy"):
            parent.switch_to_deploy()
        for name, layer in list(parent.named_children()):
            if _is_usual_c2f(layer):
                setattr(parent, name, UnsplitC2f(layer))
    return model.eval()
