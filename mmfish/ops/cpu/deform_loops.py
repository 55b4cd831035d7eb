"""The loops of the deformable convolution.

Output pixels are taken a tile at a time: their samples ("columns") are gathered into a buffer that stays in
cache and multiplied by the weights at once. The backward pass gathers them again. Each thread owns what it
writes, so there are no atomics and results repeat exactly.

All is float32. Maps are channels-last with a border of one zero pixel, and channel counts are multiples of
``LANES``. Weights are in the product's panels.
"""

from typing import NamedTuple

import numpy as np

from mmfish.compiling import helper
from mmfish.ops.cpu.maps import Array, Planes, buffer
from mmfish.ops.cpu.product import product
from mmfish.ops.cpu.simd import LANES, load, splat, store, totals
from mmfish.ops.cpu.threads import portion, threaded

TILE = 48


class Layout(NamedTuple):
    out_pixels: int
    out_width: int
    kernel_h: int
    kernel_w: int
    stride_y: int
    stride_x: int
    pad_y: int
    pad_x: int
    dilation_y: int
    dilation_x: int


class _Samples(NamedTuple):
    """``[taps, TILE]`` each."""

    corners: Array  # the top-left neighbour's pixel, or -1 outside the map
    down: Array  # the distances from it
    right: Array
    factors: Array


@helper
def _new_samples(layout: Layout) -> _Samples:
    shape = (layout.kernel_h * layout.kernel_w, TILE)
    down, right = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    return _Samples(np.zeros(shape, np.int32), down, right, np.ones(shape, np.float32))


@helper
def _fetch(planes: Planes, image: int, channel: int, first: int, count: int, target: Array, tap: int) -> None:
    start = image * planes.image_step + channel * planes.channel_step + first * planes.pixel_step
    if planes.pixel_step == 1 and count == TILE:
        for pixel in range(0, TILE, LANES):
            store(target, tap * TILE + pixel, load(planes.data, start + pixel))
    else:
        for pixel in range(count):
            target[tap, pixel] = planes.data[np.uintp(start + pixel * planes.pixel_step)]


