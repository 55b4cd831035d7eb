"""Deformable convolution in Triton: tensors in the layout of ``deform_programs``, and autograd."""

import os
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmfish.errors import InputError
from mmfish.ops import pytorch_kernel
from mmfish.ops.geometry import Geometry
from mmfish.ops.gpu import deform_programs

_PIXELS = 64
_WEIGHT_GRADIENT_STEPS = 8


# Triton's own two helpers pass through its compiler's wrappers, and small layers are bound by Python's time.
def _blocks(length: int, block: int) -> int:
    return -(-length // block)


def _block_size(length: int, most: int) -> int:
    return min(max(1 << (length - 1).bit_length(), 16), most)


def _channels_last(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous()


def _constants(image: Tensor, weight: Tensor) -> dict[str, Any]:
    taps, channels, outputs = weight.shape
    # TF32 holds every float16 and bfloat16 value. In float32 it follows torch's choice for convolutions.
    is_rounded = image.dtype != torch.float32 or torch.backends.cudnn.allow_tf32
    return {
        "C": channels,
        "O": outputs,
        "TAPS": taps,
        "PIXELS": _PIXELS,
        "CHANNELS": _block_size(channels, 32),
        "OUTPUTS": _block_size(outputs, 128),
        "PRECISION": "tf32" if is_rounded else "ieee",
    }


def _shape(image: Tensor, geometry: Geometry) -> tuple:
    pixels = len(image) * geometry.output[0] * geometry.output[1]
    steps = (*geometry.stride, *geometry.padding, *geometry.dilation)
    return (pixels, *image.shape[1:3], *geometry.output, (geometry.kernel[1], *steps))


class _DeformConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, offset: Tensor, mask: Tensor, weight: Tensor, geometry: Geometry
    ) -> Tensor:
        image, offset, mask = map(_channels_last, (input, offset, mask))
        weight = weight.permute(2, 3, 1, 0).flatten(0, 1).contiguous()
        sizes, shape = _constants(image, weight), _shape(image, geometry)
        output = image.new_empty(len(image), *geometry.output, sizes["O"])
        grid = (_blocks(shape[0], _PIXELS), _blocks(sizes["O"], sizes["OUTPUTS"]))
        deform_programs.forward[grid](image, offset, mask, weight, output, *shape, **sizes)
        ctx.save_for_backward(image, offset, mask, weight)
        ctx.geometry = geometry
        # Autograd forbids in-place changes to a view that a custom function returns.
        return output.permute(0, 3, 1, 2).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        *maps, weight = ctx.saved_tensors
        sizes, shape = _constants(maps[0], weight), _shape(maps[0], ctx.geometry)
        grad_output, blocks = _channels_last(grad_output), _blocks(shape[0], _PIXELS)
        grads = [torch.zeros_like(tensor, dtype=torch.float32) for tensor in maps]
        deform_programs.sample_gradients[blocks, sizes["TAPS"]](
            *maps, weight, grad_output, *grads, *shape, **sizes
        )

        parts = weight.new_empty(_blocks(blocks, _WEIGHT_GRADIENT_STEPS), *weight.shape, dtype=torch.float32)
        grid = (
            len(parts),
            sizes["TAPS"] * _blocks(sizes["C"], sizes["CHANNELS"]),
            _blocks(sizes["O"], sizes["OUTPUTS"]),
        )
        deform_programs.weight_gradient[grid](
            *maps, grad_output, parts, *shape, _WEIGHT_GRADIENT_STEPS, **sizes
        )
        grad_weight = parts.sum(0).unflatten(0, ctx.geometry.kernel).permute(3, 2, 0, 1)
        return (*(grad.permute(0, 3, 1, 2) for grad in grads), grad_weight, None)


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    """Unlike the other kernels, it reads half precision as it is."""
    if not input.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"the deformable kernel 'triton' runs on CUDA, and the input is on {input.device}")
    grouped = geometry.groups > 1 or geometry.offset_groups > 1
    is_vast = len(input) * max(input.shape[2:].numel(), offset.shape[2:].numel()) >= 2**30  # for int32
    if grouped or is_vast or input.dtype == torch.float64 or torch.jit.is_tracing():
        dtype = torch.promote_types(input.dtype, torch.float32)
        return pytorch_kernel.convolve(input.to(dtype), offset.to(dtype), mask, weight.to(dtype), geometry)
    mask = torch.ones_like(offset[:, ::2]) if mask is None else mask
    with torch.cuda.device(input.device) if input.is_cuda else nullcontext():
        return _DeformConv.apply(input, offset, mask, weight, geometry)
