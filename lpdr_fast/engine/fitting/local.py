"""Computes the local polynomial estimate of a density ratio, exactly at every point.

The numerator's rows X come from f, the denominator's rows Y from g, and r = f / g. At a point x,
let K be the kernel at (z - x) / bandwidth, and p the monomials of (z - x) / scale up to the degree.
Then

    S = mean of K p p' over Y      V = mean of K p over X      S theta = V

The estimate of r(x) is theta[0], and its derivative of multi-index k is k! theta[k] / scale^k. The
kernel's normalising constant cancels, and is left out. Under a start r0, rows also carry the class
weights of their `LocalView`, and theta estimates r / r0.

The entries of S and V are kernel-weighted moments. This module decides how they are summed: from
the rows (`rows`) or from cells (`cells`), and through trees (`sums`) or directly (`direct`). Then
`solving` turns them into theta and its covariance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...data.samples import Sample
from ...kernels import solve
from ..binning.cells import Cells
from ..moments.basis import Basis, basis, count_terms
from ..moments.chunks import plain_chunks, tree_chunks
from ..moments.direct import MOST_MOMENTS, is_quicker_than_a_tree
from ..moments.requests import MomentRequest, MomentSpec, MomentSums, WindowSet
from ..moments.rows import reads_directly, shard_moments
from ..moments.sums import BLOCK_SIZE, NO_POLYNOMIAL, Moments, WeightedTree, Windows
from ..moments.view import LocalView, Points
from ..moments.widening import Widening, window_radii
from .solving import NO_SUMS, LocalValues, Noise, Solution, covariance_of, solve_windows

# Each kernel is (1 - |u|^2)^power, or (1 - |u|)^power for a cone. It is listed as (power, cone).
KERNELS = {
    "epanechnikov": (1, 0),
    "biweight": (2, 0),
    "triweight": (3, 0),
    "triangular": (1, 1),
}
TAPER = 0.75  # Under widening, a degree fades out over this range of leverage below 1.
_CHUNK_VALUES = 4_000_000  # This bounds the moments that are held at once.
# This bounds those of a shared sample, which are kept for a whole batch.
_COMMON_VALUES = 16_000_000
_REREADING = 30  # Finding a window's rows a second time costs as much as summing so many moments.
_DENOMINATOR = False  # This is its key in the tables that go by `is_numerator`.

Advance = Callable[[float], object]  # It moves a progress bar on by so much.


@dataclass(frozen=True, eq=False)
class LocalFit:
    """The samples and settings that define a local fit. It is solved only when evaluated."""

    numerator: Sample
    denominator: Sample
    view: LocalView
    degree: int
    bandwidth: np.ndarray
    scale: np.ndarray  # The monomials are in (z - x) / scale.
    kernel: str
    trim: float  # A degree is dropped where the least eigenvalue of its S is below this.
    widening: Widening | None
    workers: int
    # In a mean of several degrees' fits, entry g is the weight of those of degree g or more. In a
    # batch, each pair has a row.
    degree_shares: np.ndarray | None = None
    cells: Cells | None = None  # If they are given, they stand in for the rows.

    @property
    def terms(self) -> Basis:
        return basis(len(self.bandwidth), self.degree)

    def values(self, points: Points, advance: Advance | None = None) -> np.ndarray:
        """Returns the fit at each point, or NaN where the window holds no denominator rows."""
        return LocalEvaluator([self], points).values(advance)[0]

    def evaluate(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        """Returns the coefficients up to `order`, and with `errors` their covariance."""
        return LocalEvaluator([self], points).evaluate(order, errors, advance)[0]

    def counts(self, points: Points, sample: Sample) -> np.ndarray:
        """Returns how many rows of `sample` lie in each point's window."""
        counts = np.empty(len(points), dtype=np.int64)
        evaluator = LocalEvaluator([self], points)
        for window_set in evaluator.window_sets(0):
            [[sums]] = evaluator.sums(sample, window_set, (MomentSpec(0, 0, 0, 0),))
            counts[window_set.positions] = np.rint(sums[0, : window_set.count])
        return counts


@cache
def _sums_for(
    order: int, power: int, square_order: int | None, has_means: bool
) -> tuple[MomentSpec, ...]:
    """Returns the moments of V or S, and then those of the fields of `Noise` that are wanted."""
    specs = [MomentSpec(order, power, weight_power=1, class_power=1)]
    if square_order is not None:
        specs.append(MomentSpec(square_order, 2 * power, weight_power=2, class_power=2))
    if has_means:
        specs.append(MomentSpec(order, power, weight_power=2, class_power=1))
    return tuple(specs)


