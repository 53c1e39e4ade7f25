"""The local polynomial fit, computed exactly at every point."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.samples import Sample
from ..kernels import solve
from ..kernels.tree import START
from .basis import Basis, basis, count_terms
from .cells import Cells
from .rows import Request, shard_moments
from .solving import sandwich, solve_windows
from .sums import BLOCK_SIZE, Moments, WeightedTree, Windows
from .trees import build_tree, partition, subtree
from .view import Points, View
from .widening import Widening, make_windows

# Each kernel as (power, cone): see Moments.
KERNELS = {
    "epanechnikov": (1, 0),
    "biweight": (2, 0),
    "triweight": (3, 0),
    "triangular": (1, 1),
}
TAPER = 0.75
_CHUNK_VALUES = 4_000_000  # bounds the moments that are held at once

Advance = Callable[[float], object]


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
        values = np.empty(len(points))
        for windows, positions in self.chunks(points, 0):
            out = self.solved(windows, points, positions, 0).out[:, : len(positions)]
            values[positions] = np.where(out[solve.MASS] > 0, out[solve.VALUE], np.nan)
            if advance:
                advance(len(positions))
        return values

    def evaluate(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        """The coefficients up to `order` at each point."""
        wanted, count = count_terms(len(self.bandwidth), min(order, self.degree)), len(points)
        result = LocalValues(
            np.empty((wanted, count)),
            np.empty((wanted, count)),
            np.empty((wanted * errors, wanted * errors, count)),
            np.empty((solve.OUTPUTS, count)),
        )
        for windows, positions in self.chunks(points, wanted):
            solved = self.solved(windows, points, positions, wanted if errors or wanted > 1 else 0)
            size, terms = len(positions), len(self.terms)
            result.details[:, positions] = solved.out[:, :size]
            if wanted > 1:
                result.coefficients[1:, positions] = solved.coefficients[1:wanted, :size]
                result.raw[1:, positions] = solved.coefficients[terms + 1 : terms + wanted, :size]
            if errors:
                result.covariance[..., positions] = self._covariance(windows, solved)[..., :size]
            if advance:
                advance(size)
        result.coefficients[0], result.raw[0] = result.details[[solve.VALUE, solve.RAW]]
        return result

    def counts(self, points: Points, sample: Sample) -> np.ndarray:
        """The rows of `sample` in each point's window."""
        counts = np.empty(len(points), dtype=np.int64)
        for windows, positions in self.chunks(points, 0):
            [sums] = self._sums(sample, windows, [Request(Moments(0, 0), 0, 0)])
            counts[positions] = np.rint(sums[0, : len(positions)])
        return counts

    def chunks(
        self, points: Points, wanted: int, most: int = _CHUNK_VALUES
    ) -> Iterator[tuple[Windows, np.ndarray]]:
        """Windows of nearby points, few enough to bound the memory, with their positions."""
        count = len(points)
        if count == 0:
            return
        leaf_size = (
            BLOCK_SIZE
            if 4 * count >= len(self.denominator.pilot if self.cells is None else self.cells)
            else 8
        )
        tree, order = build_tree(points.places, self.view.metric, leaf_size, self.workers)
        each = (
            count_terms(len(self.bandwidth), 2 * self.degree) + (wanted + 3) * len(self.terms) + 40
        )
        for root in partition(tree, min(most, _CHUNK_VALUES // each)):
            part = subtree(tree, root)
            windows = make_windows(part, self.bandwidth, self.unit, self.widening, self.workers)
            start = tree.nodes[root, START]
            yield windows, order[start : start + windows.count].astype(np.intp)

    def solved(
        self, windows: Windows, points: Points, positions: np.ndarray, wanted: int
    ) -> solve.SolveJob:
        power, cone = KERNELS[self.kernel]
        numerator, denominator = (
            self._sums(sample, windows, [Request(Moments(order, power, cone))])[0]
            for sample, order in (
                (self.numerator, self.degree),
                (self.denominator, 2 * self.degree),
            )
        )
        one_row = self.denominator.row_weight * self.denominator.copies / self.denominator.weight
        row_weight = np.full(windows.radii.shape, one_row)
        if points.start is not None:
            row_weight[0, : len(positions)] *= self.view.tilts(points.start[positions], False)
        return solve_windows(
            windows,
            self.terms,
            numerator,
            denominator,
            row_weight,
            taper=0.0 if self.widening is None else TAPER,
            workers=self.workers,
            trim=self.trim,
            top_share=self.top_share,
            wanted=wanted,
        )

    def _sums(self, sample: Sample, windows: Windows, requests: list[Request]) -> list[np.ndarray]:
        """Moments with the row weights scaled to sum to one."""
        side = sample.is_numerator
        if self.cells is None:
            job = side, sample.counts, self.view, windows, requests, self.workers
            sums, weight, tilt = sample.total(shard_moments, *job), sample.weight, 1.0
        else:
            sums = tuple(
                self.cells.moments(side, windows, request, self.workers) for request in requests
            )
            weight, tilt = sample.size, 1.0 if side else self.view.odds
        return [
            np.multiply(
                values, weight**-request.weight_power * tilt**-request.tilt_power, out=values
            )
            for values, request in zip(sums, requests, strict=True)
        ]

    def _covariance(self, windows: Windows, solved: solve.SolveJob) -> np.ndarray:
        """The sum over rows of weight^2 (A - theta)(A - theta)', for each row's influence A."""
        terms, (power, cone) = self.terms, KERNELS[self.kernel]
        polynomial = solved.coefficients[: len(terms)]
        bread = solved.bread.reshape(-1, len(terms), polynomial.shape[1])
        theta = polynomial[: len(bread)]
        meat, centre, share = 0.0, 0.0, 0.0
        for sample in self.numerator, self.denominator:
            squares = Moments(2 * self.degree, 2 * power, cone)
            if not sample.is_numerator:
                squares = squares._replace(
                    polynomial=polynomial,
                    scan_only=self.degree > 2 and _cancels(solved, windows.count),
                )
            requests = [Request(squares, 2, 2)]
            if not sample.weight == sample.square_weight == sample.rows * sample.row_weight:
                requests.append(Request(Moments(2 * self.degree, power, cone), 2, 1))
            sums = self._sums(sample, windows, requests)
            meat, share = meat + sample.copies * sums[0], share + 1 / sample.size
            if len(sums) == 1:
                centre = centre + theta / sample.size
            elif sample.is_numerator:
                centre += sample.copies * np.einsum("jtp,tp->jp", bread, sums[1][: len(terms)])
            else:
                fitted = [np.einsum("tp,tp->p", sums[1][row], polynomial) for row in terms.gram]
                centre += sample.copies * np.einsum("jtp,tp->jp", bread, np.array(fitted))
        cross = theta[:, None] * (np.asarray(centre) - 0.5 * share * theta)
        covariance = sandwich(terms, solved.bread, np.asarray(meat), self.workers)
        return covariance - cross - cross.swapaxes(0, 1)


def solve_design(
    rows: WeightedTree, windows: Windows, terms: Basis, kernel: str, workers: int, wanted: int = 0
) -> solve.SolveJob:
    """Solve for one set of rows alone: its leverages, and `wanted` rows of S^-1."""
    sums = rows.moments(windows, Moments(2 * terms.degree, *KERNELS[kernel]), workers)
    ones = np.ones_like(windows.radii)
    return solve_windows(
        windows, terms, sums[: len(terms)], sums, ones, taper=TAPER, workers=workers, wanted=wanted
    )


def _cancels(solved: solve.SolveJob, count: int) -> bool:
    """Whether node moments, of four times the degree, would lose the variance's digits."""
    terms = len(solved.numerator)
    theta, bread = (
        np.abs(rows[:terms, :count]).sum(0) for rows in (solved.coefficients, solved.bread)
    )
    swing = theta * bread * solved.denominator[0, :count] ** 2
    return bool((swing > 3e6 * np.abs(solved.numerator[0, :count])).any())
