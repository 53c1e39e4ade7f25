"""The sums over one window, as straight code for each number of axes, degree and kernel.

A window in a small sample holds a few dozen vectors of rows, so a loop driven by index tables
would spend most of its time on the tables. Here every sum has a register of its own. The code is
a few short loops, which compile in a fraction of a second.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from .compiling import compile_cached
from .internals import call_native, native_address
from .lanes import LANES, VECTOR, call_llvm, intrinsic, load_at, pack, shuffle, store_at
from .products import GROUP, sum_each
from .runs import RUN_WIDTH

_RIM = 1 - 1e-14  # a row exactly on the rim stays outside, whichever way it rounds

_TILE = 20 if LANES == 8 else 8  # sums that one loop keeps in registers, in whole GROUPs
_STEP = 4  # powers of an axis go up by so many at a time, which saves most products
_WORD = ir.IntType(64)


class Sums(NamedTuple):
    """Of weight^weight_power x tilt^tilt_power x K^power x each monomial up to `order`."""

    order: int
    power: int
    weight_power: int
    class_power: int
    has_polynomial: bool = False  # if so, also times the square of a polynomial of half the order


class Form(NamedTuple):
    """All that the code depends on."""

    axes: int
    cone: int  # 1 where K is 1 - |u|, 0 where it is 1 - |u|^2
    has_weights: bool
    are_counts: bool  # then the square of a weight is its size
    has_class_weights: bool
    requests: tuple[Sums, ...]


class Moment(NamedTuple):
    request: int
    factors: tuple[int, ...]  # the monomial's axes, each as often as its power
    row: int  # among the sums of all the requests, each of which comes by rising degree


def _monomials(axes: int, order: int) -> list[tuple[int, ...]]:
    return [
        factors
        for degree in range(order + 1)
        for factors in itertools.combinations_with_replacement(range(axes), degree)
    ]


def moments_of(form: Form) -> list[Moment]:
    """In the order of the totals. Neighbours differ in the last axis, and so share a product."""
    pairs = [
        (i, factors)
        for i, request in enumerate(form.requests)
        for factors in _monomials(form.axes, request.order)
    ]
    moments = [Moment(*pair, row) for row, pair in enumerate(pairs)]
    return sorted(moments, key=lambda m: (m.request, *map(m.factors.count, range(form.axes))))


class _Writer:
    """Writes the loops. Its arguments are those of `sum_window`."""

    def __init__(self, builder: Any, form: Form, args: Any) -> None:
        self.builder, self.form = builder, form
        self.count, self.stride = args[1], args[5]
        self.run, self.near, self.point, self.polynomial, self.scales, self.totals = (
            builder.inttoptr(args[i], ir.DoubleType().as_pointer()) for i in (0, 2, 3, 4, 6, 7)
        )
        self.lines = form.axes + form.has_weights + form.has_class_weights
        self.per_bandwidth = [self._number(self.scales, a) for a in range(form.axes)]
        self.per_scale = [self._number(self.scales, form.axes + a) for a in range(form.axes)]
        self.has_several_loops = len(moments_of(form)) > _TILE

    def _number(self, pointer: Any, index: int, stride: Any = None) -> Any:
        """In every lane."""
        at = _WORD(index) if stride is None else self.builder.mul(stride, _WORD(index))
        value = self.builder.load(self.builder.gep(pointer, [at]))
        one = self.builder.insert_element(VECTOR(ir.Undefined), value, ir.IntType(32)(0))
        return shuffle(self.builder, one, one, [0] * LANES)

    def _at(self, matrix: Any, line: int, column: Any) -> Any:
        return self.builder.gep(matrix, [self.builder.add(column, _WORD(line * RUN_WIDTH))])

    def _vectors(self, count: Any) -> Any:
        return cgutils.for_range_slice(self.builder, _WORD(0), count, _WORD(LANES))

    def _product(self, *factors: Any) -> Any:
        return functools.reduce(self.builder.fmul, factors, VECTOR(1.0))

    def _room(self, gaps: list[Any]) -> Any:
        """One less the squared distance in bandwidths. It is NaN past the last row."""
        room = VECTOR(_RIM)
        for gap, scale in zip(gaps, self.per_bandwidth, strict=True):
            scaled = self.builder.fmul(gap, scale)
            room = call_llvm(self.builder, "fmuladd", self.builder.fneg(scaled), scaled, room)
        return room

    def gather(self) -> Any:
        """Move the window's rows to the front of `near`, less the point, and count them."""
        builder, axes = self.builder, self.form.axes
        point = [self._number(self.point, a, self.stride) for a in range(axes)]
        found = cgutils.alloca_once_value(builder, _WORD(0))
        with self._vectors(self.count) as (j, _):
            lines = [load_at(builder, self._at(self.run, i, j)) for i in range(self.lines)]
            lines[:axes] = map(builder.fsub, lines, point)
            inside = builder.fcmp_ordered(">", self._room(lines[:axes]), VECTOR(None))
            at = builder.load(found)
            for i, line in enumerate(lines):
                store_at(builder, self._at(self.near, i, at), pack(builder, line, inside))
            bits = builder.zext(builder.bitcast(inside, ir.IntType(LANES)), _WORD)
            builder.store(builder.add(at, builder.ctpop(bits)), found)
        count = builder.load(found)
        store_at(builder, self._at(self.near, 0, count), VECTOR(float("nan")))
        return count

    def _kernel(self, gaps: list[Any], room: Any) -> Any:
        if not self.form.cone:
            return room
        scaled = list(map(self.builder.fmul, gaps, self.per_bandwidth))
        squared = functools.reduce(self.builder.fadd, map(self.builder.fmul, scaled, scaled))
        return self.builder.fsub(VECTOR(1.0), call_llvm(self.builder, "sqrt", squared))

    def _row_factors(self, request: Sums, j: Any) -> list[Any]:
        builder, form, factors = self.builder, self.form, []
        if form.has_weights:
            weight = load_at(builder, self._at(self.near, form.axes, j))
            if request.weight_power == 0:  # a row of weight zero is not counted
                factors = [builder.uitofp(builder.fcmp_ordered("!=", weight, VECTOR(None)), VECTOR)]
            elif form.are_counts and request.weight_power == 2:
                factors = [call_llvm(builder, "fabs", weight)]
            else:
                factors = [weight] * request.weight_power
        if form.has_class_weights:
            class_weight = load_at(builder, self._at(self.near, self.lines - 1, j))
            factors += [class_weight] * request.class_power
        return factors

    def _kept(self, line: int, j: Any, is_first: bool, make: Callable[[], Any]) -> Any:
        """The first loop over the window leaves a vector in a spare line, for the other loops."""
        spare = self._at(self.near, self.lines + line, j)
        if not is_first:
            return load_at(self.builder, spare)
        value = make()
        if self.has_several_loops:
            store_at(self.builder, spare, value)
        return value

    def _terms(self, j: Any, tile: list[Moment], is_first: bool) -> list[tuple[Any, Any]]:
        """For each moment, two vectors whose product is what the rows from `j` add to it."""
        builder, form = self.builder, self.form
        gaps = [load_at(builder, self._at(self.near, a, j)) for a in range(form.axes)]
        room = self._room(gaps)  # the compiler drops what a later loop does not use
        inside = builder.fcmp_ordered(">", room, VECTOR(None))

        def masked(vector: Any) -> Any:
            return builder.select(inside, vector, VECTOR(None))

        def offset(axis: int) -> Any:
            return masked(builder.fmul(gaps[axis], self.per_scale[axis]))

        offsets = [
            self._kept(a, j, is_first, functools.partial(offset, a)) for a in range(form.axes)
        ]
        kernel = self._kept(form.axes, j, is_first, lambda: masked(self._kernel(gaps, room)))

        @functools.cache
        def monomial(factors: tuple[int, ...]) -> Any:
            if len(factors) < 2:
                return offsets[factors[0]] if factors else VECTOR(1.0)
            half = len(factors) // 2  # halves keep the chains of products short
            return builder.fmul(monomial(factors[:half]), monomial(factors[half:]))

        def polynomial() -> Any:
            value = VECTOR(None)
            for k, factors in enumerate(_monomials(form.axes, form.requests[0].order // 2)):
                coefficient = self._number(self.polynomial, k, self.stride)
                value = call_llvm(builder, "fmuladd", coefficient, monomial(factors), value)
            return value

        @functools.cache
        def weighted(index: int, factors: tuple[int, ...]) -> Any:
            if factors:
                step = _STEP if factors[-_STEP:] == factors[-1:] * _STEP else 1
                return builder.fmul(weighted(index, factors[:-step]), monomial(factors[-step:]))
            request = form.requests[index]
            parts = [kernel] * request.power or [masked(VECTOR(1.0))]
            if request.has_polynomial:
                parts += [self._kept(form.axes + 1, j, is_first, polynomial)] * 2
            return self._product(*parts, *self._row_factors(request, j))

        def split(moment: Moment) -> tuple[Any, Any]:
            cut = len(moment.factors) - moment.factors.count(form.axes - 1) % _STEP
            return weighted(moment.request, moment.factors[:cut]), monomial(moment.factors[cut:])

        return list(map(split, tile))

    def add_tile(self, count: Any, first: int, tile: list[Moment]) -> None:
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in tile]
        with self._vectors(count) as (j, _):
            for own, pair in zip(sums, self._terms(j, tile, first == 0), strict=True):
                builder.store(call_llvm(builder, "fmuladd", *pair, builder.load(own)), own)
        vectors = [*map(builder.load, sums), *[VECTOR(None)] * (-len(sums) % GROUP)]
        for k in range(0, len(vectors), GROUP):
            target = builder.gep(self.totals, [_WORD(first + k)])
            added = sum_each(builder, vectors[k : k + GROUP])
            store_at(builder, target, builder.fadd(load_at(builder, target, added.type), added))


class _FormType(types.Type):
    """Carries a form to the compiler. Its value is never read."""

    def __init__(self, form: Form) -> None:
        self.form = form
        super().__init__(name=repr(form))


register_model(_FormType)(models.OpaqueModel)

_ARGUMENTS = types.UniTuple(types.int64, 8)


@intrinsic
def _written(_: Any, kind: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        writer = _Writer(builder, kind.form, cgutils.unpack_tuple(builder, args[1]))
        count, moments = writer.gather(), moments_of(kind.form)
        for first in range(0, len(moments), _TILE):
            writer.add_tile(count, first, moments[first : first + _TILE])
        return count

    return types.int64(kind, arguments), generate


def _window(form: Any, arguments: Any) -> int:
    return _written(form, arguments)


@functools.cache
def _compiled(form: Form) -> Any:
    signature = types.int64(_FormType(form), _ARGUMENTS)
    # With no licence to fuse operations, a moment has the same bits in every form that has it.
    return compile_cached(_window, "", signature, no_cpython_wrapper=True, fastmath=False)


def code_for(form: Form) -> int:
    """The address that `sum_window` takes. Only a form of one request may have a polynomial."""
    return native_address(_compiled(form))


@intrinsic
def sum_window(_: Any, code: Any, arguments: Any) -> Any:
    """Add a window's sums to the totals, and return how many rows it holds.

    The arguments are `run`, `count`, `near`, `point`, `polynomial`, `stride`, `scales` and
    `totals`, all addresses but the count and the stride. `run` holds `count` rows, as `load_run`
    leaves them, and then a vector of NaN in its first line. `near` is left in the same state with
    the window's rows, less the point, so it can be the `run` of a smaller window about zero. It
    needs `axes + 2` spare lines. The values of the point and of the polynomial lie `stride` apart.
    `scales` holds one over each bandwidth, and then one over each unit.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        called = types.int64(types.none, _ARGUMENTS)
        values = context.get_dummy_value(), args[1]
        return call_native(context, builder, args[0], called, values)[1]

    return types.int64(types.int64, _ARGUMENTS), generate
