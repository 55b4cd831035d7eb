"""The loops of the CPU kernel.

Channels are innermost. Output pixels are taken a tile at a time: their samples ("columns") are gathered
into a buffer that stays in cache and multiplied by the weights at once. The backward pass gathers them
again. Each thread owns what it writes, so there are no atomics and results repeat exactly.

Arrays are contiguous float32. Maps have a border of one zero pixel, and channel counts are multiples of
``LANES``. ``layout`` is (kernel, stride, padding, dilation), each as (vertical, horizontal), flattened.
"""

import math

import numpy as np
from numba import njit, prange

from mmfish.ops.simd import LANES, fma, load, load_one, mul, splat, store, sub, total

ROWS = 6  # 6 x 16 sums fill twelve of AVX2's sixteen registers
TILE = 8 * ROWS

Array = np.ndarray
Layout = tuple[int, int, int, int, int, int, int, int]


@njit(cache=True, error_model="numpy")
def _add_product(a: Array, row_step: int, depth_step: int, b: Array, result: Array) -> None:
    """``result += A @ b``, where ``A[i, k]`` is element ``i * row_step + k * depth_step`` of ``a``."""
    depth, width = b.shape
    for column in range(0, width, LANES):
        for row in range(0, len(result), ROWS):
            at = row * width + column
            s0, s1, s2 = load(result, at), load(result, at + width), load(result, at + 2 * width)
            s3, s4 = load(result, at + 3 * width), load(result, at + 4 * width)
            s5 = load(result, at + 5 * width)
            for k in range(depth):
                right = load(b, k * width + column)
                left = row * row_step + k * depth_step
                s0 = fma(load_one(a, left), right, s0)
                s1 = fma(load_one(a, left + row_step), right, s1)
                s2 = fma(load_one(a, left + 2 * row_step), right, s2)
                s3 = fma(load_one(a, left + 3 * row_step), right, s3)
                s4 = fma(load_one(a, left + 4 * row_step), right, s4)
                s5 = fma(load_one(a, left + 5 * row_step), right, s5)
            for index, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                store(result, at + index * width, sums)


@njit(cache=True, error_model="numpy")
def _locate(
    image: Array, offset: Array, first: int, out_width: int, layout: Layout, corners: Array, fractions: Array
) -> None:
    """For each pixel and tap of a tile: the index of the top-left neighbour (-1 outside), and the rest."""
    kernel_h, kernel_w, stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x = layout
    height, width, channels = image.shape
    for pixel in range(len(offset)):
        out_y, out_x = divmod(first + pixel, out_width)
        for i in range(kernel_h):
            for j in range(kernel_w):
                tap = i * kernel_w + j
                y = np.float32(out_y * stride_y - pad_y + i * dilation_y) + offset[pixel, 2 * tap]
                x = np.float32(out_x * stride_x - pad_x + j * dilation_x) + offset[pixel, 2 * tap + 1]
                # NaN fails these comparisons, so it counts as outside.
                if -1 <= y < height - 2 and -1 <= x < width - 2:
                    top, left = math.floor(y), math.floor(x)
                    corners[pixel, tap] = ((top + 1) * width + left + 1) * channels
                    fractions[pixel, tap, 0] = y - np.float32(top)
                    fractions[pixel, tap, 1] = x - np.float32(left)
                else:
                    corners[pixel, tap] = -1


@njit(cache=True, error_model="numpy")
def _gather(image: Array, mask: Array, corners: Array, fractions: Array, columns: Array) -> None:
    channels = image.shape[2]
    line = image.shape[1] * channels
    for pixel in range(len(mask)):
        for tap in range(mask.shape[1]):
            corner = corners[pixel, tap]
            column = pixel * columns.shape[1] + tap * channels
            if corner < 0:
                for c in range(0, channels, LANES):
                    store(columns, column + c, splat(0.0))
                continue
            fy, fx = splat(fractions[pixel, tap, 0]), splat(fractions[pixel, tap, 1])
            factor = splat(mask[pixel, tap])
            for c in range(0, channels, LANES):
                at = corner + c
                top_left, bottom_left = load(image, at), load(image, at + line)
                top = fma(fx, sub(load(image, at + channels), top_left), top_left)
                bottom = fma(fx, sub(load(image, at + line + channels), bottom_left), bottom_left)
                store(columns, column + c, mul(factor, fma(fy, sub(bottom, top), top)))


