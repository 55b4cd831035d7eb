"""One pass through a model that keeps its feature maps and its deformable layers' offsets."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmfish.inference.backend import LOWEST_THRESHOLD
from mmfish.inference.detections import Detections
from mmfish.inference.torch_backend import TorchBackend
from mmfish.models.layers import ModulatedDeformConv, SnakeConv


class Maps(NamedTuple):
    name: str
    values: Tensor  # [1, channels, height, width]


class Deformation(NamedTuple):
    name: str
    kind: str
    kernel_size: tuple[int, ...]
    offsets: Tensor  # [taps, 2, height, width] as dy, dx
    masks: Tensor  # [taps, height, width]


class Taps(NamedTuple):
    """Of one output of a deformable layer. Points are x, y in the image's pixels."""

    points: np.ndarray
    regular: np.ndarray  # where a plain convolution would read
    weights: np.ndarray


class Probe:
    """``found`` holds the detections, without those of distractor classes."""

    def __init__(
        self, checkpoint: Path, image: np.ndarray, score_thr: float | None, device: str | None
    ) -> None:
        backend = TorchBackend(checkpoint, device, fused=False)  # fused blocks call no hooks
        self.maps: list[Maps] = []
        self.deformations: list[Deformation] = []
        self._watch(backend.model)
        self.threshold = backend.threshold if score_thr is None else score_thr
        with torch.enable_grad():
            sample = backend.predict(image, max(self.threshold * 0.999, LOWEST_THRESHOLD))
            found = sample.pred_instances
            hidden = found.labels.new_tensor([backend.classes.index(name) for name in backend.distractors])
            has_area = (found.bboxes[:, 2:] > found.bboxes[:, :2]).all(1)
            found = found[(found.scores >= self.threshold) & ~torch.isin(found.labels, hidden) & has_area]
        self._scores = found.scores
        parts = (part.detach().cpu().numpy() for part in (found.bboxes, found.scores, found.labels))
        self.found = Detections(*parts, backend.classes, image.shape[1::-1])  # type: ignore[call-arg, arg-type]
        self._input_size = np.array(sample.batch_input_shape[::-1])
        self._padding, self._scale = np.array(sample.pad_param)[[2, 0]], np.array(sample.scale_factor)

    def _watch(self, model: Any) -> None:
        model.backbone.register_forward_pre_hook(lambda _, inputs: (inputs[0].float().requires_grad_(),))
        for part in ("backbone", "neck"):
            if (module := getattr(model, part, None)) is not None:
                module.register_forward_hook(partial(self._keep_maps, part))
        for name, module in model.named_modules():
            if isinstance(module, ModulatedDeformConv):
                module.conv_offset.register_forward_hook(partial(self._keep_dcn, name))
            elif isinstance(module, SnakeConv):
                module.conv.register_forward_pre_hook(partial(self._keep_snake, name))

    def _keep_maps(self, part: str, module: nn.Module, inputs: Any, levels: Any) -> None:
        self.maps += [Maps(part, level) for level in ([levels] if isinstance(levels, Tensor) else levels)]

    def _keep_dcn(self, name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        offsets, logits = output[0].detach().cpu().split([18, 9])
        self.deformations.append(
            Deformation(name, "DCN", (3, 3), offsets.unflatten(0, (9, 2)), logits.sigmoid())
        )

    def _keep_snake(self, name: str, module: Any, inputs: tuple[Tensor, Tensor]) -> None:
        offsets = inputs[1][0].detach().cpu().unflatten(0, (-1, 2))
        self.deformations.append(
            Deformation(name, "snake", module.kernel_size, offsets, torch.ones_like(offsets[:, 0]))
        )

    def strides(self, values: Tensor) -> np.ndarray:
        return self._input_size / np.array(values.shape[:-3:-1])

    def to_image(self, cells: np.ndarray, values: Tensor) -> np.ndarray:
        """From x, y on the maps ``values``, where whole numbers are the cells' centres."""
        return ((cells + 0.5) * self.strides(values) - self._padding) / self._scale

    def grad_cams(self, index: int) -> list[tuple[Maps, np.ndarray]]:
        """Selvaraju et al. 2017, for one detection's logit, on each of the maps that it depends on."""
        if not self._scores.requires_grad:  # MMDetection's dense heads detach their outputs
            return []
        levels = [maps.values for maps in self.maps]
        logit = self._scores[index].double().logit(eps=1e-12)
        gradients = torch.autograd.grad(logit, levels, retain_graph=True, allow_unused=True)
        return [
            (
                maps,
                (gradient.mean((2, 3), keepdim=True) * maps.values).sum(1)[0].relu().detach().cpu().numpy(),
            )
            for maps, gradient in zip(self.maps, gradients, strict=True)
            if gradient is not None and gradient.any()
        ]

    def taps(self, layer: Deformation, point: np.ndarray) -> Taps:
        """For the output whose cell holds ``point``."""
        cell = ((point * self._scale + self._padding) // self.strides(layer.masks)).astype(int)
        x, y = cell.clip(0, np.array(layer.masks.shape[:0:-1]) - 1)
        regular = (
            np.argwhere(np.ones(layer.kernel_size))[:, ::-1] - np.array(layer.kernel_size[::-1]) // 2 + (x, y)
        )
        moved = regular + layer.offsets[:, :, y, x].numpy()[:, ::-1]
        return Taps(
            self.to_image(moved, layer.masks),
            self.to_image(regular, layer.masks),
            layer.masks[:, y, x].numpy(),
        )
