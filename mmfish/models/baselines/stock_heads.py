"""Stock heads, with the small changes that they need under mmfish's recipe."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import CenterNetHead, SSDHead
from mmengine.structures import InstanceData
from mmyolo.models import YOLOv5Head, YOLOv7Head
from torch import Tensor

from mmfish.registry import MODELS


@MODELS.register_module()
class ScaledYOLOv5Head(YOLOv5Head):
    """Its loss weights are those for 80 classes at 640 px, and it scales them to the run's.

    MMYOLO's configs do that when the file is read, before the data and the flags are known.
    """

    def loss_by_feat(self, cls_scores: Sequence[Tensor], *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        losses = super().loss_by_feat(cls_scores, *args, **kwargs)
        area = cls_scores[0].shape[2:].numel() * self.featmap_strides[0] ** 2
        factors = {"loss_cls": self.num_classes / 80, "loss_obj": area / 640**2}
        return {name: loss * factors.get(name, 1) * 3 / self.num_levels for name, loss in losses.items()}


@MODELS.register_module()
class ScaledYOLOv7Head(ScaledYOLOv5Head, YOLOv7Head):
    """YOLOv7's head, with the same scaling."""


@MODELS.register_module()
class MendedSSDHead(SSDHead):
    """MMDetection 3.3.0 reads ``loss_cls`` when it predicts, and its ``SSDHead`` has none."""

    loss_cls = None


@MODELS.register_module()
class LetterboxCenterNetHead(CenterNetHead):
    """For images padded on the right and below, whose heat maps may have fewer than ``topk`` points."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # In half precision, the sigmoid that follows would round to 1.
        self.heatmap_head.register_forward_hook(_as_float32)

    def _predict_by_feat_single(
        self, heatmap: Tensor, sizes: Tensor, offsets: Tensor, meta: dict, rescale: bool = True, **_: Any
    ) -> InstanceData:
        cfg = self.test_cfg
        count = min(cfg["topk"], heatmap.numel())
        rows, labels = self._decode_heatmap(
            heatmap.contiguous(),
            sizes,
            offsets,
            meta["batch_input_shape"],
            count,
            cfg["local_maximum_kernel"],
        )
        boxes, scores = rows[0, :, :4], rows[0, :, 4]
        boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([*meta["img_shape"][1::-1]] * 2))
        if rescale:
            boxes = boxes / boxes.new_tensor([*meta["scale_factor"]] * 2)
        found = InstanceData(bboxes=boxes, scores=scores, labels=labels[0])
        return found[(scores > cfg.get("score_thr", 0)) & (boxes[:, 2:] > boxes[:, :2]).all(1)]


def _as_float32(module: Any, inputs: Any, output: Tensor) -> Tensor:
    return output.float()
