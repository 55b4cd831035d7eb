"""A vector of 16 floats for Numba.

LLVM's loop vectoriser gives up on loops as short as 16 channels, and does not keep a block of a matrix
product in registers. With an explicit vector type it emits one AVX-512, two AVX2 or four NEON registers.
Indices are flat and unchecked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LLVM_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_vector = _Vector()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, args), _LLVM_VECTOR.as_pointer())


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_LLVM_INDEX, len(lanes)), lanes))


def _fill(builder: Any, scalar: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_LLVM_VECTOR(None), scalar, _LLVM_INDEX(0)), [0] * LANES)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, args), align=4)

    return _vector(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _vector), generate


@intrinsic
def load_one(typing_context: Any, array: Any, index: Any) -> Any:
    """One element of the array in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fill(builder, builder.load(_address(context, builder, signature, args)))

    return _vector(array, types.intp), generate


@intrinsic
def splat(typing_context: Any, scalar: Any) -> Any:
    return _vector(types.float32), lambda context, builder, signature, args: _fill(builder, args[0])


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, args)

    return _vector(_vector, _vector, _vector), generate


@intrinsic
def mul(typing_context: Any, a: Any, b: Any) -> Any:
    return _vector(_vector, _vector), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def sub(typing_context: Any, a: Any, b: Any) -> Any:
    return _vector(_vector, _vector), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def total(typing_context: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], LANES // 2
        while half:
            low, high = list(range(half)), list(range(half, 2 * half))
            value = builder.fadd(_shuffle(builder, value, low), _shuffle(builder, value, high))
            half //= 2
        return builder.extract_element(value, _LLVM_INDEX(0))

    return types.float32(_vector), generate
