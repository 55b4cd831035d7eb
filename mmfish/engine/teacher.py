"""Distillation from a pretrained vision transformer, for data sets too small to teach good features.

The loss is the share of the teacher's patch tokens that no linear map of the neck's features explains. That
map is solved anew for each batch, so the model gains no parameters.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.dist import get_world_size
from torch import Tensor

from mmfish.compat.precision import full_precision
from mmfish.errors import InputError
from mmfish.models.head import P2Head

_STRIDE = 16  # a token stands for this many pixels of the detector's input
_RIDGE = 1e-2  # as a share of the features' mean variance
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def unexplained_share(features: Tensor, targets: Tensor) -> Tensor:
    """Of the variance of ``targets [n, T]``, after a ridge regression on ``features [n, F]``."""
    features, targets = features - features.mean(0), targets - targets.mean(0)
    with torch.no_grad():  # at its optimum, the map adds next to nothing to the gradient
        gram = features.T @ features
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-6)
        mapping = torch.linalg.solve_ex(gram, features.T @ targets)[0]
    return F.mse_loss(features @ mapping, targets) / targets.square().mean().clamp(min=1e-6)


def _load(name: str) -> Any:
    try:
        from transformers import Dinov2Model
    except ImportError as error:
        raise InputError("a teacher needs transformers: pip install 'mmfish[teacher]'") from error
    try:
        return Dinov2Model.from_pretrained(name, use_safetensors=True).eval().requires_grad_(False)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: is not a DINOv2 model that loads: {str(error).splitlines()[0]}") from error


class TaughtLoss:
    """Stands in for the detector's ``loss``.

    Args:
        detector: One that is built on YOLOv8, and takes RGB from 0 to 1.
        name: A DINOv2 model on Hugging Face, or its folder.
        weight: Of the teacher's loss, for each image.
    """

    def __init__(self, detector: Any, name: str, weight: float = 8.0) -> None:
        if type(getattr(detector, "bbox_head", None)) is not P2Head:
            raise InputError(f"the teacher {name} can only teach models with mmfish.P2Head")
        self.head, self.weight = detector.bbox_head, weight
        self.outputs = getattr(detector.loss, "outputs", partial(self._plain_outputs, detector))
        device = next(detector.parameters()).device
        self.teacher = _load(name).to(device)
        self.mean, self.std = torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD], device=device)[..., None, None]

    def _plain_outputs(self, detector: Any, images: Tensor) -> Any:
        return self.head.outputs(detector.extract_feat(images))

    @torch.no_grad()
    def _tokens(self, images: Tensor, grid: tuple[int, int]) -> Tensor:
        size = [side * self.teacher.config.patch_size for side in grid]
        pixels = (F.interpolate(images.float(), size, mode="bilinear") - self.mean) / self.std
        return self.teacher(pixels).last_hidden_state[:, 1:].flatten(0, 1).float()

    def __call__(self, images: Tensor, samples: Any) -> dict[str, Tensor]:
        grid = (images.shape[2] // _STRIDE, images.shape[3] // _STRIDE)
        outputs = self.outputs(images)
        tokens = self._tokens(images, grid)
        with full_precision(tokens):
            fine, middle, coarse = (maps.float() for maps in outputs.deep_features)
            features = torch.cat([F.avg_pool2d(fine, 2), middle, F.interpolate(coarse, grid)], 1)
            share = unexplained_share(features.permute(0, 2, 3, 1).flatten(0, 2), tokens)
        loss = share * self.weight * len(images) * get_world_size()
        return {**self.head.loss_of_outputs(outputs, samples), "loss_teacher": loss}
