"""Deformable convolution on CPUs: tensors to and from the layout of ``numba_loops``, and autograd."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmfish.errors import InputError
from mmfish.ops import numba_loops, pytorch_kernel
from mmfish.ops.geometry import Geometry
from mmfish.ops.simd import LANES

# Numba's fallback thread pool aborts the process when two threads enter it at once.
_POOL = threading.Lock()


@contextmanager
def _torch_threads() -> Iterator[int]:
    """Run Numba on as many threads as torch uses, and yield that number."""
    threads = torch.get_num_threads()
    workers = min(threads, numba.config.NUMBA_NUM_THREADS)
    with _POOL:
        numba.set_num_threads(workers)
        # Starting Numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        yield workers


def _pad_channels(tensor: Tensor) -> Tensor:
    missing = -tensor.shape[-1] % LANES
    return (F.pad(tensor, (0, missing)) if missing else tensor).contiguous()


def _by_pixel(maps: Tensor) -> Tensor:
    """``[N, C, H, W]`` as ``[N, H * W, C]``."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def _as_maps(pixels: Tensor, geometry: Geometry) -> Tensor:
    return pixels.unflatten(1, geometry.output).permute(0, 3, 1, 2)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


def _layout(geometry: Geometry) -> tuple[int, numba_loops.Layout]:
    return geometry.output[1], (*geometry.kernel, *geometry.stride, *geometry.padding, *geometry.dilation)


class _DeformConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, offset: Tensor, mask: Tensor, weight: Tensor, geometry: Geometry
    ) -> Tensor:
        out_channels, channels = weight.shape[:2]
        spare, out_spare = -channels % LANES, -out_channels % LANES
        images = F.pad(input.permute(0, 2, 3, 1), (0, spare, 1, 1, 1, 1)).contiguous()
        offset, mask = _by_pixel(offset).contiguous(), _by_pixel(mask).contiguous()
        matrix = F.pad(weight.permute(2, 3, 1, 0), (0, out_spare, 0, spare)).flatten(0, 2).contiguous()
        output = images.new_empty(*mask.shape[:2], matrix.shape[1])
        with _torch_threads() as workers:
            numba_loops.forward(
                *_arrays(images, offset, mask, matrix), *_layout(geometry), output.numpy(), workers
            )
        ctx.save_for_backward(images, offset, mask, matrix)
        ctx.geometry, ctx.channels = geometry, channels
        # Autograd forbids in-place changes to a view that a custom function returns.
        return _as_maps(output[..., :out_channels], geometry).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        images, offset, mask, matrix = ctx.saved_tensors
        geometry, depth = ctx.geometry, len(matrix)
        grad_offset, grad_mask = torch.empty_like(offset), torch.empty_like(mask)
        with _torch_threads() as workers:
            # With fewer images than threads, each thread takes part of an image and its own gradient map.
            parts = max(workers // max(len(images), 1), 1)
            grad_images = images.new_empty(parts, *images.shape)
            grad_matrix = matrix.new_zeros(workers, depth + -depth % numba_loops.ROWS, matrix.shape[1])
            numba_loops.backward(
                *_arrays(images, offset, mask, matrix.t().contiguous()),
                *_layout(geometry),
                *_arrays(
                    _pad_channels(_by_pixel(grad_output)), grad_images, grad_offset, grad_mask, grad_matrix
                ),
            )
        grad_input = (grad_images.sum(0) if parts > 1 else grad_images[0])[:, 1:-1, 1:-1, : ctx.channels]
        grad_weight = grad_matrix.sum(0)[:depth].unflatten(0, (*geometry.kernel, -1))
        return (
            grad_input.permute(0, 3, 1, 2),
            _as_maps(grad_offset, geometry),
            _as_maps(grad_mask, geometry),
            grad_weight[:, :, : ctx.channels, : grad_output.shape[1]].permute(3, 2, 0, 1),
            None,
        )


def convolve(input: Tensor, offset: Tensor, mask: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    if input.device.type != "cpu":
        raise InputError(f"the deformable kernel 'numba' runs on CPUs, and the input is on {input.device}")
    grouped = geometry.groups > 1 or geometry.offset_groups > 1
    if grouped or input.dtype != torch.float32 or torch.jit.is_tracing():
        return pytorch_kernel.convolve(input, offset, mask, weight, geometry)
    return _DeformConv.apply(input, offset, mask, weight, geometry)
