"""The local polynomial fit, computed exactly at every point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from ..data.samples import Sample
from ..kernels import solve
from .basis import Basis, basis, count_terms
from .cells import Cells
from .chunks import Chunk, plain_chunks, tree_chunks
from .direct import MOST_MOMENTS
from .rows import reads_directly, shard_moments
from .solving import Noise, Solution, covariance_of, solve_windows
from .sums import BLOCK_SIZE, Moments, Request, WeightedTree, Windows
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
_REREADING = 30  # moments that cost as much as finding a window's rows a second time

T = TypeVar("T")
Advance = Callable[[float], object]
Sums = list[list[np.ndarray]]  # for each window about a point, those of each request


class LocalValues(NamedTuple):
    """The fit to r / r0. Points lie along the last axis; coefficients are per `unit`."""

    coefficients: np.ndarray
    raw: np.ndarray
    covariance: np.ndarray  # no rows unless errors were asked for
    details: np.ndarray  # rows as in kernels.solve


@dataclass(frozen=True, eq=False)
class LocalFit:
    numerator: Sample
    denominator: Sample
    view: View
    degree: int
    bandwidth: np.ndarray
    unit: np.ndarray
    kernel: str
    trim: float
    widening: Widening | None
    workers: int
    top_share: float = 1.0  # below 1, the fit lies between this degree's and the one before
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
        for nest, positions in over.windows(0):
            [[sums]] = over.sums(sample, nest, positions, [Request(Moments(0, 0), 0, 0)])
            counts[positions] = np.rint(sums[0, : nest[0].count])
        return counts


class Pass:
    """One pass over the rows at some points, for fits that differ only in bandwidth and degree.

    The windows about a point are a *nest*. Each is summed once, and one factor gives its degrees.
    """

    def __init__(self, fits: Sequence[LocalFit], points: Points) -> None:
        self.fits, self.fit, self.points = fits, fits[0], points
        self.degrees = sorted({fit.degree for fit in fits})
        self.axes, self.top = len(self.fit.bandwidth), self.degrees[-1]
        self._windows = {fit.bandwidth.tobytes(): fit for fit in fits}
        self._samples = self.fit.denominator, self.fit.numerator  # by `is_numerator`
        self._is_direct = list(map(self._reads_directly, self._samples))

    def _reads_directly(self, sample: Sample) -> bool:
        fit = self.fit
        if fit.cells is not None or fit.widening is not None:
            return False
        return self._is_common(sample) or reads_directly(
            sample, fit.view, len(self.points), self.top
        )

    def _is_common(self, sample: Sample) -> bool:
        """Whether all the fits of a batch share this sample and their points, and so its sums."""
        common, moments = self.points.common, count_terms(self.axes, 2 * self.top)
        if common is None or sample.pilot.offsets is not None:
            return False
        return len(common.points) * len(self._windows) * moments <= 4 * _CHUNK_VALUES

    def windows(
        self, wanted: int, most: int = _CHUNK_VALUES
    ) -> Iterator[tuple[list[Windows], np.ndarray | slice]]:
        """The nests of a chunk of points at a time, with those points' positions."""
        fit, points, chunks = self.fit, self.points, iter(list[Chunk]())
        solved = (wanted + 3) * count_terms(self.axes, self.top) + 10
        each = count_terms(self.axes, 2 * self.top) + 30 + solved * len(self.degrees)
        most = max(min(most, _CHUNK_VALUES // (each * len(self._windows))), 1)
        if all(self._is_direct):
            chunks = plain_chunks(points, most)
        elif len(points):
            rows = len(fit.denominator.pilot if fit.cells is None else fit.cells)
            leaf_size = BLOCK_SIZE if 4 * len(points) >= rows else 8
            chunks = tree_chunks(points, most, fit.view.metric, leaf_size, fit.workers)
        for places, groups, tree, positions in chunks:
            count, nest = int(groups.offsets[-1]), []
            for own in self._windows.values():
                radii = window_radii(places, count, own.bandwidth, own.widening, own.workers)
                nest.append(Windows(places, groups, tree, radii, own.bandwidth, own.unit))
            yield nest, positions

    def sums(
        self,
        sample: Sample,
        nest: list[Windows],
        positions: np.ndarray | slice,
        requests: list[Request],
    ) -> Sums:
        """Moments with the row weights scaled to sum to one."""
        fit, side = self.fit, sample.is_numerator
        if self._is_common(sample):
            return self._common_sums(sample, nest, positions, requests)
        weight, tilt = sample.weight, 1.0
        if fit.cells is not None:
            weight, tilt = sample.size, 1.0 if side else fit.view.odds
        requests = [
            Request(own, p, q, weight**-p * tilt**-q * (sample.copies if p == 2 else 1))
            for own, p, q, _ in requests
        ]
        if fit.cells is None:
            job = side, sample.counts, fit.view, nest, requests, self._is_direct[side], fit.workers
            return sample.total(shard_moments, *job)
        return [[fit.cells.moments(side, w, own, fit.workers) for own in requests] for w in nest]

    def _common_sums(
        self,
        sample: Sample,
        nest: list[Windows],
        positions: np.ndarray | slice,
        requests: list[Request],
    ) -> Sums:
        common = self.points.common
        assert common is not None
        sizes = np.array([(own.bandwidth, own.unit) for own in nest]).tobytes()
        key = (
            sample.is_numerator,
            sample.counts,
            sizes,
            *[(*r.moments[:3], *r[1:3]) for r in requests],
        )
        if key not in common.sums:
            # Only this sample is read, so it alone decides whether the points need a tree.
            alone = [replace(fit, numerator=sample, denominator=sample) for fit in self.fits]
            over, count = Pass(alone, common.points), len(common.points)
            heights = [count_terms(self.axes, own.moments.order) for own in requests]
            found = [np.empty((len(nest), height, count)) for height in heights]
            for own, at in over.windows(0):
                for whole, *parts in zip(found, *over.sums(sample, own, at, requests), strict=True):
                    whole[..., at] = np.array(parts)[..., : own[0].count]
            common.sums[key] = found
        index = np.zeros(nest[0].places.shape[1], dtype=np.intp)
        index[: nest[0].count] = common.index[positions]
        return [
            [sums[i].take(index, axis=1) for sums in common.sums[key]] for i in range(len(nest))
        ]

    def solved(
        self, nest: list[Windows], positions: np.ndarray | slice, wanted: int
    ) -> list[list[Solution]]:
        """For each window, the solution of each degree."""
        x, y = (self.sums(s, nest, positions, [self._system(s)]) for s in self._samples[::-1])
        return self._solve(nest, positions, x, y, wanted)

    def _system(self, sample: Sample) -> Request:
        """For V, or for S."""
        return Request(Moments(self.top * (2 - sample.is_numerator), *KERNELS[self.fit.kernel]))

    def _noise(self, sample: Sample, order: int) -> list[Request]:
        """For the fields of a `Noise`."""
        power, cone = KERNELS[self.fit.kernel]
        squares = Request(Moments(order, 2 * power, cone), 2, 2)
        if sample.has_equal_weights:
            return [squares]
        return [squares, Request(self._system(sample).moments, 2, 1)]

    def _solve(
        self, nest: list[Windows], positions: np.ndarray | slice, x: Sums, y: Sums, wanted: int
    ) -> list[list[Solution]]:
        fit, rows, start = self.fit, self.fit.denominator, self.points.start
        row_weight = nest[0].by_point(rows.row_weight * rows.copies / rows.weight)
        if start is not None:
            row_weight[0, : nest[0].count] *= fit.view.tilts(start[positions], False)
        return [
            solve_windows(
                windows,
                self.degrees,
                above[0],
                below[0],
                row_weight,
                taper=0.0 if fit.widening is None else TAPER,
                workers=fit.workers,
                trim=fit.trim,
                top_share=fit.top_share,
                wanted=wanted,
            )
            for windows, above, below in zip(nest, x, y, strict=True)
        ]

    def _for_each_fit(self, found: list[list[T]]) -> list[T]:
        by_window = dict(zip(self._windows, found, strict=True))
        return [by_window[f.bandwidth.tobytes()][self.degrees.index(f.degree)] for f in self.fits]

    def values(self, advance: Advance | None = None) -> np.ndarray:
        """Of shape (fits, points), with NaN where a window holds no denominator rows."""
        values = np.empty((len(self.fits), len(self.points)))
        for nest, positions in self.windows(0):
            solutions = self._for_each_fit(self.solved(nest, positions, 0))
            for row, solution in zip(values, solutions, strict=True):
                out = solution.details[:, : nest[0].count]
                row[positions] = np.where(out[solve.MASS] > 0, out[solve.VALUE], np.nan)
            if advance:
                advance(nest[0].count)
        return values

    def _takes_one_pass(self) -> bool:
        """Whether the denominator's noise is best summed before the polynomials are known."""
        moments = count_terms(self.axes, 4 * self.top)
        if self._is_common(self.fit.denominator):
            return moments <= 3 * MOST_MOMENTS
        second_passes = sum(
            count_terms(self.axes, 2 * g) + count_terms(self.axes, g) + _REREADING
            for g in self.degrees
        )
        return self._is_direct[False] and moments <= second_passes

    def evaluate(
        self, order: int, errors: bool, advance: Advance | None = None, *, rereads: bool = False
    ) -> list[LocalValues]:
        """Each fit's coefficients up to `order`. `rereads` insists on a second pass for errors."""
        is_one_pass, count = errors and not rereads and self._takes_one_pass(), len(self.points)
        if errors and not is_one_pass and self._is_common(self.fit.denominator):
            return Pass(self.fits, replace(self.points, common=None)).evaluate(
                order, errors, advance, rereads=True
            )
        wanted = count_terms(self.axes, min(order, self.degrees[0]))
        results: list[LocalValues] = []
        for nest, positions in self.windows(wanted):
            found = self._for_each_fit(self._chunk(nest, positions, wanted, errors, is_one_pass))
            if advance:
                advance(nest[0].count)
            if isinstance(positions, slice) and nest[0].count == count:
                return found
            results = results or [_empty_values(wanted, errors, count) for _ in found]
            for result, own in zip(results, found, strict=True):
                for whole, part in zip(result, own, strict=True):
                    whole[..., positions] = part
        return results or [_empty_values(wanted, errors, 0) for _ in self.fits]

    def _chunk(
        self,
        nest: list[Windows],
        positions: np.ndarray | slice,
        wanted: int,
        errors: bool,
        is_one_pass: bool,
    ) -> list[list[LocalValues]]:
        (y, x), count = self._samples, nest[0].count
        if not errors:
            solved, nothing = (
                self.solved(nest, positions, wanted * (wanted > 1)),
                np.empty((0, 0, count)),
            )
            return [[_values(own, wanted, nothing, count) for own in row] for row in solved]
        above = self.sums(x, nest, positions, [self._system(x), *self._noise(x, 2 * self.top)])
        noise = self._noise(y, 4 * self.top)
        below = self.sums(y, nest, positions, [self._system(y), *noise[not is_one_pass :]])
        shares = np.concatenate([nest[0].by_point(1 / x.size), nest[0].by_point(1 / y.size)])
        found: list[list[LocalValues]] = []
        solved = self._solve(nest, positions, above, below, wanted)
        for fit, windows, row, (_, *x_sums), (_, *y_sums) in zip(
            self._windows.values(), nest, solved, above, below, strict=True
        ):
            found.append([])
            for solution in row:
                again = [] if is_one_pass else [self._squares_again(windows, positions, solution)]
                covariance, is_lost = covariance_of(
                    solution,
                    Noise(*x_sums),
                    Noise(*again, *y_sums),
                    shares,
                    is_one_pass,
                    fit.workers,
                )
                if len(lost := is_lost[:count].nonzero()[0]):
                    covariance[..., lost] = self._redone(fit, solution, positions, lost, wanted)
                found[-1].append(_values(solution, wanted, covariance, count))
        return found

    def _squares_again(
        self, windows: Windows, positions: np.ndarray | slice, solution: Solution
    ) -> np.ndarray:
        terms, rows = solution.terms, self.fit.denominator
        request = self._noise(rows, 2 * terms.degree)[0]
        squares = request.moments._replace(
            polynomial=solution.coefficients[: len(terms)],
            scan_only=terms.degree > 2
            and not self._is_direct[False]
            and _cancels(solution, windows.count),
        )
        return self.sums(rows, [windows], positions, [request._replace(moments=squares)])[0][0]

    def _redone(
        self,
        fit: LocalFit,
        solution: Solution,
        positions: np.ndarray | slice,
        lost: np.ndarray,
        wanted: int,
    ) -> np.ndarray:
        """The covariance at those of a chunk's points where one pass lost too many digits."""
        terms, points = solution.terms, self.points.take(positions).take(lost)
        over = Pass([replace(fit, degree=terms.degree)], points)
        return over.evaluate(len(terms.terms[wanted - 1]), True, rereads=True)[0].covariance


def _empty_values(wanted: int, errors: bool, count: int) -> LocalValues:
    shapes = (wanted,), (wanted,), (wanted * errors, wanted * errors), (solve.OUTPUTS,)
    return LocalValues(*(np.empty((*shape, count)) for shape in shapes))


def _values(solution: Solution, wanted: int, covariance: np.ndarray, count: int) -> LocalValues:
    details = solution.details[:, :count]
    coefficients, raw = details[solve.VALUE, None], details[solve.RAW, None]
    if wanted > 1:
        coefficients = np.concatenate([coefficients, solution.coefficients[1:wanted, :count]])
        raw = np.concatenate([raw, solution.raw[1:wanted, :count]])
    return LocalValues(coefficients, raw, covariance[..., :count], details)


def solve_design(
    rows: WeightedTree, windows: Windows, terms: Basis, kernel: str, workers: int, wanted: int = 0
) -> Solution:
    """Solve for one set of rows alone: its leverages, and `wanted` rows of S^-1."""
    sums = rows.moments(windows, Moments(2 * terms.degree, *KERNELS[kernel]), workers)
    ones, degrees = np.ones_like(windows.radii), [terms.degree]
    return solve_windows(
        windows,
        degrees,
        sums[: len(terms)],
        sums,
        ones,
        taper=TAPER,
        workers=workers,
        wanted=wanted,
    )[0]


def _cancels(solution: Solution, count: int) -> bool:
    """Whether node moments, of four times the degree, would lose the variance's digits."""
    terms, mass = len(solution.terms), solution.design[0, :count]
    theta, bread = (
        np.abs(rows[:terms, :count]).sum(0) for rows in (solution.coefficients, solution.bread)
    )
    return bool((theta * bread * mass**2 > 3e6 * np.abs(solution.sums[0, :count])).any())
