"""A loss that rewards the neck's features for predicting a teacher's, at random places of each mosaic."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.dist import get_world_size
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmyolo.datasets import yolov5_collate
from torch import Tensor

from mmfish.compat.precision import full_precision
from mmfish.engine.devices import unwrapped
from mmfish.engine.teacher import describe_images, tokens_at
from mmfish.registry import FUNCTIONS, HOOKS

_STRIDE = 8  # of the finest level that is taught
_POINTS = 4096  # in a batch
_OBJECT_ODDS = 4  # a place inside a box is drawn this many times as often
_MEMORY = 0.9  # of the regression, from step to step. One batch alone could be fitted by heart.
_RIDGE = 1e-2  # as a share of the features' mean variance
_MIRRORED_AXES = {None: [], "horizontal": [0], "vertical": [1], "diagonal": [0, 1]}


@FUNCTIONS.register_module()
def collate_with_pieces(items: Sequence[dict]) -> dict:
    samples = [item["data_samples"] for item in items]
    return {**yolov5_collate(items), "drawn": [(each.pieces, each.get("flip_direction")) for each in samples]}


class RunningRegression:
    """A linear map from features to targets. It is solved and not learned, so the model gains no weights."""

    def __init__(self) -> None:
        self._moments: Tensor | float = 0.0

    def unexplained_share(self, features: Tensor, targets: Tensor) -> Tensor:
        features, targets = features - features.mean(0), targets - targets.mean(0)
        with torch.no_grad():  # at its optimum, the map adds next to nothing to the gradient
            self._moments = moments = _MEMORY * self._moments + features.T @ torch.cat([features, targets], 1)
            gram, products = moments.clone().split([features.shape[1], targets.shape[1]], 1)
            gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-6)
            mapping = torch.linalg.solve_ex(gram, products)[0]
        return F.mse_loss(features @ mapping, targets) / targets.square().mean().clamp(min=1e-6)


def lesson(batch: dict, drawn: list, maps: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
    """Random cells as ``[n, 3]`` (image, column, row), and the teacher's tokens there."""
    side = batch["inputs"][0].shape[-1]
    odds = torch.ones(len(drawn), side // _STRIDE, side // _STRIDE)
    for image, _, *box in batch["data_samples"]["bboxes_labels"].tolist():
        left, top, right, bottom = (round(edge / _STRIDE) for edge in box)
        odds[int(image), left:right, top:bottom] = _OBJECT_ODDS
    places = torch.multinomial(odds.flatten(1), max(_POINTS // len(drawn), 1), replacement=True)
    cells, targets = [], []
    for image, (place, (pieces, flip)) in enumerate(zip(places, drawn, strict=True)):
        cell = torch.stack([torch.full_like(place, image), place // odds.shape[2], place % odds.shape[2]], 1)
        points, mirrored = (cell[:, 1:] + 0.5) * _STRIDE, _MIRRORED_AXES[flip]
        points[:, mirrored] = side - points[:, mirrored]
        tokens, known = tokens_at(points, pieces, maps)
        cells.append(cell[known])
        targets.append(tokens[known])
    return torch.cat(cells), torch.cat(targets)


def features_at(levels: Sequence[Tensor], cells: Tensor) -> Tensor:
    """Side by side, of levels whose strides double."""
    image, column, row = cells.T
    parts = []
    for halvings, maps in enumerate(levels):
        index = (image * maps.shape[2] + (row >> halvings)) * maps.shape[3] + (column >> halvings)
        parts.append(maps.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, index))
    return torch.cat(parts, 1).float()


@HOOKS.register_module()
class TeacherHook(Hook):
    """The config's ``teacher`` adds it.

    Args:
        weight: Of the share of the teacher's variance that the features leave unexplained, for each image.
    """

    def __init__(self, weight: float = 16) -> None:
        self.weight = weight

    def before_train(self, runner: Runner) -> None:
        self._model: Any = unwrapped(runner.model)
        self._maps = describe_images(runner.cfg.teacher, runner.train_dataloader.dataset, runner.plan.device)
        self._model.loss = self._loss  # type: ignore[assignment]

    def before_train_epoch(self, runner: Runner) -> None:
        self._regression = RunningRegression()  # so that a resumed run needs no state of it

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self._lesson = lesson(data_batch, data_batch.pop("drawn"), self._maps)

    def _loss(self, images: Tensor, samples: Any) -> dict[str, Tensor]:
        levels = self._model.extract_feat(images)
        cells, targets = (each.to(images.device) for each in self._lesson)
        share = targets.sum()  # zero, if no image of the batch has tokens
        if len(cells):
            with full_precision(targets):
                share = self._regression.unexplained_share(features_at(levels[-3:], cells), targets)
        # The optimiser sums over images, and DDP averages over processes.
        scale = self.weight * len(images) * get_world_size() * len(cells) / _POINTS
        return {**self._model.bbox_head.loss(levels, samples), "loss_teacher": scale * share}
