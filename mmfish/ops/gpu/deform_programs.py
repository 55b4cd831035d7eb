"""The deformable convolution's Triton programs. Samples go straight into the matrix product.

Maps are channels-last: ``image [N, H, W, C]``, ``offset [pixels, 2 * taps]``, ``mask [pixels, taps]``,
``weight [taps, C, O]`` and ``output [pixels, O]``, where pixels count on through the batch. Each may be
float32, float16 or bfloat16; sums are in float32. ``PIXELS``, ``CHANNELS`` and ``OUTPUTS`` size a block.
"""

# Triton reads annotations as types of its own, so only its constants have any.
# ruff: noqa: ANN001, ANN201, ANN202, E741
# mypy: allow-untyped-defs
import triton
import triton.language as tl

# Triton would compile anew for each way in which these divide by 16.
_program = triton.jit(do_not_specialize=["count", "height", "width", "out_h", "out_w"])


@triton.jit
def _read(matrix, rows, has_row, columns, WIDTH: tl.constexpr):
    wanted = has_row[:, None] & (columns < WIDTH)[None, :]
    return tl.load(matrix + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :], wanted, 0.0).to(tl.float32)


@triton.jit
def _write(matrix, rows, has_row, columns, WIDTH: tl.constexpr, values):
    wanted = has_row[:, None] & (columns < WIDTH)[None, :]
    places = matrix + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    tl.store(places, values.to(matrix.dtype.element_ty), wanted)


