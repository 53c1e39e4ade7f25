"""The local polynomial fit, computed exactly at every point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..data.samples import Sample
from ..kernels import solve
from .basis import Basis, basis, count_terms
from .cells import Cells
from .chunks import plain_chunks, tree_chunks
from .circles import summed_around
from .direct import MOST_MOMENTS, is_quicker_than_a_tree
from .requests import Answer, Nest, Request, Sums
from .rows import reads_directly, shard_moments
from .solving import NO_SUMS, LocalValues, Noise, Solution, covariance_of, solve_windows
from .sums import BLOCK_SIZE, Moments, WeightedTree, Windows
from .view import Points, View
from .widening import Widening, window_radii

# Each kernel as (power, cone): see Moments.
KERNELS = {
    "epanechnikov": (1, 0),
    "biweight": (2, 0),
    "triweight": (3, 0),
    "triangular": (1, 1),
}
TAPER = 0.75
_CHUNK_VALUES = 4_000_000  # bounds the moments that are held at once
_COMMON_VALUES = 16_000_000  # bounds those of a shared sample, which are kept for a whole batch
_REREADING = 30  # moments that cost as much as finding a window's rows a second time

Advance = Callable[[float], object]


@dataclass(frozen=True, eq=False)
class LocalFit:
    numerator: Sample
    denominator: Sample
    view: View
    degree: int
    bandwidth: np.ndarray
    scale: np.ndarray
    kernel: str
    trim: float
    widening: Widening | None
    workers: int
    # For a mean of several degrees' fits: the weight of those of each degree or more. In a batch,
    # each pair has a row.
    degree_shares: np.ndarray | None = None
    cells: Cells | None = None  # where given, they stand in for the rows

    @property
    def terms(self) -> Basis:
        return basis(len(self.bandwidth), self.degree)

    def values(self, points: Points, advance: Advance | None = None) -> np.ndarray:
        """The fit at each point, or NaN where the window holds no denominator rows."""
        return Pass([self], points).values(advance)[0]

    def evaluate(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        """The coefficients up to `order` at each point."""
        return Pass([self], points).evaluate(order, errors, advance)[0]

    def counts(self, points: Points, sample: Sample) -> np.ndarray:
        """The rows of `sample` in each point's window."""
        counts, over = np.empty(len(points), dtype=np.int64), Pass([self], points)
        for nest in over.nests(0):
            [[sums]] = over.sums(sample, nest, (Sums(0, 0, 0, 0),))
            counts[nest.positions] = np.rint(sums[0, : nest.count])
        return counts


@cache
def _sums_for(
    order: int, power: int, square_order: int | None, has_means: bool
) -> tuple[Sums, ...]:
    """For V or S, and then for those fields of a `Noise` that are wanted."""
    squares = [] if square_order is None else [Sums(square_order, 2 * power, 2, 2)]
    return Sums(order, power, 1, 1), *squares, *[Sums(order, power, 2, 1)] * has_means


