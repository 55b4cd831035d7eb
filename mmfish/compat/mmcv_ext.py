"""``mmcv._ext`` for the portable stack: NMS, RoIAlign, focal loss and deformable convolution.

The signatures are those that mmcv 2.0.1's Python wrappers call. They expect results to be written into
tensors that they pass. Every other operator raises an error that names the cure.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
import torchvision.ops
from torch import Tensor

from mmfish.errors import InputError
from mmfish.ops import deform_conv2d


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)
    return partial(_refuse, name)


def _refuse(name: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise InputError(
        f"mmcv's operator '{name}' needs a compiled mmcv, and this environment has mmcv-lite. "
        "Use an environment with mmcv 2.0.1, such as conda-forge's (see docs/install.md)."
    )


def _write_gradients(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], grad_output: Tensor, into: Sequence[Tensor]
) -> None:
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        gradients = torch.autograd.grad(function(*leaves), leaves, grad_output)
    for target, gradient in zip(into, gradients, strict=True):
        target.copy_(gradient)


def get_compiler_version() -> str:
    return "n/a"


def get_compiling_cuda_version() -> str:
    return "n/a"


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float()
    return torchvision.ops.nms(
        boxes + boxes.new_tensor([0, 0, offset, offset]), scores.float(), iou_threshold
    )


def _roi_align(
    input: Tensor, rois: Tensor, aligned_height: int, aligned_width: int, pool_mode: int, **options: Any
) -> Tensor:
    if pool_mode != 1:
        _refuse("roi_align with pool_mode='max'")
    return torchvision.ops.roi_align(input.float(), rois.float(), (aligned_height, aligned_width), **options)


def roi_align_forward(input: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **options: Any) -> None:
    output.copy_(_roi_align(input, rois, **options))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, **options: Any
) -> None:
    # RoIAlign is linear, so any input of the right shape gives the same gradient.
    _write_gradients(partial(_roi_align, rois=rois, **options), [grad_input], grad_output, [grad_input])


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    one_hot = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), one_hot.float(), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(input, target, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    loss = partial(_focal_loss, labels=target, weight=weight, gamma=gamma, alpha=alpha)
    _write_gradients(loss, [input], torch.ones_like(input, dtype=torch.float32), [grad_input])


def _modulated(options: dict[str, Any]) -> Callable[..., Tensor]:
    stride, padding, dilation = (
        (options[f"{name}_h"], options[f"{name}_w"]) for name in ("stride", "pad", "dilation")
    )
    return lambda input, offset, mask, weight, bias=None: deform_conv2d(
        input, offset, weight, bias, stride, padding, dilation, mask
    )


def modulated_deform_conv_forward(*tensors: Tensor, **options: Any) -> None:
    input, weight, bias, _, offset, mask, output, _ = tensors
    output.copy_(_modulated(options)(input, offset, mask, weight, bias if options["with_bias"] else None))


def modulated_deform_conv_backward(*tensors: Tensor, **options: Any) -> None:
    input, weight, bias, _, offset, mask, _, *gradients, grad_output = tensors
    grad_input, grad_weight, grad_bias, grad_offset, grad_mask = gradients
    used = 5 if options["with_bias"] else 4
    inputs = [input, offset, mask, weight, bias][:used]
    into = [grad_input, grad_offset, grad_mask, grad_weight, grad_bias][:used]
    _write_gradients(_modulated(options), inputs, grad_output, into)


def _unmodulated(options: dict[str, Any]) -> Callable[..., Tensor]:
    stride, padding, dilation = (
        (options[f"{name}H"], options[f"{name}W"]) for name in ("d", "pad", "dilation")
    )
    return partial(deform_conv2d, stride=stride, padding=padding, dilation=dilation)


def deform_conv_forward(*tensors: Tensor, **options: Any) -> None:
    input, weight, offset, output, _, _ = tensors
    output.copy_(_unmodulated(options)(input, offset, weight))


def deform_conv_backward_input(*tensors: Tensor, **options: Any) -> None:
    input, offset, grad_output, grad_input, grad_offset, weight, _ = tensors
    convolve = partial(_unmodulated(options), weight=weight)
    _write_gradients(convolve, [input, offset], grad_output, [grad_input, grad_offset])


def deform_conv_backward_parameters(*tensors: Tensor, **options: Any) -> None:
    input, offset, grad_output, grad_weight, _, _ = tensors
    _write_gradients(partial(_unmodulated(options), input, offset), [grad_weight], grad_output, [grad_weight])