@helper
def _locate(
    images: Array,
    offset: Planes,
    mask: Planes,
    layout: Layout,
    image: int,
    first: int,
    count: int,
    samples: _Samples,
) -> None:
    corners, down, right, factors = samples
    height, width = np.float32(images.shape[1] - 2), np.float32(images.shape[2] - 2)
    line, origins = np.int32(images.shape[2]), np.empty((2, TILE), np.float32)
    row, column = divmod(first, layout.out_width)
    for pixel in range(TILE):
        origins[0, pixel] = row * layout.stride_y - layout.pad_y
        origins[1, pixel] = column * layout.stride_x - layout.pad_x
        row, column = (row, column + 1) if column + 1 < layout.out_width else (row + 1, 0)
    for tap in range(len(corners)):
        _fetch(offset, image, 2 * tap, first, count, down, tap)
        _fetch(offset, image, 2 * tap + 1, first, count, right, tap)
        if len(mask.data):
            _fetch(mask, image, tap, first, count, factors, tap)
        tap_y = np.float32(tap // layout.kernel_w * layout.dilation_y)
        tap_x = np.float32(tap % layout.kernel_w * layout.dilation_x)
        for pixel in range(count):
            y, x = origins[0, pixel] + tap_y + down[tap, pixel], origins[1, pixel] + tap_x + right[tap, pixel]
            # NaN fails these comparisons, so it counts as outside. No branches, so that LLVM vectorises.
            inside = (y >= np.float32(-1)) & (y < height) & (x >= np.float32(-1)) & (x < width)
            top, left = np.floor(y if inside else height), np.floor(x if inside else width)
            corner = np.int32((np.int32(top) + 1) * line + np.int32(left) + 1)
            corners[tap, pixel] = corner if inside else np.int32(-1)
            down[tap, pixel], right[tap, pixel] = y - top, x - left


@helper
def _gather(images: Array, image: int, count: int, samples: _Samples, columns: Array) -> None:
    _, height, width, channels = images.shape
    line, taps = width * channels, len(samples.corners)
    for tap in range(taps):
        for pixel in range(count):
            corner, column = samples.corners[tap, pixel], (pixel * taps + tap) * channels
            if corner < 0:
                for c in range(0, channels, LANES):
                    store(columns, column + c, splat(0.0))
                continue
            fy, fx = samples.down[tap, pixel], samples.right[tap, pixel]
            factor, start = samples.factors[tap, pixel], image * height * line + corner * channels
            for c in range(0, channels, LANES):
                at = start + c
                top, bottom = load(images, at), load(images, at + line)
                top += fx * (load(images, at + channels) - top)
                bottom += fx * (load(images, at + line + channels) - bottom)
                store(columns, column + c, factor * (top + fy * (bottom - top)))


@helper
def _scatter(
    images: Array, image: int, count: int, samples: _Samples, grad_columns: Array, grad_image: Array
) -> None:
    """The gradients of ``_gather``. Those of ``down``, ``right`` and ``factors`` take their places."""
    _, height, width, channels = images.shape
    line, taps = width * channels, len(samples.corners)
    origin, zero = image * height * line, np.float32(0)
    for tap in range(taps):
        for pixel in range(count):
            corner, column = samples.corners[tap, pixel], (pixel * taps + tap) * channels
            if corner < 0:
                samples.down[tap, pixel] = samples.right[tap, pixel] = samples.factors[tap, pixel] = zero
                continue
            fy, fx = splat(samples.down[tap, pixel]), splat(samples.right[tap, pixel])
            factor = samples.factors[tap, pixel]
            by_y = by_x = by_factor = splat(0.0)
            for c in range(0, channels, LANES):
                at = corner * channels + c
                below, grad = at + line, load(grad_columns, column + c)
                top, bottom = load(images, origin + at), load(images, origin + below)
                top_slope = load(images, origin + at + channels) - top
                bottom_slope = load(images, origin + below + channels) - bottom
                top += fx * top_slope
                slope_y = bottom + fx * bottom_slope - top
                by_factor += grad * (top + fy * slope_y)
                grad = grad * factor
                by_y += grad * slope_y
                by_x += grad * (top_slope + fy * (bottom_slope - top_slope))
                lower = grad * fy
                upper = grad - lower
                store(grad_image, at, load(grad_image, at) + upper - upper * fx)
                store(grad_image, at + channels, load(grad_image, at + channels) + upper * fx)
                store(grad_image, below, load(grad_image, below) + lower - lower * fx)
                store(grad_image, below + channels, load(grad_image, below + channels) + lower * fx)
            samples.down[tap, pixel], samples.right[tap, pixel], samples.factors[tap, pixel] = totals(
                by_y, by_x, by_factor
            )


@helper
def _put(source: Array, tap: int, planes: Planes, image: int, channel: int, first: int, count: int) -> None:
    start = image * planes.image_step + channel * planes.channel_step + first * planes.pixel_step
    if planes.pixel_step == 1 and count == TILE:
        for pixel in range(0, TILE, LANES):
            store(planes.data, start + pixel, load(source, tap * TILE + pixel))
    else:
        for pixel in range(count):
            planes.data[np.uintp(start + pixel * planes.pixel_step)] = source[tap, pixel]


@threaded
def forward(
    worker: int,
    workers: int,
    images: Array,
    offset: Planes,
    mask: Planes,
    layout: Layout,
    weight: Array,
    output: Array,
) -> None:
    """``images [N, H+2, W+2, C]``, ``weight`` as ``[taps * C, O]``, ``output [N, pixels, O]``."""
    tiles, depth = -(-layout.out_pixels // TILE), weight.shape[1]
    samples, columns = _new_samples(layout), buffer(TILE * depth, images)
    for job in portion(len(images) * tiles, worker, workers):
        image, first = job // tiles, job % tiles * TILE
        count = min(TILE, layout.out_pixels - first)
        _locate(images, offset, mask, layout, image, first, count, samples)
        _gather(images, image, count, samples, columns)
        product(output[image, first], columns, 0, (count, 1, depth), (depth, 0, 1), weight, False)


@threaded
def backward(
    worker: int,
    workers: int,
    images: Array,
    offset: Planes,
    mask: Planes,
    layout: Layout,
    weight: Array,
    panel: int,
    grad_output: Array,
    grads: tuple[Array, Planes, Planes, Array],
) -> None:
    """As ``forward``, with ``weight`` as ``[O, taps * C]``. ``panel`` is the width of O's panels.

    The caller sums ``grad_images [parts, N, H+2, W+2, C]`` and ``grad_weight [workers, taps * C, O]`` over
    their first axes. ``grad_weight`` starts at zero.
    """
    grad_images, grad_offset, grad_mask, grad_weight = grads
    _, depth, outputs = grad_weight.shape
    tiles, parts = -(-layout.out_pixels // TILE), len(grad_images)
    samples, columns = _new_samples(layout), buffer(TILE * depth, images)
    right = buffer(TILE * outputs, images).reshape(-1, TILE, panel)
    for job in range(worker, len(images) * parts, workers):
        image, part = divmod(job, parts)
        grad_image = grad_images[part, image]
        for at in range(0, grad_image.size, LANES):
            store(grad_image, at, splat(0.0))
        for tile in portion(tiles, part, parts):
            first = tile * TILE
            count, start = min(TILE, layout.out_pixels - first), (image * layout.out_pixels + first) * outputs
            for pixel in range(count):
                for index in range(len(right)):
                    for lane in range(0, panel, LANES):
                        value = load(grad_output, start + pixel * outputs + index * panel + lane)
                        store(right, (index * TILE + pixel) * panel + lane, value)
            _locate(images, offset, mask, layout, image, first, count, samples)
            _gather(images, image, count, samples, columns)
            product(grad_weight[worker], columns, 0, (depth, 1, count), (1, 0, depth), right, True)
            product(columns, grad_output, start, (count, 1, outputs), (outputs, 0, 1), weight, False)
            _scatter(images, image, count, samples, columns, grad_image)
            for tap in range(len(samples.corners)):
                _put(samples.down, tap, grad_offset, image, 2 * tap, first, count)
                _put(samples.right, tap, grad_offset, image, 2 * tap + 1, first, count)
                if len(mask.data):
                    _put(samples.factors, tap, grad_mask, image, tap, first, count)
            samples.factors[:] = 1
