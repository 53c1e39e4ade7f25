"""Builds and runs formulas: functions of a row, held as lists of simple steps.

One form serves three purposes. A compiled kernel runs it over many rows, `Formula.series`
differentiates it, and a file can hold it. `kernels.formula` defines the steps.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import eval_legendre

from ...kernels import formula as kernel
from ...kernels.formula import (
    ARCSINH,
    COLUMN,
    CUBICS,
    LOOKUP,
    ONE,
    PER_ROOT,
    PIECE,
    PRODUCT,
    SUM,
    WITHIN,
    WRAPPED,
)
from ...kernels.launch import task_count, workers_for
from ...kernels.products import GROUP
from .jets import Jets

_NO_MATRIX, _NO_STACK = np.empty((0, 0)), np.empty((0, 0, 0))


class FormulaSums(NamedTuple):
    """Weighted sums over rows, for each output of a formula."""

    curvature_sums: np.ndarray  # Each row is weighted by its curvature.
    score_sums: np.ndarray  # Each row is weighted by its score.
    products: np.ndarray  # This is the outputs' Gram matrix under the curvature, or is empty.


def _sum_tasks(rows: int, outputs: int, work_per_row: int) -> int:
    """Returns how many tasks share the rows of a sum.

    Each needs its own matrix of products, so they are few. Their number affects the rounding, so it
    does not depend on the threads.
    """
    if rows * work_per_row < 3e7:
        return 1
    if rows < 8000 or outputs > 700:
        return 2
    return 4 if rows < 60_000 else 8


class Formula(NamedTuple):
    """A function from a row's columns to some outputs. The fields are as in `FormulaJob`."""

    steps: np.ndarray
    numbers: np.ndarray
    table: np.ndarray
    outputs: np.ndarray

    @property
    def _work(self) -> int:
        """Returns a rough measure of the cost of one row, to decide on threads."""
        return 12 * (len(self.steps) + len(self.table) + len(self.outputs))

    def values(self, columns: np.ndarray, workers: int = 1) -> np.ndarray:
        """Returns the outputs at columns of shape (columns, rows), with shape (outputs, rows)."""
        rows, per_task = columns.shape[1], 32 * kernel.RUN
        out = np.empty((len(self.outputs), rows))
        if out.size:
            columns = np.ascontiguousarray(columns)
            job = kernel.FormulaJob(
                columns, *self, per_task, out, _NO_MATRIX, _NO_STACK, _NO_STACK, 0
            )
            workers = workers_for(4 * rows * self._work, workers)
            kernel.run_formula(job, task_count(rows, per_task), workers)
        return out

    def sums(
        self, columns: np.ndarray, weights: np.ndarray, products: bool, workers: int, known: int = 0
    ) -> FormulaSums:
        """Returns the outputs' sums, and their `products` if asked, without storing their values.

        `weights` has shape (2, rows), and holds each row's curvature and its score. The products
        among the first `known` outputs are not summed, and must be filled in by the caller.
        """
        rows, size = columns.shape[1], len(self.outputs)
        work_per_row = 4 * self._work + (size**2 - known**2 if products else 0)
        tasks = _sum_tasks(rows, size, work_per_row)
        margins = np.zeros((tasks, size, GROUP))
        square = np.zeros((tasks, size, size + GROUP)) if products else _NO_STACK
        per_task = task_count(rows, tasks)
        job = kernel.FormulaJob(
            columns, *self, per_task, _NO_MATRIX, weights, margins, square, known
        )
        kernel.run_formula(job, tasks, workers)
        margins, gram = margins.sum(0), _NO_MATRIX
        if products:
            upper = square.sum(0)[:, :size]
            gram = np.where(np.tri(size, dtype=bool), upper.T, upper)
        return FormulaSums(margins[:, 0], margins[:, 1], gram)

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        """Returns the outputs' Taylor series, (series terms, outputs, points), from the columns'.

        This is forward-mode automatic differentiation. Steps that are piecewise constant have no
        slope.
        """
        if len(jets) == 1:
            return self.values(columns[0])[None]
        values = self._replace(outputs=np.arange(len(self.steps))).values(columns[0])
        r = np.zeros((len(values), len(jets), values.shape[1]))
        for k, ((kind, a, b, c), (p, q)) in enumerate(
            zip(self.steps.tolist(), self.numbers.tolist(), strict=True)
        ):
            if kind == COLUMN:
                r[k] = columns[:, a]
            elif kind == PRODUCT:
                r[k] = p * jets.multiply(r[a], r[b]) + q * r[c]
            elif kind == SUM:
                sources, factors = self.table[b : b + 2 * c].reshape(-1, 2).T
                r[k] = np.einsum("s,stp->tp", factors, r[sources.astype(np.intp)])
            elif kind == CUBICS:
                pieces = self.table[b : b + PIECE * c].reshape(-1, PIECE)
                r[k] = jets.compose(_cubic_slopes(pieces, values[a]), r[a])
            elif kind == PER_ROOT:
                orders = np.arange(1, jets.order + 1)[:, None]
                slopes = values[k] * np.cumprod((0.5 - orders) / orders * values[k] ** 2, axis=0)
                r[k] = jets.compose(slopes, jets.multiply(r[a], r[a]))
            elif kind == ARCSINH:
                # The derivative is (1 + z^2)^-1/2, whose series is that of Legendre polynomials.
                orders, per_root = np.arange(jets.order)[:, None], 1 / np.cosh(values[k])
                slopes = eval_legendre(orders, -np.tanh(values[k])) * per_root ** (orders + 1)
                r[k] = jets.compose(slopes / (orders + 1), r[a])
            elif kind == WRAPPED:
                r[k] = r[a]
            r[k, 0] = values[k]
        return r[self.outputs].swapaxes(0, 1)

    def check(self, columns: int) -> None:
        """Raises ValueError unless the kernel can safely run this formula on so many columns.

        The kernel checks no index, and a formula may come from a file.
        """
        kind, _, _, _ = self.steps.T
        is_known = len(kind) > 0 and kind.max() <= WRAPPED
        if not (is_known and 0 <= self.steps.min() <= self.steps.max() < 2**31):
            raise ValueError("a formula has no steps, or a step that is out of range")
        if not (self._has_sound_numbers() and self._reads_only_what_exists(columns)):
            raise ValueError("a formula refers to something that it does not hold")

    def _has_sound_numbers(self) -> bool:
        kind, _, _, c = self.steps.T
        return bool(
            self.numbers.shape == (len(kind), 2)
            and self.table.ndim == self.outputs.ndim == 1
            and np.isfinite(self.table).all()
            and np.isfinite(self.numbers[kind != WITHIN]).all()
            and not np.isnan(self.numbers).any()
            and (c[kind == ONE] == 0).all()
            and (c[kind == CUBICS] > 0).all()
            and (self.numbers[kind == WRAPPED, 1] > 0).all()
        )

    def _reads_only_what_exists(self, columns: int) -> bool:
        """Returns whether each step reads only the columns, the table and earlier registers."""
        kind, a, b, c = self.steps.T
        registers = np.arange(len(kind))
        last_read = np.where(kind == PRODUCT, self.steps[:, 1:].max(1), a)
        readable = np.where(kind == COLUMN, columns, np.maximum(registers, kind == ONE))
        span = c * np.select([kind == SUM, kind == CUBICS, kind == LOOKUP], [2, PIECE, 1])
        if not (
            np.isin(self.outputs, registers).all()
            and (last_read < readable).all()
            and ((span == 0) | (b + span <= len(self.table))).all()
            # Steps that shared a stretch of the table could take the square of its length to run.
            and span.sum(dtype=float) <= len(self.table)
        ):
            return False
        for k in registers[kind == SUM]:
            sources = self.table[b[k] : b[k] + span[k] : 2]
            if not ((sources >= 0) & (sources < k) & (sources % 1 == 0)).all():
                return False
        return True

    def bounds(self) -> np.ndarray:
        """Returns a bound on each output's size at any row, or NaN or infinity if none holds."""
        sizes, bound = np.abs(self.table), np.ones(len(self.steps))
        for k, ((kind, a, b, c), (p, q)) in enumerate(zip(self.steps, self.numbers, strict=True)):
            if kind == COLUMN:
                bound[k] = np.nan
            elif kind == PRODUCT:
                bound[k] = abs(p) * bound[a] * bound[b] + abs(q) * bound[c]
            elif kind == SUM:
                sources, factors = sizes[b : b + 2 * c].reshape(-1, 2).T
                bound[k] = (factors * bound[sources.astype(np.intp)]).sum()
            elif kind == CUBICS:
                pieces = self.table[b : b + PIECE * c].reshape(-1, PIECE)
                rise = np.abs(pieces[:, 2:]).sum() if (pieces[:, 1] > 0).all() else np.inf
                bound[k] = max(abs(p) + rise, abs(q))
            elif kind == LOOKUP:
                bound[k] = sizes[b : b + c].max(initial=max(abs(p), abs(q)))
            elif kind == PER_ROOT:
                bound[k] = p**-0.5 if p > 0 and np.isfinite(bound[a]) else np.nan
            elif kind == ARCSINH:
                bound[k] = np.arcsinh(bound[a])
            elif kind == WRAPPED:
                bound[k] = bound[a] + abs(p) + q
        return bound[self.outputs]


