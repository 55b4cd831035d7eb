"""A vector of 16 floats for Numba, with ``+``, ``-`` and ``*`` between vectors and scalars.

LLVM's loop vectoriser gives up on loops as short as 16 channels. With an explicit vector type it emits one
AVX-512, two AVX2 or four NEON registers. Indices are flat and unchecked.

NumPy has no bfloat16: an int16 array holds such values, and an int32 array holds them in pairs.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_FUSABLE = ("contract",)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


_vector = _Vector()


def has_feature(context: Any, name: str) -> bool:
    """Of the CPU that Numba compiles for, which is also part of its cache's key."""
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


def call(builder: Any, name: str, result_type: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(WORDS.element, len(lanes))(lanes))


def fill(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(None)
    return _shuffle(builder, builder.insert_element(empty, scalar, WORDS.element(0)), [0] * LANES)


def vector_pointer(builder: Any, data: Any, index: Any, element: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(element, LANES).as_pointer())


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return vector_pointer(builder, data, args[1], context.get_data_type(signature.args[0].dtype))


def _to_bfloat16(context: Any, builder: Any, value: Any) -> Any:
    """Rounded to the nearest, ties to even."""
    if has_feature(context, "avx512bf16"):
        return call(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", _HALVES, value)
    bits = builder.bitcast(value, WORDS)
    is_odd = builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1))
    rounded = builder.add(bits, builder.add(is_odd, WORDS(0x7FFF)))
    rounded = builder.select(builder.fcmp_unordered("uno", value, value), WORDS(0x7FC00000), rounded)
    return builder.trunc(builder.lshr(rounded, WORDS(16)), _HALVES)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature, args), align=1)
        if array.dtype == types.int16:
            value = builder.shl(builder.zext(value, WORDS), WORDS(16))
        return builder.bitcast(value, FLOATS)

    return _vector(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _to_bfloat16(context, builder, args[2]) if array.dtype == types.int16 else args[2]
        builder.store(value, _pointer(context, builder, signature, args), align=1)

    return types.void(array, types.intp, _vector), generate


@intrinsic
def store_pair(typing_context: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Two vectors that were loaded from bfloat16, as pairs. Other arrays take the first alone."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2]
        if array.dtype == types.int32:
            low, high = (builder.bitcast(vector, WORDS) for vector in args[2:])
            value = builder.or_(builder.lshr(low, WORDS(16)), high)
        elif array.dtype == types.int16:
            value = builder.trunc(builder.lshr(builder.bitcast(value, WORDS), WORDS(16)), _HALVES)
        builder.store(value, _pointer(context, builder, signature, args), align=1)

    return types.void(array, types.intp, _vector, _vector), generate


@intrinsic
def splat(typing_context: Any, scalar: Any) -> Any:
    return _vector(types.float32), lambda context, builder, signature, args: fill(builder, args[0])


@intrinsic
def totals(typing_context: Any, first: Any, second: Any, third: Any) -> Any:
    """The sum of each vector's lanes. Halving them side by side takes fewer shuffles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halved(left: Any, right: Any, run: int) -> Any:
            low = [lane for lane in range(2 * LANES) if lane % run < run // 2]
            parts = (
                builder.shuffle_vector(left, right, WORDS([lane + shift for lane in low]))
                for shift in (0, run // 2)
            )
            return builder.fadd(*parts)

        sums = halved(halved(args[0], args[1], 16), halved(args[2], args[2], 16), 8)
        for lanes in ([lane ^ 2 for lane in range(LANES)], [lane ^ 1 for lane in range(LANES)]):
            sums = builder.fadd(sums, _shuffle(builder, sums, lanes))
        scalars = [builder.extract_element(sums, WORDS.element(lane)) for lane in (0, 4, 8)]
        return context.make_tuple(builder, signature.return_type, scalars)

    return types.UniTuple(types.float32, 3)(_vector, _vector, _vector), generate


@intrinsic
def sigmoid(typing_context: Any, value: Any) -> Any:
    """Within 2e-7, for any input but NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        power = builder.fmul(args[0], FLOATS(-math.log2(math.e)))
        # Far short of float32's range: denormal results would slow all that follows.
        for comparison, limit in (("<", FLOATS(60.0)), (">", FLOATS(-60.0))):
            power = builder.select(builder.fcmp_ordered(comparison, power, limit), power, limit)
        # Adding this leaves the nearest whole number in the lowest bits.
        shifted = builder.fadd(power, rounder := FLOATS(1.5 * 2**23))
        rest = builder.fsub(power, builder.fsub(shifted, rounder))
        series = FLOATS(math.log(2) ** 6 / math.factorial(6))
        for order in reversed(range(6)):
            term = FLOATS(math.log(2) ** order / math.factorial(order))
            series = builder.fadd(builder.fmul(series, rest, flags=_FUSABLE), term, flags=_FUSABLE)
        exponent = builder.shl(builder.bitcast(shifted, WORDS), WORDS(23))
        exponential = builder.bitcast(builder.add(builder.bitcast(series, WORDS), exponent), FLOATS)
        return builder.fdiv(FLOATS(1.0), builder.fadd(exponential, FLOATS(1.0)))

    return _vector(_vector), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(typing_context: Any) -> Any:
        return lambda left, right: _vector if _vector in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            value if kind == _vector else fill(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(args, signature.args, strict=True)
        ]
        return getattr(builder, instruction)(*operands, flags=_FUSABLE)

    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(generate)


for _operation, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
):
    _define(_operation, _instruction)
