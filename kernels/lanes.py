"""SIMD vectors of doubles as a Numba type, with arithmetic operators, loads and stores.

LLVM vectorises a plain loop well only when its shape is fixed at compile time. With explicit
vectors, one compiled kernel runs at full width for every dimension and degree.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

_FEATURES = vars(config)["CPU_FEATURES"]  # set where Numba is told to target another processor
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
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
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(left, right, mask)


def declare(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, arguments)
    return cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")


def call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kinds = [vector.type for vector in vectors]
    return builder.call(declare(builder, f"{name}.v{LANES}f64", VECTOR, *kinds), vectors)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    vectors = []
    for value, kind in zip(args, signature.args, strict=True):
        if kind != lanes:
            scalar = context.cast(builder, value, kind, types.float64)
            one = builder.insert_element(VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
            value = shuffle(builder, one, one, [0] * LANES)
        vectors.append(value)
    return vectors


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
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


def _if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return _if_above(builder, a, b, a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return _if_above(builder, b, a, a, b)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return lanes(value), _lanewise(lambda builder, vector: vector)


@intrinsic
def if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return lanes(a, b, then, otherwise), _lanewise(_if_above)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return lanes(a, b), _lanewise(_larger)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return lanes(a, b), _lanewise(_smaller)


@intrinsic
def root(_: Any, a: Any) -> Any:
    return lanes(a), _lanewise(lambda builder, vector: call_llvm(builder, "sqrt", vector))


_WORDS = ir.VectorType(ir.IntType(64), LANES)
_MANTISSA = 52  # bits


@intrinsic
def binary_exponent(_: Any, a: Any) -> Any:
    """The whole part of the logarithm to base 2, for positive numbers."""

    def emit(builder: Any, vector: Any) -> Any:
        biased = builder.lshr(builder.bitcast(vector, _WORDS), _WORDS(_MANTISSA))
        short = builder.trunc(biased, ir.VectorType(ir.IntType(32), LANES))
        return builder.fsub(builder.sitofp(short, VECTOR), VECTOR(1023.0))

    return lanes(a), _lanewise(emit)


@intrinsic
def power_of_two(_: Any, a: Any) -> Any:
    """For whole numbers from -1022 to 1023."""

    def emit(builder: Any, vector: Any) -> Any:
        # Adding 2^52 leaves a whole number in the lowest bits.
        biased = builder.bitcast(builder.fadd(vector, VECTOR(2.0**_MANTISSA + 1023)), _WORDS)
        return builder.bitcast(builder.shl(biased, _WORDS(_MANTISSA)), VECTOR)

    return lanes(a), _lanewise(emit)


@intrinsic
def rounded(_: Any, a: Any) -> Any:
    return lanes(a), _lanewise(lambda builder, vector: call_llvm(builder, "rint", vector))


@intrinsic
def lane_numbers(_: Any) -> Any:
    return lanes(), lambda *_: VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def count_positive(_: Any, a: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", args[0], VECTOR(None)), ir.IntType(LANES))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(a), generate


def pack(builder: Any, values: Any, mask: Any, rest: Any = None) -> Any:
    """The lanes of `values` that `mask` picks, moved to the front. The others may be `rest`."""
    if LANES == 8:
        return call_llvm(builder, "experimental.vector.compress", values, mask, rest or values)
    # Only AVX-512 has the instruction, and LLVM's substitute aborts on doubles.
    orders = [sorted(range(LANES), key=lambda i: ~bits >> i & 1) for bits in range(2**LANES)]
    halves = ir.VectorType(ir.IntType(32), 2 * LANES)  # AVX2 permutes only 32-bit words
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
    """The lanes of `values` in which `where` is positive, moved to the front, and then zeros."""

    def emit(builder: Any, values: Any, where: Any) -> Any:
        return pack(builder, values, builder.fcmp_ordered(">", where, VECTOR(None)), VECTOR(None))

    return lanes(values, where), _lanewise(emit)


def _folding(combine: Callable[..., Any]) -> Callable[..., Any]:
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
    return types.float64(a), _folding(_larger)


@intrinsic
def smallest(_: Any, a: Any) -> Any:
    return types.float64(a), _folding(_smaller)


def address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Where `matrix[row, column]` lies, in a C-ordered matrix."""
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])


def load_at(builder: Any, pointer: Any, kind: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=8, typ=kind)


def store_at(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=8)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`, unchecked: callers pad their rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_at(builder, address(context, builder, matrix, *args))

    return lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        store_at(builder, address(context, builder, matrix, *args[:3]), args[3])
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring an entry into the cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, word = address(context, builder, matrix, *args), ir.IntType(32)
        hint = declare(builder, "prefetch.p0", ir.VoidType(), pointer.type, word, word, word)
        builder.call(hint, [pointer, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def entry(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column]` without Python's rule for negative indices, which hot loops feel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, matrix, *args))

    return matrix.dtype(matrix, types.intp, types.intp), generate


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the loop around this call, which emits no instruction.

    A loop over a few axes would spend more time in entering its unrolled copies than in them.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("nounwind",))
        return context.get_dummy_value()

    return types.void(), generate
