"""YOLOv8's head over any number of levels, with everything after the convolutions in float32."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from mmyolo.models import YOLOv8Head
from torch import Tensor, nn

from mmfish.compat.precision import full_precision
from mmfish.models.assigner import Level
from mmfish.models.nms import select_detections
from mmfish.registry import MODELS, TASK_UTILS

# A CPU gains from work that stays in its cache, and a GPU from few launches.
_DECODED_ON_CPU, _DECODED_ON_GPU = 2**15, 2**19


class Outputs(NamedTuple):
    logits: Tensor  # [N, points, classes], float32
    box_features: list[Tensor]  # for each level, the input of the box branch's last layer
    priors: Tensor  # [points, 4] as x, y, stride, stride
    levels: list[Level]


def _by_point(level: Tensor) -> Tensor:
    return level.permute(0, 2, 3, 1).flatten(1, 2)


def _labelled_boxes(samples: SampleList | dict) -> tuple[Tensor, Tensor, Tensor]:
    """Image indices, labels and boxes, from ``yolov5_collate``'s form or from MMDetection's."""
    if isinstance(samples, dict):
        rows = samples["bboxes_labels"]
        return rows[:, 0].long(), rows[:, 1].long(), rows[:, 2:].float()
    truths = [sample.gt_instances for sample in samples]
    images = torch.cat([torch.full_like(truth.labels, index) for index, truth in enumerate(truths)])
    boxes = torch.cat([get_box_tensor(truth.bboxes) for truth in truths])
    return images, torch.cat([truth.labels for truth in truths]), boxes.float()


@MODELS.register_module()
class P2Head(YOLOv8Head):
    """It has the parameters of MMYOLO's ``YOLOv8Head``, and its losses.

    Args:
        head_module: A ``YOLOv8HeadModule``. Its class count and strides serve the whole head.
        loss_bbox: A box loss with ``reduction='sum'``; by default CIoU.
        **kwargs: As for ``YOLOv8Head``. ``train_cfg.assigner`` is a ``SparseTaskAlignedAssigner``.
    """

    def __init__(self, head_module: dict, loss_bbox: dict | None = None, **kwargs: Any) -> None:
        strides = head_module.get("featmap_strides", (8, 16, 32))
        kwargs.setdefault("prior_generator", {"type": "mmdet.MlvlPointGenerator", "strides": strides})
        kwargs.setdefault("bbox_coder", {"type": "mmyolo.DistancePointBBoxCoder"})
        loss_bbox = loss_bbox or {"type": "mmfish.CIoULoss", "reduction": "sum", "loss_weight": 7.5}
        super().__init__(head_module, loss_bbox=loss_bbox, **kwargs)

    def special_init(self) -> None:
        default = {"type": "mmfish.SparseTaskAlignedAssigner"}
        self.assigner = TASK_UTILS.build((self.train_cfg or {}).get("assigner", default))

    def init_weights(self) -> None:
        # PyTorch's default, as in the backbone and neck. mmcv's ConvModule starts from Kaiming's.
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and not self.is_init:
                module.reset_parameters()
        super().init_weights()

    def outputs(self, features: Sequence[Tensor]) -> Outputs:
        """All that does not depend on the labels, and so has the same shape at each step."""
        module = self.head_module
        logits = torch.cat(
            [_by_point(branch(x)) for branch, x in zip(module.cls_preds, features, strict=True)], 1
        )
        box_features = [branch[:-1](x) for branch, x in zip(module.reg_preds, features, strict=True)]
        sizes = [(x.shape[2], x.shape[3]) for x in features]
        priors = self.prior_generator.grid_priors(sizes, torch.float32, logits.device, with_stride=True)
        levels = [Level(*size, stride) for size, stride in zip(sizes, self.featmap_strides, strict=True)]
        return Outputs(logits.float(), box_features, torch.cat(priors), levels)

    def _sides(self, outputs: Outputs, points: Tensor) -> Tensor:
        """``[n, 4, reg_max]``: for each side of a point's box, logits over its distance in strides.

        Few points need a box, so the last layer runs on those alone. They count on through the batch.
        """
        image, point = points // len(outputs.priors), points % len(outputs.priors)
        parts, places, start = [], [], 0
        for branch, maps in zip(self.head_module.reg_preds, outputs.box_features, strict=True):
            area, last = maps.shape[2] * maps.shape[3], branch[-1]
            places.append(here := ((point >= start) & (point < start + area)).nonzero()[:, 0])
            rows = _by_point(maps).flatten(0, 1).index_select(0, image[here] * area + point[here] - start)
            parts.append(F.linear(rows.float(), last.weight.flatten(1).float(), last.bias.float()))
            start += area
        order = torch.empty_like(points).scatter(
            0, torch.cat(places), torch.arange(len(points), device=points.device)
        )
        return torch.cat(parts).index_select(0, order).unflatten(1, (4, -1))

    def _decode(self, sides: Tensor, priors: Tensor) -> Tensor:
        """To ``[n, 4]`` boxes in the network input's pixels."""
        distances = (sides.softmax(2) @ self.head_module.proj.float()) * priors[:, 2:3]
        return torch.cat([priors[:, :2] - distances[:, :2], priors[:, :2] + distances[:, 2:]], 1)

    def _boxes_at(self, outputs: Outputs, points: Tensor) -> Tensor:
        return torch.cat(
            [
                self._decode(self._sides(outputs, part), outputs.priors[part % len(outputs.priors)])
                for part in points.split(_DECODED_ON_GPU if points.is_cuda else _DECODED_ON_CPU)
            ]
        )

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList | dict) -> dict[str, Tensor]:
        return self.loss_of_outputs(self.outputs(x), batch_data_samples)

    def loss_of_outputs(self, outputs: Outputs, samples: SampleList | dict) -> dict[str, Tensor]:
        with full_precision(outputs.logits):
            return self._losses(outputs, *_labelled_boxes(samples))

    def _losses(self, outputs: Outputs, images: Tensor, labels: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        logits, _, priors, levels = outputs
        boxes_at = partial(self._boxes_at, outputs)
        point, box, quality = self.assigner(boxes_at, logits.detach(), levels, images, labels, boxes)
        # The optimiser sums over images, and DDP averages over processes.
        scale = len(logits) * get_world_size() / quality.sum().clamp(min=1)

        logits = logits.flatten(0, 1)
        class_targets = torch.zeros_like(logits)
        class_targets[point, labels[box]] = quality

        sides, priors, boxes = self._sides(outputs, point), priors[point % len(priors)], boxes[box]
        if getattr(self.loss_bbox, "needs_img_size", False):
            self.loss_bbox.img_size = (
                levels[0].width * levels[0].stride,
                levels[0].height * levels[0].stride,
            )
        reg_max = self.head_module.reg_max
        distances = (
            torch.cat([priors[:, :2] - boxes[:, :2], boxes[:, 2:] - priors[:, :2]], 1) / priors[:, 2:3]
        )
        distances = distances.clamp(0, reg_max - 1.01).flatten()
        losses = {
            "loss_cls": self.loss_cls(logits, class_targets).sum(),
            "loss_bbox": self.loss_bbox(self._decode(sides, priors), boxes, weight=quality),
            "loss_dfl": self.loss_dfl(
                sides.reshape(-1, reg_max), distances, quality.repeat_interleave(4), reduction_override="sum"
            ),
        }
        return {name: loss * scale for name, loss in losses.items()}

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: SampleList, rescale: bool = False
    ) -> list[InstanceData]:
        cfg, nms = self.test_cfg, self.test_cfg["nms"] or {}
        if nms.get("type", "nms") != "nms" or set(nms) - {"type", "iou_threshold"}:
            return super().predict(x, batch_data_samples, rescale)
        outputs = self.outputs(x)
        select = partial(
            select_detections,
            score_thr=cfg.get("score_thr", 0.001),
            iou_threshold=nms.get("iou_threshold"),
            nms_pre=cfg.get("nms_pre", 30000),
            max_per_img=cfg.get("max_per_img", 300),
            multi_label=cfg.get("multi_label", True),
        )

        def detect(image: int, meta: dict) -> InstanceData:
            boxes, scores, labels = select(
                outputs.logits[image].sigmoid(),
                lambda points: self._boxes_at(outputs, image * len(outputs.priors) + points),
            )
            if rescale:
                top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))
                height, width = meta["ori_shape"][:2]
                boxes = (boxes - boxes.new_tensor([left, top] * 2)) / boxes.new_tensor(
                    [*meta["scale_factor"]] * 2
                )
                boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
            return InstanceData(bboxes=boxes, scores=scores, labels=labels)

        with full_precision(outputs.logits):
            return [detect(image, sample.metainfo) for image, sample in enumerate(batch_data_samples)]
