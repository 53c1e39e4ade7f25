"""The hot loop: dot products of a few weight rows with many rows, tiled in registers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .lanes import LANES, VECTOR, address, call_llvm, declare, intrinsic, load_at, shuffle, store_at

GROUP = 4  # weight rows in a tile
MOST_PICKED = 64 * LANES  # columns, when each bit of a word picks a vector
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


def _next_pick(builder: Any, picks: Any) -> tuple[Any, Any]:
    word, flag = picks.type, ir.IntType(1)
    lowest = builder.call(declare(builder, "cttz.i64", word, word, flag), [picks, flag(1)])
    return builder.mul(lowest, word(LANES)), builder.and_(picks, builder.sub(picks, word(1)))


@intrinsic
def next_pick(_: Any, picks: Any) -> Any:
    """The first column of the vector that the lowest set bit picks, and the other bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, _next_pick(builder, *args))

    return types.UniTuple(types.int64, 2)(types.int64), generate


@contextmanager
def _picked_columns(builder: Any, picks: Any) -> Iterator[Any]:
    left = cgutils.alloca_once_value(builder, picks)
    test, body, done = map(builder.append_basic_block, ("test", "body", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(cgutils.is_not_null(builder, builder.load(left)), body, done)
    builder.position_at_end(body)
    column, others = _next_pick(builder, builder.load(left))
    builder.store(others, left)
    yield column
    builder.branch(test)
    builder.position_at_end(done)


@contextmanager
def _leading_columns(builder: Any, count: Any) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, count.type(0), count, count.type(LANES)) as (column, _):
        yield column


def _emit_tile(context: Any, builder: Any, kind: Any, args: Any, width: int, loop: Any) -> None:
    first, weights, rows, chosen, sums, column = args
    integer = first.type

    def at(matrix: Any, row: Any, offset: Any) -> Any:
        return address(context, builder, kind, matrix, row, offset)

    tile = [
        [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(GROUP)]
        for _ in range(width)
    ]
    with loop(builder, chosen) as j:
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


def _tiled(weights: Any, rows: Any, sums: Any, loop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.extract_value(context.make_array(rows)(context, builder, args[1]).shape, 0)
        integer = size.type
        with cgutils.for_range_slice(builder, integer(0), size, integer(_WIDEST)) as (first, _):
            left = builder.sub(size, first)
            for width in range(1, _WIDEST + 1):
                relation = ">=" if width == _WIDEST else "=="
                with builder.if_then(builder.icmp_signed(relation, left, integer(width))):
                    _emit_tile(context, builder, rows, (first, *args), width, loop)
        return context.get_dummy_value()

    return types.void(weights, rows, types.int64, sums, types.int64), generate


@intrinsic
def add_products(_: Any, weights: Any, rows: Any, count: Any, sums: Any, column: Any) -> Any:
    """`sums[k, column + q] += weights[q, :count] @ rows[k, :count]`, for each q in a GROUP."""
    return _tiled(weights, rows, sums, _leading_columns)


@intrinsic
def add_picked_products(_: Any, weights: Any, rows: Any, picks: Any, sums: Any, column: Any) -> Any:
    """As `add_products`, over the vectors of columns whose bits are set in `picks`."""
    return _tiled(weights, rows, sums, _picked_columns)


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
