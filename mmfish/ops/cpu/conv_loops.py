"""The loops of a plain convolution with a square, odd kernel and the padding that centres it.

A band of input rows is copied into a padded buffer that stays in cache. With channels innermost, each row of
the kernel is then one run of that buffer, so the product reads its windows in place.
"""

import numpy as np

from mmfish.compiling import helper
from mmfish.ops.cpu.maps import Array, Maps, buffer
from mmfish.ops.cpu.norm_loops import Ending, row_moments, write_row
from mmfish.ops.cpu.product import product
from mmfish.ops.cpu.simd import LANES, load, splat, store_pair
from mmfish.ops.cpu.threads import portion, threaded

BAND_PIXELS = 320


@helper
def _band_rows(maps: Maps) -> int:
    return min(max(BAND_PIXELS // maps.width, 1), maps.height)


@helper
def pad_band(maps: Maps, image: int, partner: int, top: int, margin: int, band: Array) -> None:
    """Fill ``band [rows, line]`` from the row ``top`` on. The first ``margin`` pixels of a line stay zero.

    A band of pairs takes the second of each from the image ``partner``.
    """
    data, _, height, width, channels, pitch = maps
    runs, length = (1, width * channels) if pitch == channels else (width, channels)
    apart = (partner - image) * height * width * pitch
    for row in range(len(band)):
        target, source = row * band.shape[1] + margin * channels, (image * height + top + row) * width * pitch
        if not 0 <= top + row < height:
            for at in range(target, target + width * channels, LANES):
                store_pair(band, at, splat(0.0), splat(0.0))
            continue
        for run in range(runs):
            for offset in range(0, length, LANES):
                at = source + run * pitch + offset
                store_pair(band, target + run * channels + offset, load(data, at), load(data, at + apart))


@helper
def finish_row(sums: Array, start: int, ending: Ending, moments: Array, row: int) -> None:
    y = ending.y
    write_row(sums, start, y.channels, ending, row)
    if len(moments):
        row_moments(sums, start, y.width, y.channels, y.channels, moments, row)


@threaded
def forward(
    worker: int, workers: int, x: Maps, weight: Array, size: int, stride: int, ending: Ending, moments: Array
) -> None:
    """``weight`` is in panels. ``moments`` is as for ``row_moments``, or empty."""
    y, padding, per_word = ending.y, size // 2, weight.itemsize // x.data.itemsize
    rows, line = _band_rows(y), (x.width + 2 * padding) * x.channels
    band = buffer(((rows - 1) * stride + size) * line, x.data)
    sums, run = buffer(rows * y.width * y.channels, moments), weight.shape[1] // size
    # A 1x1 convolution needs no padding, so it reads the maps themselves, a whole band at once.
    in_place = size == 1 and stride == 1 and x.pitch % per_word == 0
    words = (x.data if in_place else band).view(weight.dtype)
    steps = ((x.pitch if in_place else stride * x.channels) // per_word, line // per_word, 1)
    bands = -(-y.height // rows)
    for job in portion(y.batch * bands, worker, workers):
        image, first = job // bands, job % bands * rows
        count, top = min(rows, y.height - first), image * y.height + first
        if not in_place:
            lines = band.reshape(-1, line)[: (count - 1) * stride + size]
            pad_band(x, image, image, first * stride - padding, padding, lines)
        together = count if in_place else 1
        for row in range(0, count, together):
            start = top * x.width * steps[0] if in_place else row * stride * steps[1]
            product(sums, words, start, (together * y.width, size, run), steps, weight, False)
            for part in range(together):
                finish_row(sums, part * y.width * y.channels, ending, moments, top + row + part)


@threaded
def weight_gradient(
    worker: int, workers: int, x: Maps, grad: Maps, stride: int, panel: int, word: Array, result: Array
) -> None:
    """``result [workers, size, size * C, O]`` starts at zero, and is to be summed over the workers.

    ``word`` has the type that the product takes. In bfloat16 each of its pairs holds two images.
    """
    size, per_word = result.shape[1], word.itemsize // x.data.itemsize
    padding, rows = size // 2, _band_rows(grad)
    line = (x.width + 2 * padding) * x.channels
    band = buffer(((rows - 1) * stride + size) * line, word).reshape(-1, line)
    right = buffer(rows * grad.width * grad.channels, word).reshape(-1, rows * grad.width, panel)
    bands, area = -(-grad.height // rows), grad.height * grad.width
    for job in portion(-(-x.batch // per_word) * bands, worker, workers):
        image, first = job // bands * per_word, job % bands * rows
        partner, count = min(image + 1, x.batch - 1), min(rows, grad.height - first)
        pad_band(x, image, partner, first * stride - padding, padding, band[: (count - 1) * stride + size])
        # The last image of an odd batch is its own partner, and counts once.
        apart, share = (partner - image) * area * grad.pitch, np.float32(partner - image)
        for pixel in range(count * grad.width):
            source = (image * area + first * grad.width + pixel) * grad.pitch
            for index in range(len(right)):
                target = (index * right.shape[1] + pixel) * panel
                for lane in range(0, panel, LANES):
                    at = source + index * panel + lane
                    store_pair(right, target + lane, load(grad.data, at), load(grad.data, at + apart) * share)
        shape, steps = (size * x.channels, count, grad.width), (1, stride * line, stride * x.channels)
        for row in range(size):
            product(result[worker, row], band, row * line, shape, steps, right, True)
