"""Writes the code that sums one window's moments, for each number of axes, degree and kernel.

With u = (z - x) / bandwidth, the window about a point x holds the rows z with |u| < 1. Its moments
are the sums over those rows of

    weight^a x class weight^b x K(u)^power x p((z - x) / scale)

for each monomial p up to some order. With a = b = 1, the numerator's moments up to the degree are
V, and the denominator's up to twice the degree are the entries of S. The variance needs a = 2.

A window in a small sample holds a few dozen vectors of rows, so a loop driven by index tables would
spend most of its time on the tables. Here every sum has a register of its own. The code is a few
short loops, which compile in a fraction of a second.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .compiling import compile_cached
from .internals import NO_WRAPPERS, call_native, native_address
from .lanes import LANES, VECTOR, call_llvm, intrinsic, load_at, pack, repeated, store_at
from .polynomials import list_monomials
from .products import GROUP, sum_each
from .runs import RUN_WIDTH
from .scan import RIM

# One loop keeps so many sums in registers. It is a multiple of GROUP.
_TILE = 20 if LANES == 8 else 8
_STEP = 4  # The powers of an axis go up by so many at a time, which saves most products.
_WORD = ir.IntType(64)


class MomentSpec(NamedTuple):
    """One family of moments: the monomials up to `order`, under the powers named here."""

    order: int
    power: int  # This is the power of K. With 0, the sums only count the rows inside.
    weight_power: int
    class_power: int
    # If so, each row also counts by the square of a polynomial of half the order.
    has_polynomial: bool = False


class WindowSpec(NamedTuple):
    """Everything that the written code depends on."""

    axes: int
    cone: int  # This is 1 where K is 1 - |u|, and 0 where it is 1 - |u|^2.
    has_weights: bool
    are_counts: bool  # If so, a weight's absolute value stands for its square.
    has_class_weights: bool
    requests: tuple[MomentSpec, ...]


class Moment(NamedTuple):
    """One of the sums that the code makes."""

    request: int  # This indexes `WindowSpec.requests`.
    factors: tuple[int, ...]  # This is the monomial, as in `list_monomials`.
    row: int  # The results list each request in turn, by rising degree. This is its row there.


def moments_of(spec: WindowSpec) -> list[Moment]:
    """Returns the moments in the order that the code sums them.

    Neighbours differ only in the last axis, and so share a product.
    """
    pairs = [
        (i, factors)
        for i, request in enumerate(spec.requests)
        for factors in list_monomials(spec.axes, request.order)
    ]
    moments = [Moment(*pair, row) for row, pair in enumerate(pairs)]
    return sorted(moments, key=lambda m: (m.request, *map(m.factors.count, range(spec.axes))))


class _Writer:
    """Writes the loops for one `WindowSpec`. Its `args` are the arguments of `sum_window`."""

    def __init__(self, builder: Any, spec: WindowSpec, args: Any) -> None:
        self.builder, self.spec = builder, spec
        self.count, self.stride = args[1], args[5]
        self.run, self.near, self.point, self.polynomial, self.scales, self.totals = (
            builder.inttoptr(args[i], ir.DoubleType().as_pointer()) for i in (0, 2, 3, 4, 6, 7)
        )
        self.lines = spec.axes + spec.has_weights + spec.has_class_weights
        self.per_bandwidth = [self._number(self.scales, a) for a in range(spec.axes)]
        self.per_scale = [self._number(self.scales, spec.axes + a) for a in range(spec.axes)]
        self.has_several_loops = len(moments_of(spec)) > _TILE

    def _number(self, pointer: Any, index: int, stride: Any = None) -> Any:
        """Returns a vector that has `pointer[index * stride]` in every lane."""
        at = _WORD(index) if stride is None else self.builder.mul(stride, _WORD(index))
        return repeated(self.builder, self.builder.load(self.builder.gep(pointer, [at])))

    def _at(self, matrix: Any, line: int, column: Any) -> Any:
        return self.builder.gep(matrix, [self.builder.add(column, _WORD(line * RUN_WIDTH))])

    def _vectors(self, count: Any) -> Any:
        return cgutils.for_range_slice(self.builder, _WORD(0), count, _WORD(LANES))

    def _product(self, *factors: Any) -> Any:
        return functools.reduce(self.builder.fmul, factors, VECTOR(1.0))

    def _room(self, gaps: list[Any]) -> Any:
        """Returns 1 - |u|^2, which is NaN past the last row."""
        room = VECTOR(RIM)
        for gap, scale in zip(gaps, self.per_bandwidth, strict=True):
            scaled = self.builder.fmul(gap, scale)
            room = call_llvm(self.builder, "fmuladd", self.builder.fneg(scaled), scaled, room)
        return room

    def gather(self) -> Any:
        """Moves the window's rows, less the point, to the front of `near`. Returns how many."""
        builder, axes = self.builder, self.spec.axes
        point = [self._number(self.point, a, self.stride) for a in range(axes)]
        filled = cgutils.alloca_once_value(builder, _WORD(0))
        with self._vectors(self.count) as (j, _):
            lines = [load_at(builder, self._at(self.run, i, j)) for i in range(self.lines)]
            lines[:axes] = map(builder.fsub, lines, point)
            inside = builder.fcmp_ordered(">", self._room(lines[:axes]), VECTOR(None))
            at = builder.load(filled)
            for i, line in enumerate(lines):
                store_at(builder, self._at(self.near, i, at), pack(builder, line, inside))
            bits = builder.zext(builder.bitcast(inside, ir.IntType(LANES)), _WORD)
            builder.store(builder.add(at, builder.ctpop(bits)), filled)
        count = builder.load(filled)
        store_at(builder, self._at(self.near, 0, count), VECTOR(float("nan")))
        return count

    def _kernel(self, gaps: list[Any], room: Any) -> Any:
        if not self.spec.cone:
            return room
        scaled = list(map(self.builder.fmul, gaps, self.per_bandwidth))
        squared = functools.reduce(self.builder.fadd, map(self.builder.fmul, scaled, scaled))
        return self.builder.fsub(VECTOR(1.0), call_llvm(self.builder, "sqrt", squared))

    def _row_factors(self, request: MomentSpec, j: Any) -> list[Any]:
        """Returns the powers of the row weights and class weights, as vectors to multiply."""
        builder, spec, factors = self.builder, self.spec, []
        if spec.has_weights:
            weight = load_at(builder, self._at(self.near, spec.axes, j))
            if request.weight_power == 0:  # A row of weight zero is not counted.
                factors = [builder.uitofp(builder.fcmp_ordered("!=", weight, VECTOR(None)), VECTOR)]
            elif spec.are_counts and request.weight_power == 2:
                factors = [call_llvm(builder, "fabs", weight)]
            else:
                factors = [weight] * request.weight_power
        if spec.has_class_weights:
            class_weight = load_at(builder, self._at(self.near, self.lines - 1, j))
            factors += [class_weight] * request.class_power
        return factors

    def _kept(self, line: int, j: Any, is_first: bool, make: Callable[[], Any]) -> Any:
        """Returns `make()` in the first loop, which keeps it in a spare line for later loops."""
        spare = self._at(self.near, self.lines + line, j)
        if not is_first:
            return load_at(self.builder, spare)
        value = make()
        if self.has_several_loops:
            store_at(self.builder, spare, value)
        return value

    def _terms(self, j: Any, tile: list[Moment], is_first: bool) -> list[tuple[Any, Any]]:
        """Returns two vectors for each moment, whose product the rows from `j` add to it."""
        builder, spec = self.builder, self.spec
        gaps = [load_at(builder, self._at(self.near, a, j)) for a in range(spec.axes)]
        room = self._room(gaps)  # The compiler drops whatever a later loop does not use.
        inside = builder.fcmp_ordered(">", room, VECTOR(None))

        def masked(vector: Any) -> Any:
            return builder.select(inside, vector, VECTOR(None))

        def offset(axis: int) -> Any:
            return masked(builder.fmul(gaps[axis], self.per_scale[axis]))

        offsets = [
            self._kept(a, j, is_first, functools.partial(offset, a)) for a in range(spec.axes)
        ]
        kernel = self._kept(spec.axes, j, is_first, lambda: masked(self._kernel(gaps, room)))

        @functools.cache
        def monomial(factors: tuple[int, ...]) -> Any:
            if len(factors) < 2:
                return offsets[factors[0]] if factors else VECTOR(1.0)
            half = len(factors) // 2  # Halving keeps the chains of products short.
            return builder.fmul(monomial(factors[:half]), monomial(factors[half:]))

        def polynomial() -> Any:
            value = VECTOR(None)
            for k, factors in enumerate(list_monomials(spec.axes, spec.requests[0].order // 2)):
                coefficient = self._number(self.polynomial, k, self.stride)
                value = call_llvm(builder, "fmuladd", coefficient, monomial(factors), value)
            return value

        @functools.cache
        def weighted(index: int, factors: tuple[int, ...]) -> Any:
            if factors:
                step = _STEP if factors[-_STEP:] == factors[-1:] * _STEP else 1
                return builder.fmul(weighted(index, factors[:-step]), monomial(factors[-step:]))
            request = spec.requests[index]
            parts = [kernel] * request.power if request.power else [masked(VECTOR(1.0))]
            if request.has_polynomial:
                parts += [self._kept(spec.axes + 1, j, is_first, polynomial)] * 2
            return self._product(*parts, *self._row_factors(request, j))

        def split(moment: Moment) -> tuple[Any, Any]:
            cut = len(moment.factors) - moment.factors.count(spec.axes - 1) % _STEP
            return weighted(moment.request, moment.factors[:cut]), monomial(moment.factors[cut:])

        return list(map(split, tile))

    def add_tile(self, count: Any, first: int, tile: list[Moment]) -> None:
        """Writes a loop that adds a tile of moments to the totals from `first` on."""
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in tile]
        with self._vectors(count) as (j, _):
            for slot, pair in zip(sums, self._terms(j, tile, first == 0), strict=True):
                builder.store(call_llvm(builder, "fmuladd", *pair, builder.load(slot)), slot)
        vectors = [*map(builder.load, sums), *[VECTOR(None)] * (-len(sums) % GROUP)]
        for k in range(0, len(vectors), GROUP):
            target = builder.gep(self.totals, [_WORD(first + k)])
            added = sum_each(builder, vectors[k : k + GROUP])
            store_at(builder, target, builder.fadd(load_at(builder, target, added.type), added))


class _SpecType(types.Type):
    """A Numba type that carries a `WindowSpec` to the compiler. Its value is never read."""

    def __init__(self, spec: WindowSpec) -> None:
        self.spec = spec
        super().__init__(name=repr(spec))


register_model(_SpecType)(models.OpaqueModel)

_ARGUMENTS = types.UniTuple(types.int64, 8)


@intrinsic
def _written(_: Any, kind: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        writer = _Writer(builder, kind.spec, cgutils.unpack_tuple(builder, args[1]))
        count, moments = writer.gather(), moments_of(kind.spec)
        for first in range(0, len(moments), _TILE):
            writer.add_tile(count, first, moments[first : first + _TILE])
        return count

    return types.int64(kind, arguments), generate


def _window(spec: Any, arguments: Any) -> int:
    return _written(spec, arguments)


@functools.cache
def _compiled(spec: WindowSpec) -> Any:
    signature = types.int64(_SpecType(spec), _ARGUMENTS)
    # Without fast math, a moment has the same bits whichever others are summed with it.
    return compile_cached(_window, "", signature, fastmath=False, **NO_WRAPPERS)


def code_for(spec: WindowSpec) -> int:
    """Returns the address of the compiled code, for `sum_window`.

    A request may have a polynomial only if it is the only request.
    """
    return native_address(_compiled(spec))


@intrinsic
def sum_window(_: Any, code: Any, arguments: Any) -> Any:
    """Adds a window's sums to the totals, and returns how many rows it holds.

    `arguments` has these eight integers, of which all but `count` and `stride` are addresses:

    - `run` holds the rows as `load_run` leaves them, and then a vector of NaN in its first line.
    - `count` is the number of those rows.
    - `near` is left in the same state with the window's rows, less the point. So it can be the
      `run` of a smaller window about zero. It needs `axes + 2` spare lines.
    - `point` holds the point's coordinates.
    - `polynomial` holds its coefficients, if there are any.
    - `stride` is the step between the values in each of those two.
    - `scales` holds one over each bandwidth, and then one over each scale of the monomials.
    - `totals` holds the sums, in the order of `moments_of`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        called = types.int64(types.none, _ARGUMENTS)
        values = context.get_dummy_value(), args[1]
        return call_native(context, builder, args[0], called, values)[1]

    return types.int64(types.int64, _ARGUMENTS), generate
