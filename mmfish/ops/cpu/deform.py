"""Deformable convolution on CPUs: tensors to and from the layout of ``deform_loops``, and autograd."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmfish.errors import InputError
from mmfish.ops import pytorch_kernel
from mmfish.ops.cpu import deform_loops
from mmfish.ops.cpu.maps import as_array, as_planes, by_plane
from mmfish.ops.cpu.product import panel_width, panels
from mmfish.ops.cpu.simd import LANES
from mmfish.ops.cpu.threads import worker_count
from mmfish.ops.geometry import Geometry


def _bordered(input: Tensor) -> Tensor:
    batch, channels, height, width = input.shape
    images = input.new_empty(batch, height + 2, width + 2, channels + -channels % LANES)
    images[:, :: height + 1] = images[:, :, :: width + 1] = images[..., channels:] = 0
    images[:, 1:-1, 1:-1, :channels] = input.permute(0, 2, 3, 1)
    return images


def _sources(images: Tensor, offset: Tensor, mask: Tensor | None, geometry: Geometry) -> tuple:
    height, width = geometry.output
    steps = (*geometry.kernel, *geometry.stride, *geometry.padding, *geometry.dilation)
    layout = deform_loops.Layout(height * width, width, *map(int, steps))
    return as_array(images), as_planes(offset), as_planes(mask), layout


class _DeformConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
    ) -> Tensor:
        out_channels, channels = weight.shape[:2]
        images, offset, mask = _bordered(input), by_plane(offset), mask if mask is None else by_plane(mask)
        matrix = F.pad(
            weight.permute(0, 2, 3, 1), (0, -channels % LANES, 0, 0, 0, 0, 0, -out_channels % LANES)
        )
        matrix = matrix.flatten(1)
        output = images.new_empty(len(images), *geometry.output, len(matrix))
        deform_loops.forward(
            *_sources(images, offset, mask, geometry), as_array(panels(matrix)), output.flatten(1, 2).numpy()
        )
        ctx.save_for_backward(images, offset, mask, matrix)
        ctx.geometry, ctx.channels = geometry, channels
        # Autograd forbids in-place changes to a view that a custom function returns.
        return output[..., :out_channels].permute(0, 3, 1, 2).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor | None, Tensor, None]:
        images, offset, mask, matrix = ctx.saved_tensors
        geometry, out_channels, workers = ctx.geometry, grad_output.shape[1], worker_count()
        grad_output = grad_output.permute(0, 2, 3, 1)
        if out_channels < len(matrix):
            grad_output = F.pad(grad_output, (0, len(matrix) - out_channels))
        grad_offset, grad_mask = torch.empty_like(offset), mask if mask is None else torch.empty_like(mask)
        # With fewer images than threads, each thread takes part of an image and its own gradient map.
        parts = max(workers // max(len(images), 1), 1)
        grad_images, grad_matrix = (
            images.new_empty(parts, *images.shape),
            matrix.new_zeros(workers, *matrix.t().shape),
        )
        deform_loops.backward(
            *_sources(images, offset, mask, geometry),
            as_array(panels(matrix.t())),
            panel_width(len(matrix)),
            as_array(grad_output.contiguous()),
            (grad_images.numpy(), as_planes(grad_offset), as_planes(grad_mask), grad_matrix.numpy()),
        )
        grad_input = (grad_images.sum(0) if parts > 1 else grad_images[0])[:, 1:-1, 1:-1, : ctx.channels]
        grad_weight = grad_matrix.sum(0).unflatten(0, (*geometry.kernel, -1))[
            :, :, : ctx.channels, :out_channels
        ]
        return grad_input.permute(0, 3, 1, 2), grad_offset, grad_mask, grad_weight.permute(3, 2, 0, 1), None


def convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: Geometry
) -> Tensor:
    if input.device.type != "cpu":
        raise InputError(f"the deformable kernel 'numba' runs on CPUs, and the input is on {input.device}")
    grouped = geometry.groups > 1 or geometry.offset_groups > 1
    if grouped or input.dtype != torch.float32 or torch.jit.is_tracing():
        return pytorch_kernel.convolve(input, offset, mask, weight, geometry)
    return _DeformConv.apply(input, offset, mask, weight, geometry)