@triton.jit
def _locate(offset, mask, shape, window, pixels, tap, TAPS: tl.constexpr):
    """The top-left neighbour, which of the four neighbours exist, the distances from it, and the mask."""
    count, height, width, out_h, out_w = shape
    kernel_w, stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x = window
    exists, at = pixels < count, pixels.to(tl.int64) * TAPS + tap
    y = pixels // out_w % out_h * stride_y - pad_y + tap // kernel_w * dilation_y
    x = pixels % out_w * stride_x - pad_x + tap % kernel_w * dilation_x
    exact_y = y.to(tl.float32) + tl.load(offset + 2 * at, exists, 0.0).to(tl.float32)
    exact_x = x.to(tl.float32) + tl.load(offset + 2 * at + 1, exists, 0.0).to(tl.float32)
    # NaN fails these comparisons, so it counts as outside.
    inside = exists & (exact_y >= -1) & (exact_y < height) & (exact_x >= -1) & (exact_x < width)
    exact_y, exact_x = tl.where(inside, exact_y, 0.0), tl.where(inside, exact_x, 0.0)
    top, left = tl.floor(exact_y), tl.floor(exact_x)
    corner = (pixels // (out_h * out_w) * height + top.to(tl.int32)) * width + left.to(tl.int32)
    has_top, has_bottom = inside & (top >= 0), inside & (top + 1 < height)
    has_left, has_right = left >= 0, left + 1 < width
    present = (has_top & has_left, has_top & has_right, has_bottom & has_left, has_bottom & has_right)
    factor = tl.load(mask + at, exists, 0.0).to(tl.float32)
    return corner, present, (exact_y - top)[:, None], (exact_x - left)[:, None], factor[:, None]


@triton.jit
def _sample(image, width, corner, present, down, right, channels, C: tl.constexpr):
    """The bilinear samples, and their slopes along y and x."""
    top_left = _read(image, corner, present[0], channels, C)
    bottom_left = _read(image, corner + width, present[2], channels, C)
    top_slope = _read(image, corner + 1, present[1], channels, C) - top_left
    bottom_slope = _read(image, corner + width + 1, present[3], channels, C) - bottom_left
    top = top_left + right * top_slope
    slope_y = bottom_left + right * bottom_slope - top
    return top + down * slope_y, slope_y, top_slope + down * (bottom_slope - top_slope)


@_program
def forward(
    image, offset, mask, weight, output,
    count, height, width, out_h, out_w, window,
    C: tl.constexpr, O: tl.constexpr, TAPS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """A program for each block of pixels and of outputs."""
    pixels = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    outputs = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    shape = (count, height, width, out_h, out_w)
    sums = tl.zeros((PIXELS, OUTPUTS), tl.float32)
    for tap in range(TAPS):
        corner, present, down, right, factor = _locate(offset, mask, shape, window, pixels, tap, TAPS)
        for first in range(0, C, CHANNELS):
            channels = first + tl.arange(0, CHANNELS)
            samples = _sample(image, width, corner, present, down, right, channels, C)[0]
            filters = _read(weight, tap * C + channels, channels < C, outputs, O)
            sums += tl.dot(samples * factor, filters, input_precision=PRECISION)
    _write(output, pixels, pixels < count, outputs, O, sums)


@_program
def sample_gradients(
    image, offset, mask, weight, grad_output, grad_image, grad_offset, grad_mask,
    count, height, width, out_h, out_w, window,
    C: tl.constexpr, O: tl.constexpr, TAPS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """A program for each block of pixels and each tap. Gradients are float32, and start at zero."""
    pixels, tap = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS), tl.program_id(1)
    exists, shape = pixels < count, (count, height, width, out_h, out_w)
    corner, present, down, right, factor = _locate(offset, mask, shape, window, pixels, tap, TAPS)
    by_y = tl.zeros((PIXELS,), tl.float32)
    by_x = tl.zeros((PIXELS,), tl.float32)
    by_mask = tl.zeros((PIXELS,), tl.float32)
    for first in range(0, C, CHANNELS):
        channels = first + tl.arange(0, CHANNELS)
        grad = tl.zeros((PIXELS, CHANNELS), tl.float32)
        for first_output in range(0, O, OUTPUTS):
            outputs = first_output + tl.arange(0, OUTPUTS)
            filters = tl.trans(_read(weight, tap * C + channels, channels < C, outputs, O))
            grad += tl.dot(_read(grad_output, pixels, exists, outputs, O), filters, input_precision=PRECISION)
        samples, slope_y, slope_x = _sample(image, width, corner, present, down, right, channels, C)
        by_mask += tl.sum(grad * samples, 1)
        grad *= factor
        by_y += tl.sum(grad * slope_y, 1)
        by_x += tl.sum(grad * slope_x, 1)
        for neighbour in tl.static_range(4):
            share = (down if neighbour // 2 else 1 - down) * (right if neighbour % 2 else 1 - right)
            rows = (corner + neighbour // 2 * width + neighbour % 2).to(tl.int64)
            wanted = present[neighbour][:, None] & (channels < C)[None, :]
            tl.atomic_add(grad_image + rows[:, None] * C + channels[None, :], grad * share, wanted, "relaxed")
    at = pixels.to(tl.int64) * TAPS + tap
    tl.store(grad_offset + 2 * at, by_y, exists)
    tl.store(grad_offset + 2 * at + 1, by_x, exists)
    tl.store(grad_mask + at, by_mask, exists)


@_program
def weight_gradient(
    image, offset, mask, grad_output, partial_sums,
    count, height, width, out_h, out_w, window, STEPS: tl.constexpr,
    C: tl.constexpr, O: tl.constexpr, TAPS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """A program for each ``STEPS`` blocks of pixels and each block of a tap's weights.

    ``partial_sums [programs along the pixels, taps, C, O]`` is to be summed over its first axis.
    """
    part, tap = tl.program_id(0), tl.program_id(1) % TAPS
    channels = tl.program_id(1) // TAPS * CHANNELS + tl.arange(0, CHANNELS)
    outputs = tl.program_id(2) * OUTPUTS + tl.arange(0, OUTPUTS)
    shape = (count, height, width, out_h, out_w)
    sums = tl.zeros((CHANNELS, OUTPUTS), tl.float32)
    for step in range(STEPS):
        pixels = (part * STEPS + step) * PIXELS + tl.arange(0, PIXELS)
        corner, present, down, right, factor = _locate(offset, mask, shape, window, pixels, tap, TAPS)
        samples = _sample(image, width, corner, present, down, right, channels, C)[0] * factor
        grad = _read(grad_output, pixels, pixels < count, outputs, O)
        sums += tl.dot(tl.trans(samples), grad, input_precision=PRECISION)
    _write(partial_sums, (part * TAPS + tap) * C + channels, channels < C, outputs, O, sums)
