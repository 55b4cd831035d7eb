"""The matrix product inside every CPU kernel, generated for the CPU's registers.

A BLAS call could not read its left matrix straight from overlapping windows of a map, nor multiply bfloat16.
"""

from functools import cache
from typing import Any

import torch
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from mmfish.ops.cpu.simd import FLOATS, LANES, WORDS, call, fill, has_feature, vector_pointer


@cache
def _blocks() -> dict[int, tuple[int, ...]]:
    """For a panel of so many vectors: the rows whose sums fit in registers, then smaller remainders."""
    if has_feature(cpu_target.target_context, "avx512f"):
        return {4: (6, 2, 1), 2: (8, 4, 1), 1: (12, 4, 1)}
    return {1: (6, 2, 1)}


def panel_width(columns: int) -> int:
    return next(vectors * LANES for vectors in _blocks() if columns % (vectors * LANES) == 0)


def panels(matrix: torch.Tensor) -> torch.Tensor:
    """``[..., columns, depth]`` in float32 or bfloat16, as right-hand sides of ``product``."""
    words = matrix.contiguous().view(torch.int32) if matrix.dtype == torch.bfloat16 else matrix
    return words.unflatten(-2, (-1, panel_width(words.shape[-2]))).transpose(-2, -1).contiguous()


def _multiply_add(context: Any, builder: Any, left: Any, right: Any, sums: Any) -> Any:
    if left.type == FLOATS:
        return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, left, right, sums)
    if has_feature(context, "avx512bf16"):
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, right, left)
    for half, operand in ((builder.shl, WORDS(16)), (builder.and_, WORDS(-(2**16)))):
        factors = [builder.bitcast(half(pairs, operand), FLOATS) for pairs in (left, right)]
        sums = _multiply_add(context, builder, factors[0], factors[1], sums)
    return sums


@intrinsic
def product(
    typing_context: Any, result: Any, left: Any, start: Any, shape: Any, steps: Any, right: Any, add: Any
) -> Any:
    """``result[:rows] = A @ B`` in float32, or ``+=`` if ``add``.

    ``shape`` is (rows, runs, run length), and ``steps`` holds the distance in ``left`` for each. So
    ``A[i, r * length + k]`` is its element ``start + i * steps[0] + r * steps[1] + k * steps[2]``.
    ``right`` is B as ``[panels, depth, panel_width]``. Both sides are float32, or pairs of bfloat16.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, a, b = (context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 5))
        rows, runs, length = cgutils.unpack_tuple(builder, args[3])
        row_step, run_step, step = cgutils.unpack_tuple(builder, args[4])
        panel_count, depth, width = cgutils.unpack_tuple(builder, b.shape)
        element, number = context.get_data_type(right.dtype), rows.type
        line = builder.mul(panel_count, width)

        def offset(*terms: tuple[Any, Any]) -> Any:
            position = number(0)
            for term in terms:
                factors = (number(factor) if isinstance(factor, int) else factor for factor in term)
                position = builder.add(position, builder.mul(*factors))
            return position

        def block(panel: Any, first: Any, height: int, vectors: int) -> None:
            cells = {}
            for row in range(height):
                for vector in range(vectors):
                    at = offset((first, line), (row, line), (panel, width), (vector, LANES))
                    target = vector_pointer(builder, out.data, at, FLOATS.element)
                    cells[row, vector] = (target, cgutils.alloca_once(builder, FLOATS))
            with builder.if_else(args[6]) as (adding, starting):
                with adding:
                    for target, sums in cells.values():
                        builder.store(builder.load(target, align=4), sums)
                with starting:
                    for _, sums in cells.values():
                        builder.store(FLOATS(0.0), sums)
            with cgutils.for_range(builder, runs) as run, cgutils.for_range(builder, length) as along:
                k = offset((panel, depth), (run.index, length), (along.index, 1))
                columns = [
                    builder.load(
                        vector_pointer(builder, b.data, offset((k, vectors * LANES), (at, LANES)), element),
                        align=4,
                    )
                    for at in range(vectors)
                ]
                corner = offset((args[2], 1), (first, row_step), (run.index, run_step), (along.index, step))
                for row in range(height):
                    value = builder.load(builder.gep(a.data, [offset((corner, 1), (row, row_step))]))
                    value = fill(builder, value)
                    for vector, column in enumerate(columns):
                        sums = cells[row, vector][1]
                        builder.store(
                            _multiply_add(context, builder, value, column, builder.load(sums)), sums
                        )
            for target, sums in cells.values():
                builder.store(builder.load(sums), target, align=4)

        for vectors, heights in _blocks().items():
            fits = builder.icmp_signed("==", width, number(vectors * LANES))
            with builder.if_then(fits), cgutils.for_range(builder, panel_count) as panel:
                done = number(0)
                for height in heights:
                    count = builder.sdiv(builder.sub(rows, done), number(height))
                    with cgutils.for_range(builder, count) as loop:
                        block(panel.index, offset((done, 1), (loop.index, height)), height, vectors)
                    done = offset((done, 1), (count, height))

    triple = types.UniTuple(types.intp, 3)
    if left.dtype != right.dtype:
        return None
    return types.void(result, left, types.intp, triple, triple, right, types.boolean), generate
