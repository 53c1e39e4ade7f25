"""Emits the hottest loops: products of a few rows of weights with many rows of values.

Each is a small matrix product. It is cut into tiles whose sums all stay in vector registers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .lanes import (
    LANES,
    VECTOR,
    address,
    call_llvm,
    intrinsic,
    load_at,
    repeated,
    shuffle,
    store_at,
)

GROUP = 4  # A tile has this many rows of weights.
_WIDEST = 6 if LANES == 8 else 3  # GROUP times this many sums fit in the vector registers.
_MOST_TERMS = 7  # Two sets of this many sums, a weight and a monomial fill sixteen registers.


def sum_each(builder: Any, vectors: list[Any]) -> Any:
    """Returns a vector of GROUP lanes, which hold the totals of GROUP vectors."""

    def fold(left: Any, right: Any, run: int, size: int) -> Any:
        low = [i for i in range(size) if i // run % 2 == 0]
        high = [i + run for i in low]
        return builder.fadd(shuffle(builder, left, right, low), shuffle(builder, left, right, high))

    first, second = (fold(vectors[i], vectors[i + 1], LANES // 2, 2 * LANES) for i in (0, 2))
    merged = fold(first, second, LANES // 4, 2 * LANES)
    return merged if LANES == GROUP else fold(merged, merged, 1, LANES)


@contextmanager
def rolled_range(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emits a loop from 0 that runs at least once. It is short, so it is never unrolled."""
    before = builder.block
    body, done = builder.append_basic_block("body"), builder.append_basic_block("done")
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(stop.type)
    index.add_incoming(stop.type(0), before)
    yield index
    following = builder.add(index, stop.type(step), flags=("nsw",))
    index.add_incoming(following, builder.block)
    branch = builder.cbranch(builder.icmp_signed("<", following, stop), body, done)
    module = builder.module
    # LLVM requires a loop's metadata to begin with a reference to itself.
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])
    branch.set_metadata("llvm.loop", loop)
    builder.position_at_end(done)


def _emit_tile(context: Any, builder: Any, kind: Any, args: Any, width: int) -> None:
    """Emits the part of `add_products` for `width` rows from `first`."""
    first, weights, rows, count, sums, column = args
    integer = first.type

    def at(matrix: Any, row: Any, offset: Any) -> Any:
        return address(context, builder, kind, matrix, row, offset)

    tile = [
        [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(GROUP)]
        for _ in range(width)
    ]
    with cgutils.for_range_slice(builder, integer(0), count, integer(LANES)) as (j, _):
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
        added = sum_each(builder, [builder.load(slot) for slot in slots])
        store_at(builder, target, builder.fadd(before, added))


def _emit_picked_tile(context: Any, builder: Any, kind: Any, args: Any, width: int) -> None:
    """Emits the part of `add_picked_products` for `width` rows from `first`."""
    first, weights, rows, count, sums, column, picks = args
    integer = first.type
    picks = context.make_array(types.uint32[::1])(context, builder, picks).data

    def at(matrix: Any, row: Any, offset: Any) -> Any:
        return address(context, builder, kind, matrix, row, offset)

    terms = [builder.add(first, integer(k)) for k in range(width)]
    # Few sums would wait on their own additions, so odd and even picks have a set each.
    sets = [[cgutils.alloca_once_value(builder, VECTOR(None)) for _ in terms] for _ in range(2)]
    with rolled_range(builder, count, len(sets)) as index:
        for i, slots in enumerate(sets):
            pick = builder.add(index, integer(i))
            j = builder.zext(builder.load(builder.gep(picks, [pick])), integer)
            weight = load_at(builder, at(weights, integer(0), builder.mul(pick, integer(LANES))))
            for k, slot in zip(terms, slots, strict=True):
                value = repeated(builder, builder.load(at(rows, k, j)))
                builder.store(
                    call_llvm(builder, "fmuladd", weight, value, builder.load(slot)), slot
                )
    for k, *slots in zip(terms, *sets, strict=True):
        target = at(sums, k, column)
        added = reduce(builder.fadd, map(builder.load, slots))
        store_at(builder, target, builder.fadd(load_at(builder, target), added))


def _tiled(rows: Any, emit: Any, widest: int) -> Any:
    """Returns a code generator that covers `rows` with tiles, each at most `widest` rows wide."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.extract_value(context.make_array(rows)(context, builder, args[1]).shape, 0)
        integer = size.type
        with cgutils.for_range_slice(builder, integer(0), size, integer(widest)) as (first, _):
            left = builder.sub(size, first)
            for width in range(1, widest + 1):
                relation = ">=" if width == widest else "=="
                with builder.if_then(builder.icmp_signed(relation, left, integer(width))):
                    emit(context, builder, rows, (first, *args), width)
        return context.get_dummy_value()

    return generate


@intrinsic
def add_products(_: Any, weights: Any, rows: Any, count: Any, sums: Any, column: Any) -> Any:
    """Adds `weights[q, :count] @ rows[k, :count]` to `sums[k, column + q]`, for q < GROUP."""
    signature = types.void(weights, rows, types.int64, sums, types.int64)
    return signature, _tiled(rows, _emit_tile, _WIDEST)


@intrinsic
def add_picked_products(
    _: Any, weights: Any, rows: Any, count: Any, sums: Any, column: Any, picks: Any
) -> Any:
    """Adds `weights[0, i * LANES + q] * rows[k, picks[i]]` to `sums[k, column + q]`.

    Here q runs over the lanes, and i up to `count`, which is rounded up to an even number. `count`
    must be positive.
    """
    signature = types.void(weights, rows, types.int64, sums, types.int64, types.uint32[::1])
    return signature, _tiled(rows, _emit_picked_tile, _MOST_TERMS)
