"""YOLOv8's head over any number of levels, with everything after the convolutions in float32."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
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


class _Outputs(NamedTuple):
    logits: Tensor  # [N, points, classes], float32
    sides: Tensor  # [N, points, 4 * reg_max]: for each side of the box, logits over its distance in strides
    priors: Tensor  # [points, 4] as x, y, stride, stride
    levels: list[Level]


def _by_point(maps: Sequence[Tensor]) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)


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

    def _outputs(self, features: Sequence[Tensor]) -> _Outputs:
        module = self.head_module
        logits = _by_point([branch(x) for branch, x in zip(module.cls_preds, features, strict=True)])
        sides = _by_point([branch(x) for branch, x in zip(module.reg_preds, features, strict=True)])
        sizes = [(x.shape[2], x.shape[3]) for x in features]
        priors = self.prior_generator.grid_priors(sizes, torch.float32, logits.device, with_stride=True)
        levels = [Level(*size, stride) for size, stride in zip(sizes, self.featmap_strides, strict=True)]
        return _Outputs(logits.float(), sides, torch.cat(priors), levels)

    def _decode(self, sides: Tensor, priors: Tensor) -> Tensor:
        """``[n, 4 * reg_max]`` and ``[n, 4]`` to ``[n, 4]`` boxes in the network input's pixels."""
        bins = sides.float().unflatten(1, (4, self.head_module.reg_max))
        distances = (bins.softmax(2) @ self.head_module.proj.float()) * priors[:, 2:3]
        return torch.cat([priors[:, :2] - distances[:, :2], priors[:, :2] + distances[:, 2:]], 1)

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList | dict) -> dict[str, Tensor]:
        outputs = self._outputs(x)
        with full_precision(outputs.logits):
            return self._losses(outputs, *_labelled_boxes(batch_data_samples))

    def _losses(self, outputs: _Outputs, images: Tensor, labels: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        logits, sides, priors, levels = outputs
        pred_boxes = torch.stack([self._decode(image, priors) for image in sides.detach()])
        point, box, quality = self.assigner(pred_boxes, logits.detach(), levels, images, labels, boxes)
        # The optimiser sums over images, and DDP averages over processes.
        scale = len(logits) * get_world_size() / quality.sum().clamp(min=1)

        logits = logits.flatten(0, 1)
        class_targets = torch.zeros_like(logits)
        class_targets[point, labels[box]] = quality

        sides, priors, boxes = sides.flatten(0, 1)[point].float(), priors[point % len(priors)], boxes[box]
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
        cfg = self.test_cfg
        if cfg["nms"].get("type", "nms") != "nms" or set(cfg["nms"]) - {"type", "iou_threshold"}:
            return super().predict(x, batch_data_samples, rescale)
        logits, sides, priors, _ = self._outputs(x)
        select = partial(
            select_detections,
            score_thr=cfg.get("score_thr", 0.001),
            iou_threshold=cfg["nms"]["iou_threshold"],
            nms_pre=cfg.get("nms_pre", 30000),
            max_per_img=cfg.get("max_per_img", 300),
            multi_label=cfg.get("multi_label", True),
        )

        def detect(image_logits: Tensor, image_sides: Tensor, meta: dict) -> InstanceData:
            boxes, scores, labels = select(
                image_logits.sigmoid(), lambda points: self._decode(image_sides[points], priors[points])
            )
            if rescale:
                top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))
                height, width = meta["ori_shape"][:2]
                boxes = (boxes - boxes.new_tensor([left, top] * 2)) / boxes.new_tensor(
                    [*meta["scale_factor"]] * 2
                )
                boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
            return InstanceData(bboxes=boxes, scores=scores, labels=labels)

        with full_precision(logits):
            return list(map(detect, logits, sides, (sample.metainfo for sample in batch_data_samples)))
