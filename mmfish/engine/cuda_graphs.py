"""Training steps as CUDA graphs. These networks are so small that a GPU mostly waits for Python's launches.

``torch.cuda.make_graphed_callables`` would hand each gradient to autograd apart, and let its warm-up move the
norms' statistics.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmyolo.models import YOLODetector
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmfish.compat.stack import has_compiled_mmcv
from mmfish.models.head import Outputs, P2Head

# A graph repeats kernels and no Python, so it suits only layers that are known to do the same at each step.
_STEADY_LAYERS = (
    *("torch.nn.", "mmcv.cnn.bricks.conv_module", "mmengine.model.", "mmfish.models."),
    *("mmyolo.models.layers.yolo_bricks", "mmyolo.models.dense_heads.yolov8_head"),
)
_WARM_UP_STEPS = 2


def _differentiable(outputs: Outputs) -> list[Tensor]:
    return [outputs.logits, *outputs.box_features]


def _holding(outputs: Outputs, tensors: Sequence[Tensor]) -> Outputs:
    """``outputs``, with others in the place of its differentiable tensors."""
    return outputs._replace(logits=tensors[0], box_features=list(tensors[1:]))


class _Recording:
    """The network's forward and backward pass, for one shape of input."""

    def __init__(self, model: YOLODetector, images: Tensor) -> None:
        self.model, self.images = model, images.clone()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        self.stream = torch.cuda.Stream()

    def _run(self) -> Outputs:
        # Autocast's cache would keep casts of the weights from outside the graph.
        dtype, is_mixed = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        torch.clear_autocast_cache()
        with torch.autocast("cuda", dtype, is_mixed, cache_enabled=False):
            return self.model.bbox_head.outputs(self.model.extract_feat(self.images))

    def _gradients(self, outputs: Outputs, slopes: list[Tensor]) -> tuple[Tensor | None, ...]:
        with torch.autocast("cuda", enabled=False):
            return torch.autograd.grad(_differentiable(outputs), self.parameters, slopes, allow_unused=True)

    def warm_up(self) -> bool:
        """Compiles kernels. Returns whether there is room for the graphs beside a step without them."""
        buffers = {buffer: buffer.clone() for buffer in self.model.buffers()}
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            for _ in range(_WARM_UP_STEPS):
                outputs = self._run()
                self._gradients(outputs, list(map(torch.zeros_like, _differentiable(outputs))))
                del outputs
        torch.cuda.synchronize()
        for buffer, saved in buffers.items():
            buffer.copy_(saved)
        needed = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0] > 2.5 * needed

    def record(self) -> None:
        # The loader's thread pins memory meanwhile, which the default mode forbids.
        capture = partial(torch.cuda.graph, stream=self.stream, capture_error_mode="thread_local")
        sums = list(map(torch.zeros_like, self.parameters))
        with capture(self.forward):
            outputs = self._run()
        self.slopes = list(map(torch.zeros_like, _differentiable(outputs)))
        with capture(self.backward, self.forward.pool()):
            rows = zip(self.parameters, sums, self._gradients(outputs, self.slopes), strict=True)
            used = [row for row in rows if row[2] is not None]
            self.parameters, self.sums, gradients = map(list, zip(*used, strict=True))
            torch._foreach_add_(self.sums, list(map(_laid_out_like, gradients, self.sums)))
        self.outputs = _holding(outputs, [tensor.detach() for tensor in _differentiable(outputs)])

    def adopt_gradients(self) -> None:
        """The graph adds to tensors of its own, so they must be the parameters' gradients."""
        cleared = []
        for parameter, total in zip(self.parameters, self.sums, strict=True):
            if parameter.grad is None:
                cleared.append(total)
                parameter.grad = total
            elif parameter.grad is not total:
                parameter.grad = total.copy_(parameter.grad)
        if cleared:
            torch._foreach_zero_(cleared)


def _laid_out_like(tensor: Tensor, model: Tensor) -> Tensor:
    """One odd layout would cost ``foreach`` its single kernel."""
    return tensor if tensor.stride() == model.stride() else torch.empty_like(model).copy_(tensor)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, recording: _Recording) -> tuple[Tensor, ...]:
        ctx.recording = recording
        recording.images.copy_(images)
        recording.forward.replay()
        return tuple(tensor.detach() for tensor in _differentiable(recording.outputs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *slopes: Tensor) -> tuple[None, None]:
        for place, slope in zip(ctx.recording.slopes, slopes, strict=True):
            place.copy_(slope)
        ctx.recording.adopt_gradients()
        ctx.recording.backward.replay()
        return None, None


def _is_steady(model: YOLODetector) -> bool:
    layers = [*model.backbone.modules(), *model.neck.modules(), *model.bbox_head.head_module.modules()]
    return all(
        type(layer).__module__.startswith(_STEADY_LAYERS)
        and not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)
        and getattr(layer, "momentum", 0) is not None  # such a norm reads its count back from the GPU
        for layer in layers
    )


class GraphedLoss:
    """Stands in for the detector's ``loss``. A batch of another shape than the first runs without graphs."""

    def __init__(self, model: YOLODetector) -> None:
        self.model = model
        self.recording: _Recording | None = None
        self._state: tuple | None = None

    def _state_now(self, images: Tensor) -> tuple:
        """What the graphs depend on. A hook may freeze layers as the training goes."""
        modes = [layer.training for layer in self._layers], [each.requires_grad for each in self._parameters]
        return images.shape, torch.is_grad_enabled(), torch.is_autocast_enabled("cuda"), modes

    def __call__(self, images: Tensor, samples: Any) -> dict[str, Tensor]:
        if self._state is None:
            self._layers, self._parameters = list(self.model.modules()), list(self.model.parameters())
            self._state = self._state_now(images)
            if _is_steady(self.model) and (recording := _Recording(self.model, images)).warm_up():
                recording.record()
                self.recording = recording
        if self.recording is None or self._state != self._state_now(images):
            return YOLODetector.loss(self.model, images, samples)
        replayed = _Replay.apply(images.detach().requires_grad_(), self.recording)
        return self.model.bbox_head.loss_of_outputs(_holding(self.recording.outputs, replayed), samples)


def train_with_graphs(model: Any) -> None:
    """For models built on YOLOv8, in one process. Each loss needs its backward pass before the next."""
    is_yolov8 = type(model) is YOLODetector and type(model.bbox_head) is P2Head and model.with_neck
    if is_yolov8 and not has_compiled_mmcv():
        model.loss = GraphedLoss(model)
