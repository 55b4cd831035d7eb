"""A 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), in float32.

A tile of 4x4 outputs is ``At @ ((G @ w @ Gt) * (Bt @ x @ B)) @ A``: 36 multiplications in place of 144.
Summed over channels, each of the 36 is a matrix product. The helpers apply one matrix along one axis.
"""

import numpy as np

from mmfish.compiling import helper
from mmfish.ops.cpu.conv_loops import finish_row, pad_band
from mmfish.ops.cpu.maps import Array, Maps, buffer
from mmfish.ops.cpu.norm_loops import Ending
from mmfish.ops.cpu.product import product
from mmfish.ops.cpu.simd import LANES, load, store
from mmfish.ops.cpu.threads import portion, threaded

G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
POINTS = 36
BAND_TILES = 40


@helper
def _apply_bt(source: Array, at: int, step: int, target: Array, to: int, to_step: int) -> None:
    x0, x1, x2 = load(source, at), load(source, at + step), load(source, at + 2 * step)
    x3, x4, x5 = load(source, at + 3 * step), load(source, at + 4 * step), load(source, at + 5 * step)
    even, odd = x4 - 4 * x2, x3 - 4 * x1
    store(target, to, 4 * x0 - x2 + even)
    store(target, to + to_step, even + odd)
    store(target, to + 2 * to_step, even - odd)
    store(target, to + 3 * to_step, x4 - x2 + 2 * (x3 - x1))
    store(target, to + 4 * to_step, x4 - x2 - 2 * (x3 - x1))
    store(target, to + 5 * to_step, x5 - 4 * x3 - odd)


@helper
def _apply_at(source: Array, at: int, step: int, target: Array, to: int, to_step: int) -> None:
    m0, m1, m2 = load(source, at), load(source, at + step), load(source, at + 2 * step)
    m3, m4, m5 = load(source, at + 3 * step), load(source, at + 4 * step), load(source, at + 5 * step)
    store(target, to, m0 + (m1 + m2) + (m3 + m4))
    store(target, to + to_step, m1 - m2 + 2 * (m3 - m4))
    store(target, to + 2 * to_step, m1 + m2 + 4 * (m3 + m4))
    store(target, to + 3 * to_step, m1 - m2 + 8 * (m3 - m4) + m5)


@helper
def _apply_a(source: Array, at: int, step: int, target: Array, to: int, to_step: int) -> None:
    y0, y1 = load(source, at), load(source, at + step)
    y2, y3 = load(source, at + 2 * step), load(source, at + 3 * step)
    store(target, to, y0)
    store(target, to + to_step, y0 + y2 + (y1 + y3))
    store(target, to + 2 * to_step, y0 + y2 - (y1 + y3))
    store(target, to + 3 * to_step, y0 + 4 * y2 + 2 * (y1 + 4 * y3))
    store(target, to + 4 * to_step, y0 + 4 * y2 - 2 * (y1 + 4 * y3))
    store(target, to + 5 * to_step, y3)


