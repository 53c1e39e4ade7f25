"""Defines SIMD vectors of doubles as a Numba type, with arithmetic, loads and stores.

LLVM vectorises a plain loop well only when its shape is fixed at compile time. With explicit
vectors, one compiled kernel runs at full width for every dimension and degree.

A vector has LANES lanes, and a scalar that meets one is repeated in each. Kernels call the
functions marked `intrinsic`, without the first argument. Functions that take a `builder` emit LLVM
code, and serve to write such intrinsics.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .internals import target_features

_FEATURES = target_features()
LANES = 8 if "+avx512f" in _FEATURES else 4
VECTOR = ir.VectorType(ir.DoubleType(), LANES)

# Callers omit an intrinsic's first argument, which a type checker cannot know.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """Returns the lanes at positions `picks` of the two vectors laid end to end."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(left, right, mask)


def repeated(builder: Any, value: Any, count: int = LANES) -> Any:
    """Returns a vector of `count` lanes that all hold the scalar `value`."""
    empty = ir.VectorType(value.type, count)(ir.Undefined)
    one = builder.insert_element(empty, value, ir.IntType(32)(0))
    return shuffle(builder, one, one, [0] * count)


def declare(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, arguments)
    return cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")


def call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    """Calls one of LLVM's own functions on vectors, such as "sqrt" or "fmuladd"."""
    kinds = [vector.type for vector in vectors]
    return builder.call(declare(builder, f"{name}.v{LANES}f64", VECTOR, *kinds), vectors)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    vectors = []
    for value, kind in zip(args, signature.args, strict=True):
        if kind != lanes:
            value = repeated(builder, context.cast(builder, value, kind, types.float64))
        vectors.append(value)
    return vectors


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turns `emit(builder, *vectors)` into the code generator of an intrinsic."""
    return lambda context, builder, signature, args: emit(
        builder, *_as_vectors(context, builder, signature, args)
    )


def _define_operator(functions: tuple[Any, ...], instruction: str) -> None:
    generate = _lanewise(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))
    )
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: lanes if lanes in (a, b) else None)
        for pair in (lanes, lanes), (lanes, types.Float), (types.Float, lanes):
            lower_builtin(function, *pair)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _emit_if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def emit_larger(builder: Any, a: Any, b: Any) -> Any:
    return _emit_if_above(builder, a, b, a, b)


def _emit_smaller(builder: Any, a: Any, b: Any) -> Any:
    return _emit_if_above(builder, b, a, a, b)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Returns a vector with `value` in every lane."""
    return lanes(value), _lanewise(lambda builder, vector: vector)


@intrinsic
def if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Returns `then` in the lanes where a > b, and `otherwise` elsewhere, NaN included."""
    return lanes(a, b, then, otherwise), _lanewise(_emit_if_above)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Returns the greater value in each lane, or `b` where either is NaN."""
    return lanes(a, b), _lanewise(emit_larger)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """Returns the lesser value in each lane, or `b` where either is NaN."""
    return lanes(a, b), _lanewise(_emit_smaller)


@intrinsic
def root(_: Any, a: Any) -> Any:
    return lanes(a), _lanewise(lambda builder, vector: call_llvm(builder, "sqrt", vector))


_WORDS = ir.VectorType(ir.IntType(64), LANES)
_MANTISSA_BITS = 52


@intrinsic
def binary_exponent(_: Any, a: Any) -> Any:
    """Returns floor(log2(a)), for positive numbers."""

    def emit(builder: Any, vector: Any) -> Any:
        biased = builder.lshr(builder.bitcast(vector, _WORDS), _WORDS(_MANTISSA_BITS))
        short = builder.trunc(biased, ir.VectorType(ir.IntType(32), LANES))
        return builder.fsub(builder.sitofp(short, VECTOR), VECTOR(1023.0))

    return lanes(a), _lanewise(emit)


@intrinsic
def power_of_two(_: Any, a: Any) -> Any:
    """Returns 2^a, for whole numbers from -1022 to 1023."""

    def emit(builder: Any, vector: Any) -> Any:
        # Adding 2^52 leaves a whole number in the lowest bits.
        biased = builder.bitcast(builder.fadd(vector, VECTOR(2.0**_MANTISSA_BITS + 1023)), _WORDS)
        return builder.bitcast(builder.shl(biased, _WORDS(_MANTISSA_BITS)), VECTOR)

    return lanes(a), _lanewise(emit)


