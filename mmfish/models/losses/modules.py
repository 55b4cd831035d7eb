"""The box similarities as loss modules, with the calling conventions of MMDetection and MMYOLO."""

from typing import Any

import torch
from mmdet.models.losses.utils import weight_reduce_loss
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor, nn

from mmfish.models.losses import similarity
from mmfish.registry import MODELS


class BoxLoss(nn.Module):
    """One minus a similarity, in float32 or better.

    Args:
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the loss.
        bbox_format: ``'xyxy'``, or ``'xywh'`` for centre and size.
        return_iou: Whether to return the similarities too, as YOLOv5's head wants.
        iou_mode: Unused. MMYOLO's configs leave it behind when only ``type`` is changed.
    """

    def __init__(
        self,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        bbox_format: str = "xyxy",
        return_iou: bool = False,
        iou_mode: str | None = None,
    ) -> None:
        super().__init__()
        if bbox_format not in ("xyxy", "xywh"):
            raise ValueError(f"expected bbox_format 'xyxy' or 'xywh', got {bbox_format!r}")
        self.reduction, self.loss_weight = reduction, loss_weight
        self.bbox_format, self.return_iou = bbox_format, return_iou

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """``pred`` and ``target`` are ``[N, 4]``; ``weight`` is ``[N]``, ``[N, 1]`` or ``[N, 4]``."""
        dtype = torch.promote_types(pred.dtype, torch.float32)
        pred, target = pred.to(dtype), target.to(dtype)
        if self.bbox_format == "xywh":
            pred, target = bbox_cxcywh_to_xyxy(pred), bbox_cxcywh_to_xyxy(target)
        if weight is not None and weight.ndim == pred.ndim:
            weight = weight.mean(-1)
        values = self.similarity(pred, target)
        reduction = reduction_override or self.reduction
        if values.numel() == 0 and reduction != "none":
            loss = values.sum()  # the mean of nothing is NaN
        else:
            loss = self.loss_weight * weight_reduce_loss(1 - values, weight, reduction, avg_factor)
        return (loss, values) if self.return_iou else loss


@MODELS.register_module()
class GIoULoss(BoxLoss):
    similarity = staticmethod(similarity.giou)


@MODELS.register_module()
class CIoULoss(BoxLoss):
    similarity = staticmethod(similarity.ciou)


@MODELS.register_module()
class EIoULoss(BoxLoss):
    similarity = staticmethod(similarity.eiou)


@MODELS.register_module()
class SIoULoss(BoxLoss):
    similarity = staticmethod(similarity.siou)


@MODELS.register_module()
class InnerIoULoss(BoxLoss):
    """``ratio`` scales the auxiliary boxes. The other arguments are :class:`BoxLoss`'s."""

    def __init__(self, ratio: float = 0.7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if ratio <= 0:
            raise ValueError(f"expected ratio > 0, got {ratio}")
        self.ratio = ratio

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return similarity.inner_iou(pred, target, self.ratio)


@MODELS.register_module()
class MPDIoULoss(BoxLoss):
    """``img_size`` is the network input's side, or (width, height), in the unit of the boxes.

    ``P2Head`` and MMYOLO's ``YOLOv8Head`` supply it. The other arguments are :class:`BoxLoss`'s.
    """

    needs_img_size = True

    def __init__(self, img_size: float | tuple[float, float] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.img_size: Any = img_size

    def _img_size_like(self, boxes: Tensor) -> Tensor:
        if self.img_size is None:
            raise ValueError(
                f"{type(self).__name__} needs img_size=(width, height), in the unit of the boxes"
            )
        size = torch.as_tensor(self.img_size, dtype=boxes.dtype, device=boxes.device)
        return size if size.ndim else size.expand(2)

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return similarity.mpdiou(pred, target, self._img_size_like(pred))


@MODELS.register_module()
class InnerMPDIoULoss(MPDIoULoss, InnerIoULoss):
    """SD-YOLOv8's loss. It takes ``img_size`` and ``ratio``.

    The paper gives a ratio of 1, at which this is MPDIoU, although its results differ. The default is 0.7.
    """

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return similarity.inner_mpdiou(pred, target, self._img_size_like(pred), self.ratio)