@njit(cache=True, error_model="numpy")
def _scatter(
    image: Array,
    mask: Array,
    corners: Array,
    fractions: Array,
    grad_columns: Array,
    grad_image: Array,
    grad_offset: Array,
    grad_mask: Array,
) -> None:
    """The gradients of ``_gather``."""
    channels = image.shape[2]
    line = image.shape[1] * channels
    for pixel in range(len(mask)):
        for tap in range(mask.shape[1]):
            corner = corners[pixel, tap]
            column = pixel * grad_columns.shape[1] + tap * channels
            if corner < 0:
                grad_offset[pixel, 2 * tap] = grad_offset[pixel, 2 * tap + 1] = grad_mask[pixel, tap] = 0
                continue
            fy, fx = splat(fractions[pixel, tap, 0]), splat(fractions[pixel, tap, 1])
            factor = splat(mask[pixel, tap])
            lower = mul(factor, fy)
            upper = sub(factor, lower)
            upper_right, lower_right = mul(upper, fx), mul(lower, fx)
            upper_left, lower_left = sub(upper, upper_right), sub(lower, lower_right)
            by_y = by_x = by_mask = splat(0.0)
            for c in range(0, channels, LANES):
                at, below = corner + c, corner + c + line
                grad = load(grad_columns, column + c)
                top_left, bottom_left = load(image, at), load(image, below)
                top_slope = sub(load(image, at + channels), top_left)
                bottom_slope = sub(load(image, below + channels), bottom_left)
                top = fma(fx, top_slope, top_left)
                slope_y = sub(fma(fx, bottom_slope, bottom_left), top)
                by_y = fma(grad, slope_y, by_y)
                by_x = fma(grad, fma(fy, sub(bottom_slope, top_slope), top_slope), by_x)
                by_mask = fma(grad, fma(fy, slope_y, top), by_mask)
                store(grad_image, at, fma(grad, upper_left, load(grad_image, at)))
                store(grad_image, at + channels, fma(grad, upper_right, load(grad_image, at + channels)))
                store(grad_image, below, fma(grad, lower_left, load(grad_image, below)))
                store(
                    grad_image, below + channels, fma(grad, lower_right, load(grad_image, below + channels))
                )
            grad_offset[pixel, 2 * tap] = total(by_y) * mask[pixel, tap]
            grad_offset[pixel, 2 * tap + 1] = total(by_x) * mask[pixel, tap]
            grad_mask[pixel, tap] = total(by_mask)


@njit(cache=True, error_model="numpy")
def _copy(source: Array, target: Array, count: int) -> None:
    for at in range(0, count, LANES):
        store(target, at, load(source, at))


@njit(cache=True, error_model="numpy")
def _clear(array: Array) -> None:
    for at in range(0, array.size, LANES):
        store(array, at, splat(0.0))