class Pass:
    """One pass over the rows at some points, for fits that differ only in bandwidth and degree.

    Each window is summed once, and one factor then gives all its degrees.
    """

    def __init__(self, fits: Sequence[LocalFit], points: Points) -> None:
        fit = fits[0]
        self.fits, self.fit, self.points, self.count = fits, fit, points, len(points)
        self._by_window, self.degrees, self._places = [fit], [fit.degree], [(0, 0)]
        if len(fits) > 1:
            by_window = {own.bandwidth.tobytes(): own for own in fits}
            self._by_window, keys = list(by_window.values()), list(by_window)
            self.degrees = sorted({own.degree for own in fits})
            self._places = [
                (keys.index(f.bandwidth.tobytes()), self.degrees.index(f.degree)) for f in fits
            ]
        self.axes, self.top = len(fit.bandwidth), self.degrees[-1]
        self._moments, (self._power, self._cone) = (
            count_terms(self.axes, 2 * self.top),
            KERNELS[fit.kernel],
        )
        samples = fit.denominator, fit.numerator  # so that `is_numerator` is the index
        self._is_common = self._is_direct = [False, False]
        if (
            points.common is not None
            and len(points.common.points) * len(self._by_window) * self._moments <= _COMMON_VALUES
        ):
            self._is_common = [sample.pilot.offsets is None for sample in samples]
        if fit.cells is None and fit.widening is None:
            self._is_direct = [
                is_common or reads_directly(sample, fit.view, self.count, self.top)
                for sample, is_common in zip(samples, self._is_common, strict=True)
            ]
        elif fit.cells is not None and fit.cells.offsets is not None:
            each = len(fit.cells) / (len(fit.cells.offsets) - 1)
            is_direct = is_quicker_than_a_tree(
                self.count, each, len(fit.cells), self.axes, self.top
            )
            self._is_direct = [is_direct, is_direct]

    def nests(self, wanted: int, most: int = _CHUNK_VALUES) -> Iterator[Nest]:
        """Of a chunk of the points at a time."""
        fit, points = self.fit, self.points
        solved = (wanted + 3) * count_terms(self.axes, self.top) + 4
        each = (self._moments + 36 + solved * len(self.degrees)) * len(self._by_window)
        most = max(min(most, _CHUNK_VALUES // each), 1)
        if all(self._is_direct) or not self.count:
            chunks = plain_chunks(points, most)
        else:
            rows = len(fit.denominator.pilot if fit.cells is None else fit.cells)
            leaf_size = BLOCK_SIZE if 4 * self.count >= rows else 8
            chunks = tree_chunks(points, most, fit.view.metric, leaf_size, fit.workers)
        for places, groups, tree, positions in chunks:
            count, windows = int(groups.offsets[-1]), []
            for own in self._by_window:
                radii = window_radii(
                    places, count, own.bandwidth, own.widening, own.workers, groups
                )
                windows.append(Windows(places, groups, tree, radii, own.bandwidth, own.scale))
            yield Nest(windows, positions, groups, count, places.shape[1])

    def sums(self, sample: Sample, nest: Nest, sums: tuple[Sums, ...], *polynomial: Any) -> Answer:
        """With the row weights scaled to add up to one. Any `polynomial` ends the `Request`."""
        fit, side = self.fit, sample.is_numerator
        if self._is_common[side]:
            return self._common_sums(sample, nest, sums)
        weight, cone = (
            sample.weight if fit.cells is None else sample.size,
            self._cone * (sums[0].power > 0),
        )
        request = Request(sums, cone, weight, sample.design_effect, *polynomial)
        if fit.cells is None:
            job = side, sample.counts, fit.view, nest, request, self._is_direct[side], fit.workers
            return sample.total(shard_moments, *job)
        cells, class_weight = fit.cells, 1.0 if side else fit.view.odds

        def of_cells(own: Nest) -> Answer:
            if self._is_direct[side]:
                return cells.direct_moments(side, own, request, class_weight, fit.workers)
            return request.from_trees(own, partial(cells.tree_for, side), fit.workers, class_weight)

        return summed_around(nest, fit.view.periods, of_cells)

    def _common_sums(self, sample: Sample, nest: Nest, sums: tuple[Sums, ...]) -> Answer:
        """Of a sample that all the fits of a batch share, at points that they share too."""
        common, windows = self.points.common, len(nest.windows)
        assert common is not None
        sizes = np.array([(own.bandwidth, own.scale) for own in nest.windows]).tobytes()
        if (key := (sample.is_numerator, sample.counts, sizes, sums)) not in common.sums:
            # Only this sample is read, so it alone decides whether the points need a tree.
            over = Pass(
                [replace(f, numerator=sample, denominator=sample) for f in self.fits], common.points
            )
            found = [
                np.empty((windows, count_terms(self.axes, own.order), over.count)) for own in sums
            ]
            for part in over.nests(0):
                for whole, *parts in zip(found, *over.sums(sample, part, sums), strict=True):
                    whole[..., part.positions] = np.array(parts)[..., : part.count]
            common.sums[key] = found
        index = np.zeros(nest.width, dtype=np.intp)
        index[: nest.count] = common.which[nest.positions]
        return [[own[i].take(index, axis=1) for own in common.sums[key]] for i in range(windows)]

    def solved(self, nest: Nest, wanted: int) -> list[list[Solution]]:
        """For each window, the solution of each degree."""
        fit, top, power = self.fit, self.top, self._power
        above = self.sums(fit.numerator, nest, _sums_for(top, power, None, False))
        below = self.sums(fit.denominator, nest, _sums_for(2 * top, power, None, False))
        return self._solve(nest, above, below, wanted)

    def _solve(self, nest: Nest, above: Answer, below: Answer, wanted: int) -> list[list[Solution]]:
        fit, rows, start = self.fit, self.fit.denominator, self.points.start
        row_weight = nest.by_point(rows.row_weight * rows.design_effect / rows.weight)
        if start is not None:
            groups = None if self.points.groups is None else self.points.groups[nest.positions]
            row_weight[0, : nest.count] *= fit.view.class_weights(
                start[nest.positions], False, groups
            )
        return solve_windows(
            [(own, x[0], y[0]) for own, x, y in zip(nest.windows, above, below, strict=True)],
            self.degrees,
            row_weight,
            taper=0.0 if fit.widening is None else TAPER,
            workers=fit.workers,
            trim=fit.trim,
            shares=NO_SUMS if fit.degree_shares is None else nest.by_point(*fit.degree_shares.T),
            wanted=wanted,
        )

    def values(self, advance: Advance | None = None) -> np.ndarray:
        """Of shape (fits, points), with NaN where a window holds no denominator rows."""
        values = np.empty((len(self.fits), self.count))
        for nest in self.nests(0):
            solved = self.solved(nest, 0)
            for row, (window, degree) in zip(values, self._places, strict=True):
                out = solved[window][degree].details[:, : nest.count]
                row[nest.positions] = np.where(out[solve.MASS] > 0, out[solve.VALUE], np.nan)
            if advance:
                advance(nest.count)
        return values

    def _takes_one_pass(self) -> bool:
        """Whether the denominator's noise is best summed before the polynomials are known."""
        moments, second_passes = count_terms(self.axes, 4 * self.top), 0
        if self._is_common[False]:
            return moments <= 3 * MOST_MOMENTS
        for degree in self.degrees:
            second_passes += (
                count_terms(self.axes, 2 * degree) + count_terms(self.axes, degree) + _REREADING
            )
        return self._is_direct[False] and self.fit.cells is None and moments <= second_passes

    def evaluate(
        self, order: int, errors: bool, advance: Advance | None = None, *, rereads: bool = False
    ) -> list[LocalValues]:
        """Each fit's coefficients up to `order`. `rereads` insists on a second pass for errors."""
        is_one_pass = errors and not rereads and self._takes_one_pass()
        if errors and not is_one_pass and self._is_common[False]:
            over = Pass(self.fits, replace(self.points, common=None))
            return over.evaluate(order, errors, advance, rereads=True)
        wanted = count_terms(self.axes, min(order, self.degrees[0]))
        results: list[LocalValues] = []
        for nest in self.nests(wanted):
            if errors:
                found = self._with_errors(nest, wanted, is_one_pass)
            else:
                solved, none = (
                    self.solved(nest, wanted * (wanted > 1)),
                    np.empty((0, 0, nest.count)),
                )
                found = [solved[w][g].values(wanted, none, nest.count) for w, g in self._places]
            if advance:
                advance(nest.count)
            if isinstance(nest.positions, slice) and nest.count == self.count:
                return found
            results = results or [LocalValues.empty(wanted, errors, self.count) for _ in found]
            for result, own in zip(results, found, strict=True):
                for whole, part in zip(result, own, strict=True):
                    whole[..., nest.positions] = part
        return results or [LocalValues.empty(wanted, errors, 0) for _ in self.fits]

    def _with_errors(self, nest: Nest, wanted: int, is_one_pass: bool) -> list[LocalValues]:
        x, y, top, power = self.fit.numerator, self.fit.denominator, self.top, self._power
        squares = 4 * top if is_one_pass else None
        above = self.sums(x, nest, _sums_for(top, power, 2 * top, not x.has_equal_weights))
        below = self.sums(y, nest, _sums_for(2 * top, power, squares, not y.has_equal_weights))
        solved, shares = (
            self._solve(nest, above, below, wanted),
            nest.by_point(1 / x.size, 1 / y.size),
        )
        found = []
        for fit, (window, degree) in zip(self.fits, self._places, strict=True):
            solution, x_sums, y_sums = solved[window][degree], above[window][1:], below[window][1:]
            if not is_one_pass:
                y_sums = [
                    self._squares(replace(nest, windows=[nest.windows[window]]), solution),
                    *y_sums,
                ]
            covariance, is_lost = covariance_of(
                solution, Noise(*x_sums), Noise(*y_sums), shares, is_one_pass, fit.workers
            )
            if len(lost := is_lost[: nest.count].nonzero()[0]):
                again = Pass([fit], self.points.take(nest.positions).take(lost))
                order = len(fit.terms.terms[wanted - 1])
                covariance[..., lost] = again.evaluate(order, True, rereads=True)[0].covariance
            found.append(solution.values(wanted, covariance, nest.count))
        return found

    def _squares(self, nest: Nest, solution: Solution) -> np.ndarray:
        """The denominator's, from a second pass, under the square of each fitted polynomial."""
        terms = solution.terms
        scan_only = terms.degree > 2 and not self._is_direct[False] and solution.cancels(nest.count)
        sums = (Sums(2 * terms.degree, 2 * self._power, 2, 2, has_polynomial=True),)
        return self.sums(
            self.fit.denominator, nest, sums, solution.coefficients[: len(terms)], scan_only
        )[0][0]


def solve_design(
    rows: WeightedTree, windows: Windows, terms: Basis, kernel: str, workers: int, wanted: int = 0
) -> Solution:
    """Solve for one set of rows alone: its leverages, and `wanted` rows of S^-1."""
    sums = rows.moments(windows, Moments(2 * terms.degree, *KERNELS[kernel]), workers)
    systems, ones = [(windows, sums[: len(terms)], sums)], np.ones_like(windows.radii)
    [[solution]] = solve_windows(
        systems, [terms.degree], ones, taper=TAPER, workers=workers, wanted=wanted
    )
    return solution
