"""YOLOv10n (Wang et al. 2024), as changes to YOLOv8n. Its large kernels are not folded for inference."""

from collections.abc import Sequence
from typing import Any

from mmdet.structures import SampleList
from mmyolo.models import YOLOv8HeadModule
from torch import Tensor, nn

from mmfish.models.backbone import P2CSPDarknet
from mmfish.models.baselines.yolov10_blocks import (
    CompactInvertedBlock,
    decoupled_downsample,
    depthwise,
    pointwise,
)
from mmfish.models.head import P2Head
from mmfish.models.neck import P2PAFPN
from mmfish.registry import MODELS


@MODELS.register_module()
class YOLOv10nBackbone(P2CSPDarknet):
    """``mmfish.PSA`` goes into the last stage's ``plugins``."""

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        layers: list[Any] = super().build_stage_layer(stage_idx, setting)
        down, *rest = layers
        return [decoupled_downsample(down.in_channels, down.out_channels) if stage_idx >= 2 else down, *rest]


@MODELS.register_module()
class YOLOv10nNeck(P2PAFPN):
    """Only the step to the coarsest level differs from YOLOv8n's."""

    def _is_last(self, idx: int) -> bool:
        return idx == len(self.in_channels) - 2

    def build_downsample_layer(self, idx: int) -> nn.Module:
        if self._is_last(idx):
            return decoupled_downsample(self._width(idx), self._downsampled_width(idx))
        return super().build_downsample_layer(idx)

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        c2f: Any = super().build_bottom_up_layer(idx)
        if self._is_last(idx):
            c2f.blocks = nn.ModuleList(CompactInvertedBlock(c2f.mid_channels) for _ in c2f.blocks)
        return c2f


@MODELS.register_module()
class YOLOv10HeadModule(YOLOv8HeadModule):
    """Its class branch has depthwise separable convolutions."""

    def _init_layers(self) -> None:
        super()._init_layers()
        for branch in self.cls_preds:
            for index, plain in enumerate(list(branch)[:-1]):
                branch[index] = nn.Sequential(
                    depthwise(plain.in_channels), pointwise(plain.in_channels, plain.out_channels)
                )


@MODELS.register_module()
class YOLOv10Head(P2Head):
    """It learns one point for each object, and so needs no NMS. A second head, with many, teaches the rest.

    The arguments are ``P2Head``'s. ``train_cfg.assigner`` is the second head's, and serves the first with
    ``topk=1``.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.assigner.topk = 1
        self.one_to_many = P2Head(**kwargs)

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList | dict) -> dict[str, Tensor]:
        one_to_one = super().loss([level.detach() for level in x], batch_data_samples)
        losses = self.one_to_many.loss(x, batch_data_samples)
        return losses | {f"{name}_one_to_one": loss for name, loss in one_to_one.items()}
