"""The loops of a norm that ends in SiLU. ``factors [N, k, C]`` are what it comes to for each channel."""

from typing import NamedTuple

from torch import Tensor

from mmfish.compiling import helper
from mmfish.ops.cpu.maps import Array, Maps, as_maps
from mmfish.ops.cpu.simd import LANES, load, sigmoid, splat, store
from mmfish.ops.cpu.threads import portion, threaded


class Ending(NamedTuple):
    """``y = silu(x * factors[:, 0] + factors[:, 1]) + residual``."""

    factors: Array  # [N or 1, 2, C]
    activates: bool
    residual: Maps  # without channels if there is none
    y: Maps


def ending(factors: Array, activates: bool, residual: Tensor | None, y: Tensor) -> Ending:
    maps = as_maps(y)
    return Ending(
        factors, activates, maps._replace(channels=0) if residual is None else as_maps(residual), maps
    )


@helper
def row_moments(
    data: Array, start: int, width: int, channels: int, pitch: int, result: Array, row: int
) -> None:
    """``result[row]``, of ``[rows, 2, C]``, gets the sums of one row's values and of their squares."""
    for channel in range(0, channels, LANES):
        plain = squares = splat(0.0)
        for pixel in range(width):
            value = load(data, start + pixel * pitch + channel)
            plain += value
            squares += value * value
        store(result, 2 * row * channels + channel, plain)
        store(result, (2 * row + 1) * channels + channel, squares)


@threaded
def moments(worker: int, workers: int, x: Maps, result: Array) -> None:
    for row in portion(x.batch * x.height, worker, workers):
        row_moments(x.data, row * x.width * x.pitch, x.width, x.channels, x.pitch, result, row)


@helper
def write_row(data: Array, start: int, pitch: int, ending: Ending, row: int) -> None:
    factors, activates, residual, y = ending
    scales = row // y.height % len(factors) * 2 * y.channels
    for pixel in range(y.width):
        place = row * y.width + pixel
        for channel in range(0, y.channels, LANES):
            scale, shift = load(factors, scales + channel), load(factors, scales + y.channels + channel)
            value = load(data, start + pixel * pitch + channel) * scale + shift
            if activates:
                value = value * sigmoid(value)
            if residual.channels:
                value += load(residual.data, place * residual.pitch + channel)
            store(y.data, place * y.pitch + channel, value)


@threaded
def activate(worker: int, workers: int, x: Maps, ending: Ending) -> None:
    for row in portion(x.batch * x.height, worker, workers):
        write_row(x.data, row * x.width * x.pitch, x.pitch, ending, row)


@threaded
def activation_gradient(
    worker: int, workers: int, x: Maps, factors: Array, first: int, grad: Maps, inner: Maps, sums: Array
) -> None:
    """The gradient before SiLU goes to ``inner``. ``grad`` covers the channels from ``first`` on.

    ``sums [N * H, 2, C]`` starts at zero, and gets each row's sums of that gradient and of it times ``x``.
    """
    for row in portion(x.batch * x.height, worker, workers):
        scales, totals = row // x.height * 2 * x.channels, row * 2 * x.channels
        for pixel in range(row * x.width, (row + 1) * x.width):
            for channel in range(first, first + grad.channels, LANES):
                scale, shift = load(factors, scales + channel), load(factors, scales + x.channels + channel)
                value = load(x.data, pixel * x.pitch + channel)
                normed = value * scale + shift
                gate = sigmoid(normed)
                result = (
                    load(grad.data, pixel * grad.pitch + channel - first) * gate * (1 + normed * (1 - gate))
                )
                store(inner.data, pixel * inner.pitch + channel, result)
                at = totals + channel
                store(sums, at, load(sums, at) + result)
                store(sums, at + x.channels, load(sums, at + x.channels) + result * value)


@threaded
def norm_gradient(worker: int, workers: int, x: Maps, factors: Array, grad: Maps) -> None:
    """``grad = grad * factors[0] + x * factors[1] + factors[2]``."""
    for row in portion(x.batch * x.height, worker, workers):
        first = row // x.height * 3 * x.channels
        for pixel in range(row * x.width, (row + 1) * x.width):
            for channel in range(0, x.channels, LANES):
                at, factor = pixel * grad.pitch + channel, first + channel
                value = load(grad.data, at) * load(factors, factor) + load(factors, factor + 2 * x.channels)
                value += load(x.data, pixel * x.pitch + channel) * load(factors, factor + x.channels)
                store(grad.data, at, value)
