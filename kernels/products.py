"""The hot loop: dot products of a few weight rows with many rows, tiled in registers."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .compiling import inlined
from .lanes import LANES, VECTOR, address, call_llvm, intrinsic, load_at, shuffle, store_at

GROUP = 4  # weight rows in a tile
_WIDEST = 6 if LANES == 8 else 3  # GROUP x this many sums fit in the vector registers


def _sum_each(builder: Any, vectors: list[Any]) -> Any:
    """One short vector that holds the sum of each of the GROUP vectors."""

    def fold(left: Any, right: Any, run: int, size: int) -> Any:
        low = [i for i in range(size) if i // run % 2 == 0]
        high = [i + run for i in low]
        return builder.fadd(shuffle(builder, left, right, low), shuffle(builder, left, right, high))

    first, second = (fold(vectors[i], vectors[i + 1], LANES // 2, 2 * LANES) for i in (0, 2))
    merged = fold(first, second, LANES // 4, 2 * LANES)
    return merged if LANES == GROUP else fold(merged, merged, 1, LANES)


def _emit_tile(context: Any, builder: Any, kinds: Any, args: Any, first: Any, width: int) -> None:
    weights, rows, count, sums, column, picks = args
    integer, is_picked = first.type, kinds[-1] != types.none

    def at(matrix: Any, row: Any, offset: Any) -> Any:
        return address(context, builder, kinds[1], matrix, row, offset)

    tile = [
        [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(GROUP)]
        for _ in range(width)
    ]
    step = integer(1 if is_picked else LANES)
    with cgutils.for_range_slice(builder, integer(0), count, step) as (j, _):
        if is_picked:
            start = context.make_array(kinds[-1])(context, builder, picks).data
            j = builder.zext(builder.load(builder.gep(start, [j])), integer)
        # The shorter side is held and the longer streams past it, or 16 registers would not do.
        factors = [at(weights, integer(q), j) for q in range(GROUP)]
        values = [at(rows, builder.add(first, integer(k)), j) for k in range(width)]
        held, streamed, slots = factors, values, tile
        if width < GROUP:
            held, streamed, slots = values, factors, list(map(list, zip(*tile, strict=True)))
        held = [load_at(builder, pointer) for pointer in held]
        for pointer, line in zip(streamed, slots, strict=True):
            passing = load_at(builder, pointer)
            for vector, slot in zip(held, line, strict=True):
                added = call_llvm(builder, "fmuladd", vector, passing, builder.load(slot))
                builder.store(added, slot)
    for k, slots in enumerate(tile):
        target = at(sums, builder.add(first, integer(k)), column)
        before = load_at(builder, target, ir.VectorType(ir.DoubleType(), GROUP))
        added = _sum_each(builder, [builder.load(slot) for slot in slots])
        store_at(builder, target, builder.fadd(before, added))


@intrinsic
def add_picked_products(
    _: Any, weights: Any, rows: Any, count: Any, sums: Any, column: Any, picks: Any
) -> Any:
    """As `add_products`, over the vectors that start at the columns `picks[:count]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.extract_value(context.make_array(rows)(context, builder, args[1]).shape, 0)
        integer = size.type
        with cgutils.for_range_slice(builder, integer(0), size, integer(_WIDEST)) as (first, _):
            left = builder.sub(size, first)
            for width in range(1, _WIDEST + 1):
                relation = ">=" if width == _WIDEST else "=="
                with builder.if_then(builder.icmp_signed(relation, left, integer(width))):
                    _emit_tile(context, builder, signature.args, args, first, width)
        return context.get_dummy_value()

    return types.void(weights, rows, types.intp, sums, types.intp, picks), generate


@inlined
def add_products(weights: Any, rows: Any, count: int, sums: Any, column: int) -> None:
    """`sums[k, column + q] += weights[q, :count] @ rows[k, :count]`, for each q in a GROUP."""
    add_picked_products(weights, rows, count, sums, column, None)


@intrinsic
def store_group(_: Any, weights: Any, column: Any, vectors: Any) -> Any:
    """Store a vector in each of the GROUP rows. Returns 1 if any lane of any is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix, at, group = args
        words = ir.VectorType(at.type, LANES)
        union = words(None)
        for q, vector in enumerate(cgutils.unpack_tuple(builder, group)):
            store_at(builder, address(context, builder, weights, matrix, at.type(q), at), vector)
            union = builder.or_(union, builder.bitcast(vector, words))
        bits = builder.bitcast(builder.icmp_unsigned("!=", union, words(None)), ir.IntType(LANES))
        return builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), at.type)

    return types.intp(weights, types.intp, vectors), generate
