"""The whole way from pixels to detections as one module that torch can trace."""

from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.models import YOLODetector, YOLOv5Head
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from mmfish.errors import InputError
from mmfish.models.head import P2Head

_FEWEST_POINTS = 16


def _by_point(maps: Tensor, values: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(-1, values)


def _candidates(logits: Tensor, least_logit: Tensor) -> Tensor:
    """The points that pass, and some more: a runtime compiles its kernels anew for each count."""
    best = logits.amax(1)
    passing = (best >= least_logit).float().sum().clamp(min=_FEWEST_POINTS)
    count = torch.minimum((2 ** passing.log2().ceil()).round().long(), torch._shape_as_tensor(best)[0])
    return best.topk(count).indices  # type: ignore[arg-type]


def _as_linear(conv: nn.Conv2d) -> nn.Linear:
    """For one output cell's inputs as a row, with the channels innermost."""
    linear = nn.Linear(conv.weight[0].numel(), conv.out_channels)
    linear.load_state_dict({"weight": conv.weight.permute(0, 2, 3, 1).flatten(1), "bias": conv.bias})
    return linear


class SparseBoxes(nn.Module):
    """YOLOv8's box branch at some points alone: its first layer on the 3x3 cells that its second one sees."""

    def __init__(self, branch: Any) -> None:
        super().__init__()
        *blocks, last = branch
        self.channels, self.activate = blocks[0].conv.in_channels, blocks[0].activate
        self.first, self.second = (_as_linear(fuse_conv_bn_eval(block.conv, block.norm)) for block in blocks)
        self.last = _as_linear(last)
        self.dy, self.dx = torch.cartesian_prod(*[torch.arange(-1, 2)] * 2).T

    def _around(self, rows: Tensor, columns: Tensor, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nine neighbours of each cell, and whether they lie in the map."""
        y, x = (rows[:, None] + self.dy).flatten(), (columns[:, None] + self.dx).flatten()
        return y, x, (y >= 0) & (y < maps.shape[2]) & (x >= 0) & (x < maps.shape[3])

    def forward(self, maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """``[points, 4 * reg_max]``."""
        y, x, is_inside = self._around(rows, columns, maps)
        outer_y, outer_x, is_read = self._around(y, x, maps)
        cells = _by_point(maps, self.channels).index_select(
            0, (outer_y * maps.shape[3] + outer_x) * is_read.long()
        )
        patches = (cells * is_read[:, None].float()).reshape(-1, self.first.in_features)
        hidden = self.activate(self.first(patches)) * is_inside[:, None].float()
        return self.last(self.activate(self.second(hidden.reshape(-1, self.second.in_features))))


class _SparseDecoder(nn.Module):
    def __init__(self, head: P2Head) -> None:
        super().__init__()
        self.module, self.strides = head.head_module, head.featmap_strides
        self.boxes = nn.ModuleList(map(SparseBoxes, self.module.reg_preds))

    def forward(self, features: Sequence[Tensor], score_thr: Tensor) -> tuple[Tensor, Tensor]:
        module, boxes, scores = self.module, [], []
        least_logit = (score_thr / (1 - score_thr)).log()
        for maps, stride, classes, branch in zip(
            features, self.strides, module.cls_preds, self.boxes, strict=True
        ):
            logits = _by_point(classes(maps), module.num_classes)
            points, width = _candidates(logits, least_logit), maps.shape[3]
            rows = points.div(width, rounding_mode="trunc")
            columns = points - rows * width
            sides = branch(maps, rows, columns).reshape(-1, 4, module.reg_max)
            distances = (sides.softmax(2) * module.proj.flatten()).sum(2)
            centres = torch.stack([columns, rows], 1).float() + 0.5
            # Not as a product with (-1, -1, 1, 1), which OpenVINO 2026.5 takes for -1 throughout.
            boxes.append(torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1) * stride)
            scores.append(logits.index_select(0, points).sigmoid())
        return torch.cat(boxes), torch.cat(scores)


class _DenseDecoder(nn.Module):
    def __init__(self, head: YOLOv5Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Sequence[Tensor], score_thr: Tensor) -> tuple[Tensor, Tensor]:
        head, boxes, scores = self.head, [], []
        levels = list(zip(*head(features), strict=True))
        priors = head.prior_generator.grid_priors([level[0].shape[2:] for level in levels], device="cpu")
        for (logits, sides, *objectness), prior, stride in zip(
            levels, priors, head.featmap_strides, strict=True
        ):
            strides = torch.tensor([float(stride)])
            boxes.append(head.bbox_coder.decode(prior[None], _by_point(sides, 4)[None], strides)[0])
            score = _by_point(logits, head.num_classes).sigmoid()
            scores.append(score * _by_point(objectness[0], 1).sigmoid() if objectness else score)
        return torch.cat(boxes), torch.cat(scores)


class _Suppression(torch.autograd.Function):
    """ONNX's class-wise NMS, which gives rows of (image, class, box)."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, *limits: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)  # the trace needs only a result of the right kind

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


class DeployedNetwork(nn.Module):
    """From ``[1, H, W, 3]`` 8-bit RGB and a threshold to boxes, scores and labels, the best first."""

    def __init__(self, model: Any, source: str) -> None:
        super().__init__()
        if not isinstance(model, YOLODetector) or not isinstance(model.bbox_head, YOLOv5Head):
            raise InputError(
                f"{source}: is a {type(model).__name__}, and only YOLO models can be exported. "
                "mmfish predict runs it from its checkpoint."
            )
        head, cfg = model.bbox_head, model.bbox_head.test_cfg
        nms = cfg.get("nms") or {"iou_threshold": 1.0}
        if nms.get("type", "nms") != "nms" or set(nms) - {"type", "iou_threshold"}:
            raise InputError(f"{source}: its NMS is {dict(nms)}, and only the plain kind can be exported")
        self.model, self.iou_threshold = model, float(nms["iou_threshold"])
        self.most, self.is_multi_label = cfg.get("max_per_img", 300), cfg.get("multi_label", True)
        self.decoder = _SparseDecoder(head) if isinstance(head, P2Head) else _DenseDecoder(head)

    def _normalised(self, image: Tensor) -> Tensor:
        steps, pixels = self.model.data_preprocessor, image.float().permute(0, 3, 1, 2)
        if not steps._channel_conversion:  # the model takes OpenCV's order
            pixels = pixels.index_select(1, torch.tensor([2, 1, 0]))
        if steps._enable_normalize:
            pixels = (pixels - steps.mean if steps.mean.any() else pixels) * steps.std.reciprocal()
        return pixels

    def forward(self, image: Tensor, score_thr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        boxes, scores = self.decoder(self.model.extract_feat(self._normalised(image)), score_thr)
        if not self.is_multi_label:
            scores = scores * (scores == scores.amax(1, keepdim=True))
        limits = torch.tensor([self.most]), torch.tensor([self.iou_threshold]), score_thr
        kept = _Suppression.apply(boxes[None], scores.T[None], *limits)
        labels, points = kept[:, 1], kept[:, 2]
        scores = scores.flatten().index_select(0, points * self.model.bbox_head.num_classes + labels)
        scores, order = scores.topk(torch._shape_as_tensor(scores)[0].clamp(max=self.most))  # type: ignore[arg-type]
        return boxes.index_select(0, points.index_select(0, order)), scores, labels.index_select(0, order)
