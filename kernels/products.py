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


def _emit_tile(context: Any, builder: Any, kind: Any, args: Any, width: int) -> None:
    weights, rows, first, count, sums, column = args
    integer = first.type

    def at(matrix: Any, row: Any, offset: Any) -> Any:
        return address(context, builder, kind, matrix, row, offset)

    tile = [
        [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(GROUP)]
        for _ in range(width)
    ]
    with cgutils.for_range_slice(builder, integer(0), count, integer(LANES)) as (j, _):
        factors = [load_at(builder, at(weights, integer(q), j)) for q in range(GROUP)]
        for k, slots in enumerate(tile):
            row = load_at(builder, at(rows, builder.add(first, integer(k)), j))
            for factor, slot in zip(factors, slots, strict=True):
                builder.store(call_llvm(builder, "fmuladd", factor, row, builder.load(slot)), slot)
    for k, slots in enumerate(tile):
        target = at(sums, builder.add(first, integer(k)), column)
        before = load_at(builder, target, ir.VectorType(ir.DoubleType(), GROUP))
        added = _sum_each(builder, [builder.load(slot) for slot in slots])
        store_at(builder, target, builder.fadd(before, added))


@intrinsic
def _add_tile(
    _: Any, width: Any, weights: Any, rows: Any, first: Any, count: Any, sums: Any, column: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for case in range(1, _WIDEST + 1):
            with builder.if_then(builder.icmp_signed("==", args[0], args[0].type(case))):
                _emit_tile(context, builder, rows, args[1:], case)
        return context.get_dummy_value()

    index = types.intp
    return types.void(index, weights, rows, index, index, sums, index), generate


@inlined
def add_products(weights: Any, rows: Any, count: int, sums: Any, column: int) -> None:
    """`sums[k, column + q] += weights[q, :count] @ rows[k, :count]`, for each q in a GROUP."""
    for first in range(0, len(rows), _WIDEST):
        _add_tile(min(_WIDEST, len(rows) - first), weights, rows, first, count, sums, column)