@intrinsic
def rounded(_: Any, a: Any) -> Any:
    return lanes(a), _lanewise(lambda builder, vector: call_llvm(builder, "rint", vector))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Returns the vector (0, 1, ..., LANES - 1).

    `if_above(count, lane_numbers(), values, 0.0)` keeps the first `count` lanes, to end a loop.
    """
    return lanes(), lambda *_: VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def count_positive(_: Any, a: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", args[0], VECTOR(None)), ir.IntType(LANES))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(a), generate


def pack(builder: Any, values: Any, mask: Any, rest: Any = None) -> Any:
    """Moves the lanes of `values` that `mask` picks to the front. Any `rest` fills the others."""
    if LANES == 8:
        return call_llvm(builder, "experimental.vector.compress", values, mask, rest or values)
    # Only AVX-512 has the instruction, and LLVM's substitute aborts on doubles.
    orders = [sorted(range(LANES), key=lambda i: ~bits >> i & 1) for bits in range(2**LANES)]
    halves = ir.VectorType(ir.IntType(32), 2 * LANES)  # AVX2 permutes only 32-bit words.
    table = [halves([2 * i + half for i in order for half in (0, 1)]) for order in orders]
    table = ir.ArrayType(halves, len(table))(table)
    table = cgutils.global_constant(builder.module, "packing", table)
    bits = builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(32))
    order = builder.load(builder.gep(table, [bits.type(0), bits]))
    values = builder.select(mask, values, rest) if rest else values
    if "+avx2" in _FEATURES:
        permute = declare(builder, "x86.avx2.permd", halves, halves, halves)
        words = builder.call(permute, [builder.bitcast(values, halves), order])
        return builder.bitcast(words, VECTOR)
    result = VECTOR(None)
    for lane in range(LANES):
        source = builder.lshr(builder.extract_element(order, bits.type(2 * lane)), bits.type(1))
        value = builder.extract_element(values, source)
        result = builder.insert_element(result, value, bits.type(lane))
    return result


@intrinsic
def packed(_: Any, values: Any, where: Any) -> Any:
    """Returns the lanes of `values` in which `where` is positive, and then zeros."""

    def emit(builder: Any, values: Any, where: Any) -> Any:
        return pack(builder, values, builder.fcmp_ordered(">", where, VECTOR(None)), VECTOR(None))

    return lanes(values, where), _lanewise(emit)


def _folding(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a code generator that reduces a vector to a scalar, by combining its halves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, width = args[0], LANES
        while width > 1:
            width //= 2
            low = shuffle(builder, vector, vector, list(range(width)))
            high = shuffle(builder, vector, vector, list(range(width, 2 * width)))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return generate


@intrinsic
def total(_: Any, a: Any) -> Any:
    return types.float64(a), _folding(lambda builder, low, high: builder.fadd(low, high))


@intrinsic
def largest(_: Any, a: Any) -> Any:
    return types.float64(a), _folding(emit_larger)


@intrinsic
def smallest(_: Any, a: Any) -> Any:
    return types.float64(a), _folding(_emit_smaller)


def address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Returns a pointer to `matrix[row, column]`, for a C-ordered matrix of Numba type `kind`."""
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])


def load_at(builder: Any, pointer: Any, kind: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=8, typ=kind)


def store_at(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=8)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Returns `matrix[row, column : column + LANES]`, unchecked: callers pad their rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_at(builder, address(context, builder, matrix, *args))

    return lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Sets `matrix[row, column : column + LANES]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        store_at(builder, address(context, builder, matrix, *args[:3]), args[3])
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Starts to bring an entry into the processor's cache. The entry need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, word = address(context, builder, matrix, *args), ir.IntType(32)
        hint = declare(builder, "prefetch.p0", ir.VoidType(), pointer.type, word, word, word)
        builder.call(hint, [pointer, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def entry(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Returns `matrix[row, column]`, skipping the test for negative indices that slows hot loops.

    Where kernels index an array in the usual way, they convert to `np.uint64` for the same reason.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, matrix, *args))

    return matrix.dtype(matrix, types.intp, types.intp), generate


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stops LLVM from unrolling the loop around this call, which emits no instruction.

    A loop over a few axes would spend more time in entering its unrolled copies than in running
    them.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("nounwind",))
        return context.get_dummy_value()

    return types.void(), generate
