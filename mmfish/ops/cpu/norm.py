"""BatchNorm or GroupNorm, SiLU and a residual sum in one pass on CPUs. Backward needs only its input."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from mmfish.ops.cpu import norm_loops
from mmfish.ops.cpu.maps import DTYPES, Array, as_array, as_maps, by_pixel, new_maps
from mmfish.ops.cpu.simd import LANES

Norm = nn.BatchNorm2d | nn.GroupNorm


class _Job(NamedTuple):
    """What autograd need not see."""

    norm: Norm
    moments: Tensor | None
    into: Tensor
    parts: int


def moments_of(x: Tensor) -> Tensor:
    """``[N * H, 2, C]``: the sums of each row's values and of their squares."""
    moments = torch.empty(len(x) * x.shape[2], 2, x.shape[1], dtype=torch.float32)
    norm_loops.moments(as_maps(x), moments.numpy())
    return moments


def _by_image(row_sums: Array, x: Tensor) -> Array:
    return row_sums.reshape(len(x), -1, 2, x.shape[1]).sum(1, np.float64)


def _means(sums: Array, norm: Norm, x: Tensor) -> Array:
    """From ``[N, 2, C]`` sums over space, the means over all that is normalised together, in that shape."""
    if isinstance(norm, nn.GroupNorm):
        means = sums.reshape(len(x), 2, norm.num_groups, -1).mean(3).repeat(x.shape[1] // norm.num_groups, 2)
    else:
        means = sums.mean(0, keepdims=True)
    return means / (x.shape[2] * x.shape[3])


def _statistics(x: Tensor, norm: Any, moments: Tensor | None) -> tuple[Array, Array]:
    is_batch_norm = isinstance(norm, nn.BatchNorm2d)
    if is_batch_norm and not norm.training:
        return norm.running_mean.numpy(), norm.running_var.numpy()
    moments = moments if moments is not None and len(moments) else moments_of(x)
    mean, squares = _means(_by_image(moments.numpy(), x), norm, x).transpose(1, 0, 2)
    variance = np.maximum(squares - mean**2, 0)
    if is_batch_norm:
        count = x.numel() // x.shape[1]
        for kept, new in ((norm.running_mean, mean), (norm.running_var, variance * count / (count - 1))):
            kept.lerp_(torch.from_numpy(new[0].astype(np.float32)), norm.momentum)
        norm.num_batches_tracked += 1
    return mean, variance


def _factors(x: Tensor, *rows: Array) -> Array:
    factors = np.empty((len(x), len(rows), x.shape[1]), np.float32)
    for index, row in enumerate(rows):
        factors[:, index] = row
    return factors


class _NormSiLU(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # a diverging run is reported by its loss
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, job: _Job
    ) -> tuple[Tensor, ...]:
        mean, variance = _statistics(x, job.norm, job.moments)
        inverse = (variance + job.norm.eps) ** -0.5
        scale = as_array(weight) * inverse
        factors = _factors(x, scale, as_array(bias) - mean * scale)
        norm_loops.activate(as_maps(x), norm_loops.ending(factors, True, residual, job.into))
        ctx.save_for_backward(x, weight)
        ctx.norm, ctx.factors, ctx.mean, ctx.inverse = job.norm, factors, mean, inverse
        # Autograd forbids in-place changes to a view that a custom function returns.
        return tuple(part.detach() for part in job.into.chunk(job.parts, 1))

    @staticmethod
    @once_differentiable
    @np.errstate(all="ignore")
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), mean, inverse = ctx.saved_tensors, ctx.mean, ctx.inverse
        grad_x = new_maps(x.shape, x.dtype)
        maps, inner = as_maps(x), as_maps(grad_x)
        sums = np.zeros((len(x) * x.shape[2], 2, x.shape[1]), np.float32)
        for grad, first in zip(grads, accumulate((grad.shape[1] for grad in grads), initial=0), strict=False):
            norm_loops.activation_gradient(maps, ctx.factors, first, as_maps(by_pixel(grad)), inner, sums)

        sums = _by_image(sums, x)
        sums[:, 1] = (sums[:, 1] - mean * sums[:, 0]) * inverse  # now against the normalised input
        level, tilt = _means(sums * as_array(weight), ctx.norm, x).transpose(1, 0, 2) * inverse
        slope = -tilt * inverse
        norm_loops.norm_gradient(maps, _factors(x, ctx.factors[:, 0], slope, -level - slope * mean), inner)
        grad_bias, grad_weight = torch.from_numpy(sums.sum(0).astype(np.float32))
        grad_residual = (
            (torch.cat(grads, 1) if len(grads) > 1 else grads[0]) if ctx.needs_input_grad[3] else None
        )
        return grad_x, grad_weight, grad_bias, grad_residual, None


def fits(
    x: Tensor, norm: Any, residual: Tensor | None = None, into: Tensor | None = None, parts: int = 1
) -> bool:
    """Whether ``norm_silu`` takes these arguments. Its loops check no bounds."""
    if x.ndim != 4 or x.device.type != "cpu" or x.numel() == 0:
        return False
    if any(
        other is not None and (other.shape, other.dtype) != (x.shape, x.dtype) for other in (residual, into)
    ):
        return False
    if (
        type(norm) not in (nn.BatchNorm2d, nn.GroupNorm)
        or not norm.affine
        or norm.weight.dtype != torch.float32
    ):
        return False
    if type(norm) is nn.BatchNorm2d:
        is_frozen = not norm.training and torch.is_grad_enabled()
        is_single = norm.training and x.numel() == x.shape[1]
        if is_frozen or is_single or norm.momentum is None or not norm.track_running_stats:
            return False
    return x.dtype in DTYPES and x.shape[1] == len(norm.weight) and x.shape[1] % (parts * LANES) == 0


def norm_silu(
    x: Tensor,
    norm: Norm,
    residual: Tensor | None = None,
    moments: Tensor | None = None,
    into: Tensor | None = None,
    parts: int = 1,
) -> tuple[Tensor, ...]:
    """``(silu(norm(x)) + residual).chunk(parts, 1)``.

    Args:
        x: ``[N, C, H, W]`` on the CPU, which ``fits`` the other arguments.
        norm: A BatchNorm's running statistics are updated as usual.
        residual: Of the shape and type of ``x``.
        moments: The sums that ``conv2d`` returned with ``x``, which save a pass.
        into: Where to write, such as a slice of wider channels-last maps.
        parts: Taking the chunks here spares the backward pass a concatenation.
    """
    into = new_maps(x.shape, x.dtype) if into is None else into
    residual = None if residual is None else by_pixel(residual)
    return _NormSiLU.apply(by_pixel(x), norm.weight, norm.bias, residual, _Job(norm, moments, into, parts))
