"""Lists the rows that lie in some window of a vector of query points, and weighs them.

The test is in single precision, which doubles its speed. It only chooses rows, and its callers
leave it a margin, so the sums lose nothing by it. The listed rows are called picks.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .lanes import LANES, address, call_llvm, emit_larger, intrinsic, load_at, repeated, store_at
from .products import rolled_range

_SINGLES = ir.VectorType(ir.FloatType(), 2 * LANES)
_BYTE = ir.IntType(8)
MOST_TESTED = 2048  # One call of `pick_rows` tests at most this many rows.
_VECTORS = 2  # So many vectors of rows are tested together, to share each coefficient's load.
TESTED_TOGETHER = _VECTORS * _SINGLES.count
_SPARE_PICKS = 8  # A list of picks ends in this many zeros, which loops may run into.
_MOST_HELD = 6  # So many factors can stay in registers while the picks stream past.
# For each byte, this table holds the positions of its set bits, and then zeros.
_SET_BITS = b"".join(
    bytes(i for i in range(8) if byte >> i & 1).ljust(8, b"\0") for byte in range(256)
)


def _single_at(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Returns a pointer to a single, in a matrix of doubles whose rows are used to hold singles."""
    start = address(context, builder, kind, matrix, row, row.type(0))
    return builder.gep(builder.bitcast(start, _SINGLES.element.as_pointer()), [column])


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)