class LocalEvaluator:
    """Evaluates, at the same points, fits that differ only in bandwidth and degree.

    Each bandwidth's moments are summed once, and one Cholesky factor then gives all its degrees.
    """

    def __init__(self, fits: Sequence[LocalFit], points: Points) -> None:
        fit = fits[0]
        self.fits, self.fit = fits, fit
        self.points, self.count = points, len(points)
        self._by_window = [fit]  # It has one fit for each distinct bandwidth.
        self.degrees = [fit.degree]
        self._places = [(0, 0)]  # Each fit has an index into those two lists.
        if len(fits) > 1:
            by_window = {f.bandwidth.tobytes(): f for f in fits}
            self._by_window, keys = list(by_window.values()), list(by_window)
            self.degrees = sorted({f.degree for f in fits})
            self._places = [
                (keys.index(f.bandwidth.tobytes()), self.degrees.index(f.degree)) for f in fits
            ]
        self.axes, self.top = len(fit.bandwidth), self.degrees[-1]
        self._moments = count_terms(self.axes, 2 * self.top)
        self._power, self._cone = KERNELS[fit.kernel]
        # A sample that a whole batch shares is summed once, if the batch shares its points too.
        has_common_points = (
            points.common is not None
            and len(points.common.points) * len(self._by_window) * self._moments <= _COMMON_VALUES
        )
        self._is_common: dict[bool, bool] = {}
        self._is_direct: dict[bool, bool] = {}
        for side, sample in (True, fit.numerator), (False, fit.denominator):
            self._is_common[side] = has_common_points and sample.pilot.offsets is None
            self._is_direct[side] = self._needs_no_tree(sample, self._is_common[side])

    def _needs_no_tree(self, sample: Sample, is_common: bool) -> bool:
        fit, cells = self.fit, self.fit.cells
        if cells is None:
            if fit.widening is not None:
                return False
            return is_common or reads_directly(sample, fit.view, self.count, self.top)
        if cells.offsets is None:
            return False
        per_pair = len(cells) / (len(cells.offsets) - 1)
        return is_quicker_than_a_tree(self.count, per_pair, len(cells), self.axes, self.top)

    def window_sets(self, wanted: int, most: int = _CHUNK_VALUES) -> Iterator[WindowSet]:
        """Yields the windows of up to `most` points at a time, for `wanted` coefficients."""
        fit, points = self.fit, self.points
        per_degree = (wanted + 3) * count_terms(self.axes, self.top) + 4
        per_point = (self._moments + 36 + per_degree * len(self.degrees)) * len(self._by_window)
        most = max(min(most, _CHUNK_VALUES // per_point), 1)
        if all(self._is_direct.values()) or not self.count:
            chunks = plain_chunks(points, most)
        else:
            # Points that are sparse beside the rows would share few of them in a large block.
            rows = len(fit.denominator.pilot if fit.cells is None else fit.cells)
            leaf_size = BLOCK_SIZE if 4 * self.count >= rows else 8
            chunks = tree_chunks(points, most, fit.view.metric, leaf_size, fit.workers)
        for places, groups, tree, positions in chunks:
            count, windows = int(groups.offsets[-1]), []
            for f in self._by_window:
                radii = window_radii(places, count, f.bandwidth, f.widening, f.workers, groups)
                windows.append(Windows(places, groups, tree, radii, f.bandwidth, f.scale))
            yield WindowSet(windows, positions, groups, count, places.shape[1])

    def sums(
        self,
        sample: Sample,
        window_set: WindowSet,
        specs: tuple[MomentSpec, ...],
        polynomial: np.ndarray = NO_POLYNOMIAL,
        scan_only: bool = False,
    ) -> MomentSums:
        """Returns a sample's moments in each window, with row weights that add up to one."""
        fit, side = self.fit, sample.is_numerator
        if self._is_common[side]:
            return self._common_sums(sample, window_set, specs)
        weight = sample.weight if fit.cells is None else sample.size
        cone = self._cone if specs[0].power else 0  # Counts of rows do not depend on the kernel.
        request = MomentRequest(specs, cone, weight, sample.design_effect, polynomial, scan_only)
        job = fit.view, window_set, request, self._is_direct[side], fit.workers
        if fit.cells is None:
            return sample.total(shard_moments, side, sample.counts, *job)
        return fit.cells.moments(side, *job)

    def _common_sums(
        self, sample: Sample, window_set: WindowSet, specs: tuple[MomentSpec, ...]
    ) -> MomentSums:
        """Returns `sums` for a shared sample, by looking them up at the batch's shared points."""
        common, windows = self.points.common, len(window_set.windows)
        assert common is not None
        sizes = np.array([(w.bandwidth, w.scale) for w in window_set.windows]).tobytes()
        key = sample.is_numerator, sample.counts, sizes, specs
        if key not in common.sums:
            # Only this sample is read, so it alone decides whether the points need a tree.
            fits = [replace(f, numerator=sample, denominator=sample) for f in self.fits]
            evaluator = LocalEvaluator(fits, common.points)
            tables = [
                np.empty((windows, count_terms(self.axes, spec.order), evaluator.count))
                for spec in specs
            ]
            for chunk in evaluator.window_sets(0):
                by_window = evaluator.sums(sample, chunk, specs)
                for table, *parts in zip(tables, *by_window, strict=True):
                    table[..., chunk.positions] = np.array(parts)[..., : chunk.count]
            common.sums[key] = tables
        index = np.zeros(window_set.width, dtype=np.intp)
        index[: window_set.count] = common.which[window_set.positions]
        return [[sums[i].take(index, axis=1) for sums in common.sums[key]] for i in range(windows)]

    def solved(self, window_set: WindowSet, wanted: int) -> list[list[Solution]]:
        """Returns the solution of each degree for each bandwidth, with `wanted` rows of S^-1."""
        fit, top, power = self.fit, self.top, self._power
        x_sums = self.sums(fit.numerator, window_set, _sums_for(top, power, None, False))
        y_sums = self.sums(fit.denominator, window_set, _sums_for(2 * top, power, None, False))
        return self._solve(window_set, x_sums, y_sums, wanted)

    def _solve(
        self, window_set: WindowSet, x_sums: MomentSums, y_sums: MomentSums, wanted: int
    ) -> list[list[Solution]]:
        fit, rows, start = self.fit, self.fit.denominator, self.points.start
        row_weight = window_set.by_point(rows.row_weight * rows.design_effect / rows.weight)
        if start is not None:
            groups = (
                None if self.points.groups is None else self.points.groups[window_set.positions]
            )
            row_weight[0, : window_set.count] *= fit.view.class_weights(
                start[window_set.positions], False, groups
            )
        return solve_windows(
            [
                (windows, x[0], y[0])
                for windows, x, y in zip(window_set.windows, x_sums, y_sums, strict=True)
            ],
            self.degrees,
            row_weight,
            taper=0.0 if fit.widening is None else TAPER,
            workers=fit.workers,
            trim=fit.trim,
            shares=NO_SUMS
            if fit.degree_shares is None
            else window_set.by_point(*fit.degree_shares.T),
            wanted=wanted,
        )

    def values(self, advance: Advance | None = None) -> np.ndarray:
        """Returns values of shape (fits, points), or NaN where a window has no denominator rows."""
        values = np.empty((len(self.fits), self.count))
        for window_set in self.window_sets(0):
            solved = self.solved(window_set, 0)
            for row, (window, degree) in zip(values, self._places, strict=True):
                out = solved[window][degree].details[:, : window_set.count]
                row[window_set.positions] = np.where(out[solve.MASS] > 0, out[solve.VALUE], np.nan)
            if advance:
                advance(window_set.count)
        return values

    def _takes_one_pass(self) -> bool:
        """Returns whether to sum the denominator's noise before the polynomials are known.

        That takes moments up to four times the degree, but saves a second pass for each degree.
        """
        moments = count_terms(self.axes, 4 * self.top)
        if self._is_common[_DENOMINATOR]:
            return moments <= 3 * MOST_MOMENTS
        second_passes = 0
        for degree in self.degrees:
            second_passes += count_terms(self.axes, 2 * degree) + count_terms(self.axes, degree)
            second_passes += _REREADING
        return self._is_direct[_DENOMINATOR] and self.fit.cells is None and moments <= second_passes

    def evaluate(
        self, order: int, errors: bool, advance: Advance | None = None, *, rereads: bool = False
    ) -> list[LocalValues]:
        """Returns each fit's coefficients up to `order`, and with `errors` their covariance.

        `rereads` forces a second pass over the denominator for that covariance.
        """
        is_one_pass = errors and not rereads and self._takes_one_pass()
        if errors and not is_one_pass and self._is_common[_DENOMINATOR]:
            # A second pass depends on each pair's polynomial, so its sums cannot be shared.
            unshared = LocalEvaluator(self.fits, replace(self.points, common=None))
            return unshared.evaluate(order, errors, advance, rereads=True)
        wanted = count_terms(self.axes, min(order, self.degrees[0]))
        results: list[LocalValues] = []
        for window_set in self.window_sets(wanted):
            count = window_set.count
            if errors:
                chunks = self._with_errors(window_set, wanted, is_one_pass)
            else:
                solved = self.solved(window_set, wanted if wanted > 1 else 0)
                none = np.empty((0, 0, count))
                chunks = [solved[w][g].values(wanted, none, count) for w, g in self._places]
            if advance:
                advance(count)
            if isinstance(window_set.positions, slice) and count == self.count:
                return chunks
            results = results or [LocalValues.empty(wanted, errors, self.count) for _ in chunks]
            for result, chunk in zip(results, chunks, strict=True):
                for field, part in zip(result, chunk, strict=True):
                    field[..., window_set.positions] = part
        return results or [LocalValues.empty(wanted, errors, 0) for _ in self.fits]

    def _with_errors(
        self, window_set: WindowSet, wanted: int, is_one_pass: bool
    ) -> list[LocalValues]:
        """Returns each fit's coefficients and their covariance, for one chunk of points."""
        x, y = self.fit.numerator, self.fit.denominator
        top, power = self.top, self._power
        x_specs = _sums_for(top, power, 2 * top, not x.has_equal_weights)
        y_specs = _sums_for(
            2 * top, power, 4 * top if is_one_pass else None, not y.has_equal_weights
        )
        x_sums, y_sums = self.sums(x, window_set, x_specs), self.sums(y, window_set, y_specs)
        solved = self._solve(window_set, x_sums, y_sums, wanted)
        shares = window_set.by_point(1 / x.size, 1 / y.size)
        results = []
        for fit, (window, degree) in zip(self.fits, self._places, strict=True):
            solution = solved[window][degree]
            x_noise, y_noise = x_sums[window][1:], y_sums[window][1:]
            if not is_one_pass:
                one_window = replace(window_set, windows=[window_set.windows[window]])
                y_noise = [self._squares(one_window, solution), *y_noise]
            covariance, is_lost = covariance_of(
                solution, Noise(*x_noise), Noise(*y_noise), shares, is_one_pass, fit.workers
            )
            [lost] = is_lost[: window_set.count].nonzero()
            if len(lost):  # One pass cancelled too many digits at these points.
                again = LocalEvaluator([fit], self.points.take(window_set.positions).take(lost))
                order = len(fit.terms.terms[wanted - 1])
                covariance[..., lost] = again.evaluate(order, True, rereads=True)[0].covariance
            results.append(solution.values(wanted, covariance, window_set.count))
        return results

    def _squares(self, window_set: WindowSet, solution: Solution) -> np.ndarray:
        """Returns the denominator's moments under w^2 K^2 (p'theta)^2, from a second pass."""
        terms = solution.terms
        is_direct = self._is_direct[_DENOMINATOR]
        scan_only = terms.degree > 2 and not is_direct and solution.cancels(window_set.count)
        spec = MomentSpec(2 * terms.degree, 2 * self._power, 2, 2, has_polynomial=True)
        theta = solution.coefficients[: len(terms)]
        [[squares]] = self.sums(self.fit.denominator, window_set, (spec,), theta, scan_only)
        return squares


def solve_design(
    rows: WeightedTree, windows: Windows, terms: Basis, kernel: str, workers: int, wanted: int = 0
) -> Solution:
    """Returns the leverages, and `wanted` rows of S^-1, with one set of rows as both samples."""
    sums = rows.moments(windows, Moments(2 * terms.degree, *KERNELS[kernel]), workers)
    systems, ones = [(windows, sums[: len(terms)], sums)], np.ones_like(windows.radii)
    [[solution]] = solve_windows(
        systems, [terms.degree], ones, taper=TAPER, workers=workers, wanted=wanted
    )
    return solution