def _cubic_slopes(pieces: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns a piecewise cubic's Taylor coefficients of orders 1 to 3 at each value."""
    at = (pieces[:, 0].searchsorted(values, "right") - 1).clip(0)
    origin, scale, first, second, third = pieces[at].T
    u = (values - origin) * scale
    inside = (u >= 0) & (u <= 1)
    u, scale = np.where(inside, u, 0), np.where(inside, scale, 0)
    slope, bend = first + u * (2 * second + 3 * u * third), second + 3 * u * third
    return np.array([slope * scale, bend * scale * scale, third * scale * scale * scale])


class Builder:
    """Writes a formula, step by step. Each method returns the register that holds its result."""

    one = 0  # This register holds the constant 1.

    def __init__(self, places: Sequence[int] = ()) -> None:
        """Starts a formula. `places` maps its first columns to a point's, if they differ."""
        self._places = dict(enumerate(places))
        self._steps: list[Any] = [ONE, 0, 0, 0, 0.0, 0.0]
        self._table: list[float] = []
        self._known: dict[Hashable, Any] = {}

    def once(self, write: Callable[..., Any], *args: Hashable) -> Any:
        """Returns `write(self, *args)`, reusing the result if that was written already."""
        return self.once_as((write, args), lambda: write(self, *args))

    def once_as(self, key: Hashable, write: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = write()
        return self._known[key]

    def _step(self, kind: int, a: int, b: int = 0, c: int = 0, p: float = 0, q: float = 0) -> int:
        self._steps += kind, a, b, c, p, q
        return len(self._steps) // 6 - 1

    def _stored(self, numbers: Sequence[float]) -> int:
        """Appends numbers to the table, and returns where they begin."""
        self._table += numbers
        return len(self._table) - len(numbers)

    def column(self, i: int) -> int:
        return self.once(Builder._step, COLUMN, self._places.get(i, i))

    def product(self, a: int, b: int, times: float = 1, plus: int = 0, scaled: float = 0) -> int:
        """Writes `times` * a * b + `scaled` * plus, for the registers a, b and plus."""
        return self._step(PRODUCT, a, b, plus, times, scaled)

    def sum(self, registers: Sequence[int], factors: Sequence[float] | np.ndarray) -> int:
        pairs: list[float] = [0.0] * (2 * len(registers))
        pairs[::2], pairs[1::2] = registers, np.asarray(factors).tolist()
        return self._step(SUM, 0, self._stored(pairs), len(registers))

    def cubics(self, a: int, pieces: np.ndarray, first: float) -> int:
        """Writes `first` plus a piecewise cubic in `a`, which is 0 at a missing value."""
        return self._step(CUBICS, a, self._stored(pieces.ravel().tolist()), len(pieces), first, 0)

    def ramp(
        self, a: int, span: Sequence[float], ends: Sequence[float], if_missing: float = 0
    ) -> int:
        """Writes a line from one of the `ends` to the other over `span`, which is flat beyond."""
        piece = [span[0], 1 / max(span[1] - span[0], 1e-300), ends[1] - ends[0], 0, 0]
        return self._step(CUBICS, a, self._stored(piece), 1, ends[0], if_missing)

    def within(self, a: int, low: float, high: float) -> int:
        return self._step(WITHIN, a, 0, 0, low, high)

    def lookup(
        self, a: int, entries: np.ndarray, otherwise: float = 0, if_missing: float = 0
    ) -> int:
        """Writes `entries[a]` for a code `a`, or `otherwise` for a code out of range."""
        return self._step(
            LOOKUP, a, self._stored(entries.tolist()), len(entries), otherwise, if_missing
        )

    def per_root(self, a: int, added: float) -> int:
        """Writes 1 / sqrt(a^2 + added)."""
        return self._step(PER_ROOT, a, 0, 0, added)

    def arcsinh(self, a: int) -> int:
        return self.once(Builder._step, ARCSINH, a)

    def wrapped(self, a: int, middle: float, period: float) -> int:
        """Writes `a` moved by whole periods, to within half a period of `middle`."""
        return self.once(Builder._step, WRAPPED, a, 0, 0, middle, period)

    def number(self, values: np.ndarray, pair_column: int) -> int:
        """Writes a constant that has one of the `values` for each pair of a batch.

        If there are several pairs, column `pair_column` tells which a point belongs to.
        """
        if len(values) == 1:
            return self.product(self.one, self.one, float(values[0]))
        return self.lookup(self.column(pair_column), values)

    def combination(self, registers: Sequence[int], factors: np.ndarray, pair_column: int) -> int:
        """Writes a `sum` that has a row of `factors` for each pair of a batch."""
        if len(factors) == 1:
            return self.sum(registers, factors[0])
        total = self.one
        for i, (register, by_pair) in enumerate(zip(registers, factors.T, strict=True)):
            factor = self.number(by_pair, pair_column)
            total = self.product(register, factor, plus=total, scaled=1 if i else 0)
        return total

    def rescaled(self, a: int, origins: np.ndarray, scales: np.ndarray, pair_column: int) -> int:
        """Writes (a - origin) / scale, with an origin and a scale for each pair of a batch."""
        if len(origins) == 1:
            moved = self.product(a, self.one, 1, self.one, -origins[0])
            return self.product(moved, self.one, 1 / scales[0])
        moved = self.product(a, self.one, 1, self.number(origins, pair_column), -1)
        return self.product(moved, self.number(1 / scales, pair_column))

    def include(self, other: Formula) -> list[int]:
        """Appends another formula's steps, and returns the registers of its outputs."""
        steps, table, moved = other.steps.copy(), other.table.copy(), len(self._steps) // 6
        kind = steps[:, 0]
        for _, _, first, count in steps[kind == SUM].tolist():
            table[first : first + 2 * count : 2] += moved
        steps[(kind != COLUMN) & (kind != ONE), 1] += moved
        steps[kind == PRODUCT, 2:] += moved
        reads_table = (kind == SUM) | (kind == CUBICS) | (kind == LOOKUP)
        steps[reads_table, 2] += self._stored(table.tolist())
        self._steps += np.hstack([steps, other.numbers]).ravel().tolist()
        return (other.outputs + moved).tolist()

    def formula(self, outputs: Sequence[int]) -> Formula:
        steps = np.array(self._steps).reshape(-1, 6)
        table, wanted = np.array(self._table, dtype=float), np.array(outputs, dtype=np.int64)
        return Formula(steps[:, :4].astype(np.int64), steps[:, 4:].copy(), table, wanted)
