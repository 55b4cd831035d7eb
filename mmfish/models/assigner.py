"""Task-aligned assignment (Feng et al. 2021) that looks only at the points inside each box.

The usual form holds several tensors of images x boxes x points, which at a P2 level's 34,000 points and a
school of fish is gigabytes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmfish.models.losses.similarity import ciou
from mmfish.registry import TASK_UTILS


class Level(NamedTuple):
    height: int
    width: int
    stride: int


class Assignment(NamedTuple):
    """One row for each positive point."""

    point: Tensor  # image * points an image + point
    box: Tensor
    quality: Tensor  # the target for the box's class score, and the weight of the box losses


def _candidates(boxes: Tensor, levels: Sequence[Level]) -> tuple[Tensor, Tensor]:
    """Every (box, point) with the point strictly inside the box."""
    grid = torch.tensor(levels, device=boxes.device)
    sides, strides = grid[:, [1, 0]], grid[:, 2:]
    level_starts = sides.prod(1).cumsum(0) - sides.prod(1)
    first = ((boxes[:, None, :2] / strides - 0.5).floor().long() + 1).clamp(min=0)
    stop = (boxes[:, None, 2:] / strides - 0.5).ceil().long().minimum(sides)
    spans = (stop - first).clamp(min=0).flatten(0, 1)
    corners = (level_starts + first[..., 1] * sides[:, 0] + first[..., 0]).flatten()

    counts = spans.prod(1)
    patch = torch.repeat_interleave(counts)
    within = torch.arange(len(patch), device=boxes.device) - (counts.cumsum(0) - counts)[patch]
    columns, line = spans[:, 0][patch], sides[:, 0].repeat(len(boxes))[patch]
    return patch // len(levels), corners[patch] + within + within // columns * (line - columns)


def _largest_in_groups(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The indices of each group's ``count`` largest values. Values are float32 and not negative."""
    # Such floats order as their bits do, so one sort serves both keys.
    order = ((groups << 32) - values.view(torch.int32)).argsort(stable=True)
    groups = groups[order]
    leading = torch.ones_like(groups, dtype=torch.bool)
    leading[count:] = groups[count:] != groups[:-count]
    return order[leading]


@TASK_UTILS.register_module()
class SparseTaskAlignedAssigner:
    """Each box takes the ``topk`` points inside it with the largest ``score ** alpha * CIoU ** beta``.

    A point that several boxes take goes to the box around it that its prediction overlaps most.
    """

    def __init__(self, topk: int = 10, alpha: float = 0.5, beta: float = 6.0, eps: float = 1e-9) -> None:
        self.topk, self.alpha, self.beta, self.eps = topk, alpha, beta, eps

    @torch.no_grad()
    def __call__(
        self,
        boxes_at: Callable[[Tensor], Tensor],
        logits: Tensor,
        levels: Sequence[Level],
        images: Tensor,
        labels: Tensor,
        boxes: Tensor,
    ) -> Assignment:
        """Assign.

        Args:
            boxes_at: The predicted boxes in pixels, float32, of points that count on through the batch.
            logits: ``[N, points, classes]``, float32.
            levels: The maps that the points come from, in their order.
            images: ``[boxes]``, the image of each labelled box.
            labels: ``[boxes]``, its class.
            boxes: ``[boxes, 4]`` in pixels, float32.
        """
        box, point = _candidates(boxes, levels)
        point += images[box] * logits.shape[1]
        is_candidate = torch.zeros(logits.shape[:2].numel(), dtype=torch.bool, device=point.device)
        is_candidate[point] = True
        predicted = boxes_at(is_candidate.nonzero()[:, 0])
        overlap = ciou(
            predicted.index_select(0, is_candidate.cumsum(0)[point] - 1), boxes.index_select(0, box)
        )
        useful = (overlap > 0).nonzero()[:, 0]
        box, point, overlap = box[useful], point[useful], overlap[useful]
        alignment = logits.flatten(0, 1)[point, labels[box]].sigmoid() ** self.alpha * overlap**self.beta

        chosen = _largest_in_groups(alignment, box, self.topk)
        is_contested = torch.bincount(point[chosen], minlength=logits.shape[:2].numel())[point] > 1
        contested = is_contested.nonzero()[:, 0]
        winners = contested[_largest_in_groups(overlap[contested], point[contested], 1)]
        chosen = torch.cat([chosen[~is_contested[chosen]], winners])
        box, point, overlap, alignment = box[chosen], point[chosen], overlap[chosen], alignment[chosen]

        def best_of_its_box(values: Tensor) -> Tensor:
            return values.new_zeros(len(boxes)).scatter_reduce(0, box, values, "amax")[box]

        return Assignment(
            point, box, alignment * best_of_its_box(overlap) / (best_of_its_box(alignment) + self.eps)
        )
