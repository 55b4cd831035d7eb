"""The seven box similarities of SD-YOLOv8's Table 4. A loss is one minus a similarity.

Boxes are ``[..., 4]`` as (x1, y1, x2, y2), compared pair by pair. Results are ``[...]``.
"""

import math

import torch
from torch import Tensor

EPS = 1e-7


def _size(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _centre(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def _squared_length(vectors: Tensor) -> Tensor:
    return vectors[..., 0].square() + vectors[..., 1].square()


def _enclosing_size(pred: Tensor, target: Tensor) -> Tensor:
    return torch.maximum(pred[..., 2:], target[..., 2:]) - torch.minimum(pred[..., :2], target[..., :2])


def _overlap_and_union(pred: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    size = torch.minimum(pred[..., 2:], target[..., 2:]) - torch.maximum(pred[..., :2], target[..., :2])
    overlap = _area(size.clamp(min=0))
    return overlap, _area(_size(pred)) + _area(_size(target)) - overlap


def _centre_penalty(pred: Tensor, target: Tensor, enclosing: Tensor) -> Tensor:
    return _squared_length(_centre(pred) - _centre(target)) / (_squared_length(enclosing) + EPS)


def _corner_penalty(pred: Tensor, target: Tensor, img_size: Tensor) -> Tensor:
    return (pred - target).square().sum(-1) / _squared_length(img_size)


def _aspect_angle(boxes: Tensor) -> Tensor:
    width, height = _size(boxes).unbind(-1)
    return torch.atan(width / (height + EPS))


def iou(pred: Tensor, target: Tensor) -> Tensor:
    overlap, union = _overlap_and_union(pred, target)
    return overlap / (union + EPS)


def giou(pred: Tensor, target: Tensor) -> Tensor:
    """Generalised IoU (Rezatofighi et al. 2019)."""
    overlap, union = _overlap_and_union(pred, target)
    enclosing = _area(_enclosing_size(pred, target))
    return overlap / (union + EPS) - (enclosing - union) / (enclosing + EPS)


def ciou(pred: Tensor, target: Tensor) -> Tensor:
    """Complete IoU (Zheng et al. 2020)."""
    overlap = iou(pred, target)
    aspect = 4 / math.pi**2 * (_aspect_angle(target) - _aspect_angle(pred)).square()
    trade_off = (aspect / (1 - overlap + aspect + EPS)).detach()
    return overlap - _centre_penalty(pred, target, _enclosing_size(pred, target)) - trade_off * aspect


def eiou(pred: Tensor, target: Tensor) -> Tensor:
    """Efficient IoU (Zhang et al. 2022). MMDetection's ``EIoULoss`` is Extended IoU, another loss."""
    enclosing = _enclosing_size(pred, target)
    sides = ((_size(pred) - _size(target)).square() / (enclosing.square() + EPS)).sum(-1)
    return iou(pred, target) - _centre_penalty(pred, target, enclosing) - sides


def siou(pred: Tensor, target: Tensor) -> Tensor:
    """SCYLLA IoU (Gevorgyan 2022)."""
    shift = _centre(pred) - _centre(target)
    gamma = 2 - 2 * _area(shift).abs() / (_squared_length(shift) + EPS)
    reach = (shift / (_enclosing_size(pred, target) + EPS)).square()
    distance = (1 - torch.exp(-gamma[..., None] * reach)).sum(-1)
    misfit = (_size(pred) - _size(target)).abs() / (torch.maximum(_size(pred), _size(target)) + EPS)
    shape = (1 - torch.exp(-misfit)).pow(4).sum(-1)
    return iou(pred, target) - (distance + shape) / 2


def mpdiou(pred: Tensor, target: Tensor, img_size: Tensor) -> Tensor:
    """Minimum point distance IoU (Ma and Xu 2023). ``img_size`` is ``[..., 2]``, in the boxes' unit."""
    return iou(pred, target) - _corner_penalty(pred, target, img_size)


def inner_iou(pred: Tensor, target: Tensor, ratio: float) -> Tensor:
    """The IoU of the boxes, each scaled by ``ratio`` about its own centre (Zhang et al. 2023)."""

    def scaled(boxes: Tensor) -> Tensor:
        centre, half = _centre(boxes), _size(boxes) * (ratio / 2)
        return torch.cat([centre - half, centre + half], -1)

    return iou(scaled(pred), scaled(target))


def inner_mpdiou(pred: Tensor, target: Tensor, img_size: Tensor, ratio: float) -> Tensor:
    """SD-YOLOv8's similarity: Inner-IoU less MPDIoU's penalty on the unscaled corners."""
    return inner_iou(pred, target, ratio) - _corner_penalty(pred, target, img_size)