@helper
def _tiling(x: Maps) -> tuple[int, int, int]:
    """Tiles across the maps, rows of tiles in a band, and bands in an image."""
    across, down = -(-x.width // 4), -(-x.height // 4)
    bands = -(-down // max(BAND_TILES // across, 1))
    return across, -(-down // bands), bands


@helper
def _planes(size: int, like: Array) -> Array:
    """A plane for each point. The spare vector keeps them from sharing cache sets."""
    return buffer(POINTS * (size + LANES), like).reshape(POINTS, size + LANES)


@helper
def _transform_input(band: Array, across: int, tiles: int, channels: int, half: Array, points: Array) -> None:
    line, plane = band.shape[1], points.shape[1]
    for tile in range(tiles):
        corner = tile // across * 4 * line + tile % across * 4 * channels
        for channel in range(0, channels, LANES):
            for column in range(6):
                _apply_bt(band, corner + column * channels + channel, line, half, column * LANES, 6 * LANES)
            for row in range(6):
                _apply_bt(
                    half, row * 6 * LANES, LANES, points, row * 6 * plane + tile * channels + channel, plane
                )


@threaded
def forward(worker: int, workers: int, x: Maps, weight: Array, ending: Ending, moments: Array) -> None:
    """As in ``conv_loops``, with ``weight`` as panels for each of the 36 points."""
    (across, rows, bands), inputs, outputs = _tiling(x), x.channels, ending.y.channels
    band = buffer((4 * rows + 2) * (4 * across + 2) * inputs, x.data).reshape(4 * rows + 2, -1)
    points, products = _planes(rows * across * inputs, weight), _planes(rows * across * outputs, weight)
    line, plane = 4 * across * outputs, products.shape[1]
    half, sums = buffer(POINTS * LANES, weight), buffer(4 * line, weight)
    for job in portion(x.batch * bands, worker, workers):
        image, first = job // bands, job % bands * rows * 4
        count = min(rows, -((first - x.height) // 4))
        pad_band(x, image, image, first - 1, 1, band)
        _transform_input(band, across, count * across, inputs, half, points)
        for point in range(POINTS):
            shape = (count * across, 1, inputs)
            product(
                products[point], points, point * points.shape[1], shape, (inputs, 0, 1), weight[point], False
            )
        for tile_row in range(count):
            for tile in range(across):
                for channel in range(0, outputs, LANES):
                    at, to = (tile_row * across + tile) * outputs + channel, 4 * tile * outputs + channel
                    for column in range(6):
                        _apply_at(products, at + column * plane, 6 * plane, half, column * LANES, 6 * LANES)
                    for row in range(4):
                        _apply_at(half, row * 6 * LANES, LANES, sums, to + row * line, outputs)
            top = first + 4 * tile_row
            for row in range(min(4, x.height - top)):
                finish_row(sums, row * line, ending, moments, image * x.height + top + row)


@threaded
def weight_gradient(worker: int, workers: int, x: Maps, grad: Maps, panel: int, result: Array) -> None:
    """That of the transformed weights. ``result [workers, 36, C, O]`` starts at zero, and is to be summed."""
    (across, rows, bands), inputs, outputs = _tiling(x), x.channels, grad.channels
    band = buffer((4 * rows + 2) * (4 * across + 2) * inputs, x.data).reshape(4 * rows + 2, -1)
    grad_band = buffer(16 * rows * across * outputs, grad.data).reshape(4 * rows, -1)
    points, grad_points = _planes(rows * across * inputs, result), _planes(rows * across * outputs, result)
    line, plane, half = grad_band.shape[1], grad_points.shape[1], buffer(POINTS * LANES, result)
    for job in portion(x.batch * bands, worker, workers):
        image, first = job // bands, job % bands * rows * 4
        tiles = min(rows, -((first - x.height) // 4)) * across
        pad_band(x, image, image, first - 1, 1, band)
        pad_band(grad, image, image, first, 0, grad_band)
        _transform_input(band, across, tiles, inputs, half, points)
        for tile in range(tiles):
            corner = tile // across * 4 * line + tile % across * 4 * outputs
            for index in range(outputs // panel):
                for lane in range(0, panel, LANES):
                    at, to = corner + index * panel + lane, (index * rows * across + tile) * panel + lane
                    for column in range(4):
                        _apply_a(grad_band, at + column * outputs, line, half, column * LANES, 6 * LANES)
                    for row in range(6):
                        _apply_a(half, row * 6 * LANES, LANES, grad_points, row * 6 * plane + to, plane)
        for point in range(POINTS):
            right = grad_points[point, : plane - LANES].reshape(-1, rows * across, panel)
            shape = (inputs, 1, tiles)
            product(
                result[worker, point], points, point * points.shape[1], shape, (1, 0, inputs), right, True
            )
