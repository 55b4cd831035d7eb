"""Plain convolution on CPUs, on channels-last maps or slices of them.

It gains on torch's by Winograd's algorithm, by a weight gradient at the forward pass's rate, and by not
copying slices.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from mmfish.compat.precision import full_precision, has_native_bfloat16
from mmfish.ops.cpu import conv_loops, norm_loops, winograd_loops
from mmfish.ops.cpu.maps import DTYPES, Array, as_array, as_maps, by_pixel, new_maps
from mmfish.ops.cpu.norm import moments_of
from mmfish.ops.cpu.product import panel_width, panels
from mmfish.ops.cpu.simd import LANES
from mmfish.ops.cpu.threads import worker_count

_TAPS_TO_POINTS = torch.tensor(np.kron(winograd_loops.G, winograd_loops.G), dtype=torch.float32)
_NO_MOMENTS = np.empty((0, 2, LANES), np.float32)


def _pad_to(tensor: Tensor, dim: int, multiple: int) -> Tensor:
    if not (missing := -tensor.shape[dim] % multiple):
        return tensor
    return F.pad(tensor, (0, 0) * (tensor.ndim - 1 - dim) + (0, missing))


def _suits_winograd(weight: Tensor, stride: int) -> bool:
    return weight.shape[2] == 3 and stride == 1 and weight.shape[1] % LANES == 0


class Filters:
    """``weight [O, C, k, k]`` in the layout of the loops that are fastest for it. O is a multiple of 16."""

    def __init__(self, weight: Tensor, stride: int, dtype: torch.dtype) -> None:
        self.count, self.size, self.stride = len(weight), weight.shape[2], stride
        self.is_winograd = _suits_winograd(weight, stride)
        if self.is_winograd:
            taps = panels(weight.float().permute(2, 3, 0, 1))
            with full_precision(weight):
                packed = (_TAPS_TO_POINTS @ taps.view(9, -1)).view(-1, *taps.shape[2:])
        else:
            # Each row of the kernel fills whole 32-bit words.
            runs = weight.permute(0, 2, 3, 1).to(dtype).flatten(2)
            packed = panels(_pad_to(runs, 2, 4 // runs.element_size()).flatten(1))
        self._packed = as_array(packed)

    def output_shape(self, x: Tensor) -> tuple[int, int, int, int]:
        return len(x), self.count, (x.shape[2] - 1) // self.stride + 1, (x.shape[3] - 1) // self.stride + 1

    def apply(self, x: Tensor, ending: norm_loops.Ending, moments: Array = _NO_MOMENTS) -> None:
        if self.is_winograd:
            winograd_loops.forward(as_maps(x), self._packed, ending, moments)
        else:
            conv_loops.forward(as_maps(x), self._packed, self.size, self.stride, ending, moments)


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, with_moments: bool
) -> tuple[Tensor, Tensor]:
    filters = Filters(weight, stride, x.dtype)
    y, factors = new_maps(filters.output_shape(x), x.dtype), np.ones((1, 2, len(weight)), np.float32)
    factors[0, 1] = 0 if bias is None else as_array(bias.float())
    moments = torch.empty(len(x) * y.shape[2] * with_moments, 2, len(weight), dtype=torch.float32)
    filters.apply(x, norm_loops.ending(factors, False, None, y), moments.numpy())
    return y, moments


def _weight_gradient(x: Tensor, grad: Tensor, weight: Tensor, stride: int) -> Tensor:
    (count, channels, size, _), maps = weight.shape, (as_maps(x), as_maps(grad))
    if _suits_winograd(weight, stride):
        sums = torch.zeros(worker_count(), winograd_loops.POINTS, channels, count, dtype=torch.float32)
        winograd_loops.weight_gradient(*maps, panel_width(count), sums.numpy())
        with full_precision(x):
            taps = _TAPS_TO_POINTS.t().repeat(1, len(sums)) @ sums.view(-1, channels * count)
    else:
        sums = torch.zeros(worker_count(), size, size * channels, count, dtype=torch.float32)
        word = np.empty(0, np.int32 if x.dtype == torch.bfloat16 else np.float32)
        conv_loops.weight_gradient(*maps, stride, panel_width(count), word, sums.numpy())
        taps = sums.sum(0)
    return taps.view(size, size, channels, count).permute(3, 2, 0, 1)


def _input_gradient(x: Tensor, grad: Tensor, weight: Tensor, stride: int) -> Tensor:
    if stride == 1 and x.shape[1] % LANES == 0:
        return _convolve(grad, weight.flip(2, 3).transpose(0, 1), None, 1, False)[0]
    geometry = ([stride] * 2, [weight.shape[2] // 2] * 2, [1, 1], False, [0, 0], 1)
    wanted = [True, False, False]
    # Where torch emulates bfloat16, some versions also keep the running sums in it.
    dtype = x.dtype if has_native_bfloat16(x.device) else torch.float32
    operands = (tensor.to(dtype) for tensor in (grad, x, weight))
    return torch.ops.aten.convolution_backward(*operands, None, *geometry, wanted)[0].to(x.dtype)


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, with_moments: bool
    ) -> tuple[Tensor, Tensor]:
        count, weight = len(weight), _pad_to(weight, 0, LANES)
        y, moments = _convolve(
            x, weight, bias if bias is None else _pad_to(bias, 0, LANES), stride, with_moments
        )
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        ctx.mark_non_differentiable(moments)
        ctx.set_materialize_grads(False)
        # Autograd forbids in-place changes to a view that a custom function returns.
        return y[:, :count].detach(), moments

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor | None, ...]:
        (x, weight), count = ctx.saved_tensors, grad.shape[1]
        grad = by_pixel(_pad_to(grad.permute(0, 2, 3, 1), 3, LANES).permute(0, 3, 1, 2))
        return (
            _input_gradient(x, grad, weight, ctx.stride) if ctx.needs_input_grad[0] else None,
            _weight_gradient(x, grad, weight, ctx.stride)[:count] if ctx.needs_input_grad[1] else None,
            moments_of(grad)[:, 0, :count].sum(0) if ctx.needs_input_grad[2] else None,
            None,
            None,
        )


def fits(x: Tensor, stride: int) -> bool:
    """Whether the loops can copy the rows of ``x`` in whole vectors, and step along them in whole words."""
    if x.ndim != 4 or x.device.type != "cpu" or x.dtype not in DTYPES or x.numel() == 0:
        return False
    return x.shape[1] % LANES == 0 or (x.shape[3] * x.shape[1] % LANES == 0 and stride * x.shape[1] % 2 == 0)


def _checked(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    size = weight.shape[2] | 1
    if weight.shape[1:] != (x.shape[1], size, size) or not fits(x, stride):
        raise ValueError(f"a weight of shape {tuple(weight.shape)} does not fit the input {tuple(x.shape)}")
    return x.contiguous(memory_format=torch.channels_last) if x.shape[1] % LANES else by_pixel(x)


def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, with_moments: bool = False
) -> tuple[Tensor, Tensor]:
    """In the type of ``x``, with a padding of half the kernel.

    Args:
        x: ``[N, C, H, W]``, which ``fits``.
        weight: ``[O, C, k, k]``, with an odd k.
        bias: ``[O]``.
        stride: Along both axes.
        with_moments: Whether a norm follows that needs the output's statistics. They would miss a bias.

    Returns:
        The output, and what ``moments_of`` would return for it, or else an empty tensor.
    """
    return _Conv.apply(_checked(x, weight, stride), weight, bias, stride, with_moments and bias is None)


class FrozenBlock:
    """A convolution, a BatchNorm in eval mode and SiLU as one pass without gradients, in one type."""

    def __init__(self, layer: nn.Conv2d, norm: Any, dtype: torch.dtype) -> None:
        self._weight, self._filters = layer.weight, Filters(layer.weight, layer.stride[0], dtype)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias + ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale
        self._factors = as_array(torch.stack([scale, shift])[None].float())

    def __call__(self, x: Tensor, residual: Tensor | None, into: Tensor | None) -> Tensor:
        """``into`` is written only if it has the output's shape and type."""
        x = _checked(x, self._weight, self._filters.stride)
        shape = self._filters.output_shape(x)
        y = (
            into
            if into is not None and (into.shape, into.dtype) == (shape, x.dtype)
            else new_maps(shape, x.dtype)
        )
        residual = None if residual is None else by_pixel(residual.to(x.dtype).expand(shape))
        self._filters.apply(x, norm_loops.ending(self._factors, True, residual, y))
        return y
