"""From one image's class logits to its detections."""

from collections.abc import Callable

import torch
from mmcv.ops import nms
from torch import Tensor

from mmfish.ops.cpu.nms import strongest_apart


def _survivors(boxes: Tensor, labels: Tensor, iou_threshold: float, quota: int) -> Tensor:
    if boxes.device.type == "cpu":
        return torch.from_numpy(
            strongest_apart(boxes.detach().numpy(), labels.numpy(), float(iou_threshold), quota)
        )
    apart = boxes + labels[:, None] * (boxes.max() - boxes.min() + 1)
    return nms(apart, -torch.arange(len(boxes), dtype=boxes.dtype, device=boxes.device), iou_threshold)[1][
        :quota
    ]


def select_detections(
    scores: Tensor,
    boxes_at: Callable[[Tensor], Tensor],
    score_thr: float,
    iou_threshold: float | None,
    nms_pre: int,
    max_per_img: int,
    multi_label: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes, scores and labels after class-wise NMS, the most confident first.

    Args:
        scores: ``[points, classes]``.
        boxes_at: Decodes the boxes of some points.
        score_thr: Candidates score more than this.
        iou_threshold: Of NMS, or None for no NMS.
        nms_pre: The most candidates to consider.
        max_per_img: The most detections to return.
        multi_label: Whether a point may stand for several classes.
    """
    eligible = scores > score_thr
    if not multi_label:
        eligible &= torch.arange(scores.shape[1], device=scores.device) == scores.argmax(1, keepdim=True)
    points, labels = eligible.nonzero().unbind(1)
    scores = scores[points, labels]
    available = min(len(scores), nms_pre)

    # No box is suppressed by a weaker one, and the strongest few often fill the quota.
    count = max_per_img if iou_threshold is None else 8 * max_per_img
    while True:
        best = scores.topk(min(count, available)).indices
        distinct, repeats = points[best].unique(return_inverse=True)
        boxes = boxes_at(distinct)[repeats]
        if available == 0 or iou_threshold is None:
            return boxes, scores[best], labels[best]
        kept = _survivors(boxes, labels[best], iou_threshold, max_per_img)
        if len(kept) == max_per_img or count >= available:
            return boxes[kept], scores[best[kept]], labels[best[kept]]
        count *= 3