def _store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _list_set_bits(builder: Any, flags: Any, count: Any, picks: Any) -> Any:
    """Lists the positions of the set bits in `count` bytes, without a branch. Returns how many."""
    table = cgutils.global_constant(builder.module, "set_bits", cgutils.make_bytearray(_SET_BITS))
    word, entries = count.type, ir.VectorType(ir.IntType(32), 8)
    filled = cgutils.alloca_once_value(builder, word(0))
    origin = cgutils.alloca_once_value(builder, entries(None))
    with rolled_range(builder, count, TESTED_TOGETHER // 8) as first:
        for i in range(TESTED_TOGETHER // 8):
            bits = builder.zext(
                builder.load(builder.gep(flags, [builder.add(first, word(i))])), word
            )
            places = builder.gep(table, [word(0), builder.mul(bits, word(8))])
            places = builder.zext(_load(builder, places, ir.VectorType(_BYTE, 8)), entries)
            before, skipped = builder.load(filled), builder.load(origin)
            _store(builder, builder.gep(picks, [before]), builder.add(places, skipped))
            builder.store(builder.add(before, builder.ctpop(bits)), filled)
            builder.store(builder.add(skipped, entries([8] * 8)), origin)
    _store(builder, builder.gep(picks, [builder.load(filled)]), entries(None))
    return builder.load(filled)


@intrinsic
def store_singles(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Stores a vector in single precision, in one of the matrices that `pick_rows` reads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rounded = builder.fptrunc(args[3], ir.VectorType(ir.FloatType(), LANES))
        _store(builder, _single_at(context, builder, matrix, *args[:3]), rounded)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, value), generate


@intrinsic
def pick_rows(_: Any, kernel: Any, query: Any, rows: Any, count: Any, picks: Any) -> Any:
    """Lists in `picks` the rows that matter to some query, and returns how many there are.

    Row j is listed if, for one of the LANES queries q from `query` on,

        kernel[:-1, q] @ rows[:-1, j] + kernel[-1, q] > rows[-1, j]

    The j run up to `count`, which is at most MOST_TESTED, rounded up to a multiple of
    TESTED_TOGETHER.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        coefficients, query, matrix, count, listed = args
        word, width = count.type, _SINGLES.count
        height = builder.extract_value(context.make_array(rows)(context, builder, matrix).shape, 0)
        axes = builder.sub(height, word(1))
        listed = context.make_array(picks)(context, builder, listed).data
        flags = cgutils.alloca_once(builder, _BYTE, size=(MOST_TESTED + TESTED_TOGETHER) // 8)

        def coefficient(a: Any, q: int) -> Any:
            at = _single_at(context, builder, kernel, coefficients, a, builder.add(query, word(q)))
            return repeated(builder, builder.load(at), width)

        def values(a: Any, columns: list[Any]) -> list[Any]:
            places = (_single_at(context, builder, rows, matrix, a, j) for j in columns)
            return [_load(builder, place, _SINGLES) for place in places]

        def add_axis(a: Any, columns: list[Any], tile: list[list[Any]]) -> None:
            held = values(a, columns)
            for q, slots in enumerate(tile):
                factor = coefficient(a, q)
                for vector, slot in zip(held, slots, strict=True):
                    product = builder.fmul(factor, vector, flags=("contract",))
                    added = builder.fadd(product, builder.load(slot), flags=("contract",))
                    builder.store(added, slot)

        size = builder.lshr(builder.add(count, word(7)), word(3))
        with rolled_range(builder, size, TESTED_TOGETHER // 8) as byte:
            j = builder.mul(byte, word(8))
            columns = [builder.add(j, word(i)) for i in range(0, TESTED_TOGETHER, width)]
            constants = [coefficient(axes, q) for q in range(LANES)]
            tile = [[cgutils.alloca_once_value(builder, c) for _ in columns] for c in constants]
            with builder.if_then(cgutils.is_not_null(builder, axes), likely=True):
                last = builder.sub(axes, word(1))
                # Doing one axis outside the loop saves copying the constants.
                add_axis(last, columns, tile)
                has_more = cgutils.is_not_null(builder, last)
                with builder.if_then(has_more, likely=True), rolled_range(builder, last) as a:
                    add_axis(a, columns, tile)
            for i, threshold in enumerate(values(axes, columns)):
                best = [builder.load(slots[i]) for slots in tile]
                while len(best) > 1:
                    a, b, *best = best
                    best.append(emit_larger(builder, a, b))
                bits = builder.bitcast(
                    builder.fcmp_ordered(">", best[0], threshold), ir.IntType(width)
                )
                _store(builder, builder.gep(flags, [builder.add(byte, word(i * width // 8))]), bits)
        # Listing in the same loop would make one chain of steps too long to overlap with the next.
        return _list_set_bits(builder, flags, size, listed)

    return types.int64(kernel, types.int64, rows, types.int64, picks), generate


@intrinsic
def combine_picked(
    _: Any, factors: Any, query: Any, rows: Any, picks: Any, count: Any, limits: Any, out: Any
) -> Any:
    """Stores a vector in `out` for each pick j, with `factors[:, q] @ rows[:, j]` in lane q.

    The q are the LANES queries from `query` on. `limits` holds two vectors: the value that each sum
    starts from, and a floor on the result. `count`, the number of picks, must be positive. `rows`
    may have more rows than `factors`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        coefficients, query, matrix, listed, count, ends, results = args
        word, (initial, floor) = count.type, cgutils.unpack_tuple(builder, ends)
        shape = context.make_array(factors)(context, builder, coefficients).shape
        height = builder.extract_value(shape, 0)
        listed = context.make_array(picks)(context, builder, listed).data

        def factor(k: Any) -> Any:
            return load_at(builder, address(context, builder, factors, coefficients, k, query))

        def pick(i: Any) -> Any:
            return builder.zext(builder.load(builder.gep(listed, [i])), word)

        def added(vector: Any, k: Any, j: Any, before: Any) -> Any:
            value = builder.load(address(context, builder, rows, matrix, k, j))
            return call_llvm(builder, "fmuladd", vector, repeated(builder, value), before)

        def finish(i: Any, result: Any) -> None:
            place = address(context, builder, out, results, word(0), builder.mul(i, word(LANES)))
            store_at(builder, place, emit_larger(builder, result, floor))

        for size in range(1, _MOST_HELD + 1):
            with builder.if_then(builder.icmp_signed("==", height, word(size))):
                held = [factor(word(k)) for k in range(size)]
                with rolled_range(builder, count) as i:
                    j, result = pick(i), initial
                    for k, vector in enumerate(held):
                        result = added(vector, word(k), j, result)
                    finish(i, result)
        # If the factors do not fit in registers, they stream past a few picks instead.
        are_many = builder.icmp_signed(">", height, word(_MOST_HELD))
        with builder.if_then(are_many), rolled_range(builder, count, _SPARE_PICKS) as first:
            places = [builder.add(first, word(i)) for i in range(_SPARE_PICKS)]
            tile = [(pick(i), cgutils.alloca_once_value(builder, initial)) for i in places]
            with rolled_range(builder, height) as k:
                vector = factor(k)
                for j, slot in tile:
                    builder.store(added(vector, k, j, builder.load(slot)), slot)
            for i, (_, slot) in zip(places, tile, strict=True):
                finish(i, builder.load(slot))
        return context.get_dummy_value()

    return types.void(factors, types.int64, rows, picks, types.int64, limits, out), generate