@njit(cache=True, error_model="numpy")
def _buffer(rows: int, width: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(rows * width + LANES, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[start : start + rows * width].reshape(rows, width)


@njit(cache=True, error_model="numpy")
def _forward_share(
    images: Array,
    offset: Array,
    mask: Array,
    weight: Array,
    out_width: int,
    layout: Layout,
    output: Array,
    worker: int,
    workers: int,
) -> None:
    batch, pixels, taps = mask.shape
    tiles = -(-pixels // TILE)
    corners, fractions = np.empty((TILE, taps), np.intp), np.empty((TILE, taps, 2), np.float32)
    columns, product = _buffer(TILE, len(weight)), _buffer(TILE, weight.shape[1])
    for job in range(batch * tiles * worker // workers, batch * tiles * (worker + 1) // workers):
        n, first = job // tiles, job % tiles * TILE
        last = min(first + TILE, pixels)
        _locate(images[n], offset[n, first:last], first, out_width, layout, corners, fractions)
        _gather(images[n], mask[n, first:last], corners, fractions, columns)
        _clear(product)
        _add_product(columns, columns.shape[1], 1, weight, product)
        _copy(product, output[n, first:last], (last - first) * weight.shape[1])


@njit(cache=True, parallel=True)
def forward(
    images: Array,
    offset: Array,
    mask: Array,
    weight: Array,
    out_width: int,
    layout: Layout,
    output: Array,
    workers: int,
) -> None:
    """``images [N, H+2, W+2, C]``, ``offset [N, P, 2K]``, ``mask [N, P, K]``, ``weight [KC, O]``."""
    for worker in prange(workers):
        _forward_share(images, offset, mask, weight, out_width, layout, output, np.intp(worker), workers)


@njit(cache=True, error_model="numpy")
def _backward_share(
    images: Array,
    offset: Array,
    mask: Array,
    weight: Array,
    out_width: int,
    layout: Layout,
    grad_output: Array,
    grad_images: Array,
    grad_offset: Array,
    grad_mask: Array,
    grad_weight: Array,
    worker: int,
    workers: int,
) -> None:
    batch, pixels, taps = mask.shape
    out_channels, depth = weight.shape
    tiles, parts = -(-pixels // TILE), len(grad_images)
    corners, fractions = np.empty((TILE, taps), np.intp), np.empty((TILE, taps, 2), np.float32)
    # The last block of grad_weight reads up to ROWS - 1 values past each row of the columns.
    columns, grad_columns = _buffer(TILE + 1, depth), _buffer(TILE, depth)
    grad_tile = _buffer(TILE, out_channels)
    for job in range(worker, batch * parts, workers):
        n, part = divmod(job, parts)
        grad_image = grad_images[part, n]
        _clear(grad_image)
        for tile in range(tiles * part // parts, tiles * (part + 1) // parts):
            first = tile * TILE
            last = min(first + TILE, pixels)
            factors = mask[n, first:last]
            _locate(images[n], offset[n, first:last], first, out_width, layout, corners, fractions)
            _gather(images[n], factors, corners, fractions, columns)
            _copy(grad_output[n, first:last], grad_tile, (last - first) * out_channels)
            _add_product(columns, 1, depth, grad_tile[: last - first], grad_weight[worker])
            _clear(grad_columns)
            _add_product(grad_tile, out_channels, 1, weight, grad_columns)
            by_offset, by_mask = grad_offset[n, first:last], grad_mask[n, first:last]
            _scatter(images[n], factors, corners, fractions, grad_columns, grad_image, by_offset, by_mask)


@njit(cache=True, parallel=True)
def backward(
    images: Array,
    offset: Array,
    mask: Array,
    weight: Array,
    out_width: int,
    layout: Layout,
    grad_output: Array,
    grad_images: Array,
    grad_offset: Array,
    grad_mask: Array,
    grad_weight: Array,
) -> None:
    """As ``forward``, with ``weight [O, KC]``.

    The caller sums ``grad_images [parts, N, H+2, W+2, C]`` and ``grad_weight [workers, KC, O]`` over their
    first axes. ``grad_weight`` starts at zero, with KC rounded up to a multiple of ``ROWS``.
    """
    workers = len(grad_weight)
    for worker in prange(workers):
        _backward_share(
            images, offset, mask, weight, out_width, layout,
            grad_output, grad_images, grad_offset, grad_mask, grad_weight, np.intp(worker), workers,
        )  # fmt: skip
