"""Solves the local systems S theta = V, and forms the covariance of their solutions.

A row's influence on theta is A = S^-1 K p in the numerator, and that times p'theta in the
denominator. With row weights w that add up to one in each sample,

    Cov theta = sum over both samples of w^2 (A - theta)(A - theta)'

`kernels.solve` and `kernels.covariance` compute these from the samples' moments.
"""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...kernels import covariance, solve
from ...kernels.launch import Kernel, task_count, workers_for
from ..moments.basis import Basis, basis
from ..moments.sums import Windows, longest_shift

_NO_TRIM = np.empty(0)
NO_SUMS = np.empty((0, 0))
_NO_PRODUCTS = np.empty((0, 0), dtype=np.uint32)


class LocalValues(NamedTuple):
    """The local fit to r / r0 at some points, which lie along the last axis."""

    # These are the leading entries of theta, for monomials in (z - x) / scale.
    coefficients: np.ndarray
    raw: np.ndarray  # These are the same with no degree dropped.
    covariance: np.ndarray  # It has no rows unless errors were asked for.
    details: np.ndarray  # Its rows are those of `SolveJob.out`.

    @classmethod
    def empty(cls, wanted: int, errors: bool, count: int) -> "LocalValues":
        size = wanted if errors else 0
        shapes = (wanted,), (wanted,), (size, size), (solve.OUTPUTS,)
        return cls(*(np.empty((*shape, count)) for shape in shapes))


class Solution(NamedTuple):
    """The solved systems of one degree. Points, and then padding, lie along the last axis."""

    terms: Basis
    sums: np.ndarray  # This is V.
    design: np.ndarray  # These are the moments of S.
    details: np.ndarray  # Its rows are those of `SolveJob.out`.
    coefficients: np.ndarray  # This is theta, then spare rows. It is empty unless some were wanted.
    raw: np.ndarray  # It is empty unless several were wanted.
    bread: np.ndarray  # The wanted rows of S^-1 follow each other, each as long as `coefficients`.

    def values(self, wanted: int, covariance: np.ndarray, count: int) -> LocalValues:
        """Returns the first `wanted` coefficients at the first `count` points."""
        details = self.details[:, :count]
        coefficients, raw = details[solve.VALUE, None], details[solve.RAW, None]
        if wanted > 1:
            coefficients = np.concatenate([coefficients, self.coefficients[1:wanted, :count]])
            raw = np.concatenate([raw, self.raw[1:wanted, :count]])
        return LocalValues(coefficients, raw, covariance[..., :count], details)

    def cancels(self, count: int) -> bool:
        """Returns whether summing the variance from nodes' stored moments would lose its digits.

        Those go to four times the degree, and cancel where theta and S^-1 have large entries.
        """
        terms, mass = len(self.terms), self.design[0, :count]
        theta, bread = (
            np.abs(rows[:terms, :count]).sum(0) for rows in (self.coefficients, self.bread)
        )
        return bool((theta * bread * mass**2 > 3e6 * np.abs(self.sums[0, :count])).any())


def _trim_shifts(windows: Windows, terms: Basis, trim: float) -> np.ndarray:
    """Returns `SolveJob.trim`, for a threshold on the least eigenvalue of the paper's S.

    That S has its monomials in bandwidths, and its kernel divided by the product of the bandwidths.
    """
    squares = np.prod((windows.bandwidth / windows.scale) ** (2 * terms.powers), axis=1)
    return trim * np.prod(windows.bandwidth) * squares


def solve_windows(
    systems: list[tuple[Windows, np.ndarray, np.ndarray]],
    degrees: list[int],
    row_weight: np.ndarray,
    *,
    taper: float,
    workers: int,
    trim: float = 0.0,
    shares: np.ndarray = NO_SUMS,
    wanted: int = 0,
) -> list[list[Solution]]:
    """Returns the solution of each of the rising `degrees`, for each of the `systems`.

    A system is some windows, their V, and the moments of their S. One Cholesky factor gives all its
    degrees. `trim` is a threshold on the least eigenvalue of S, and the other arguments are
    described in `SolveJob`.
    """
    terms = basis(len(systems[0][0].scale), degrees[-1])
    size, count, width = len(terms), len(degrees), row_weight.shape[1]
    # Each degree has so many rows in the job's `out`, `coefficients`, `raw` and `bread`.
    heights = solve.OUTPUTS, size if wanted else 0, size if wanted > 1 else 0, size * wanted
    ends = list(accumulate([count * height for height in heights], initial=0))
    # One large array gets huge pages. Many small ones would each cost more than their solving.
    memory = np.empty((len(systems), ends[-1], width))
    solutions = []
    for i, (windows, numerator, denominator) in enumerate(systems):
        outputs = [memory[i, start:stop] for start, stop in pairwise(ends)]
        job = solve.SolveJob(
            denominator,
            numerator,
            terms.gram,
            terms.tables.sizes,
            windows.radii,
            longest_shift(2 * terms.degree),
            _trim_shifts(windows, terms, trim) if trim else _NO_TRIM,
            row_weight,
            np.array(degrees),
            taper,
            shares,
            wanted,
            *outputs,
        )
        work = (size + 3 * wanted) * size**2 + 1000 * count
        _launch(solve.solve_systems, job, width, work, workers)
        by_degree: Iterable[Iterable[np.ndarray]] = [outputs]
        if count > 1:
            by_degree = zip(*[rows.reshape(count, -1, width) for rows in outputs], strict=True)
        solutions.append(
            [
                Solution(basis(terms.axes, degree), numerator, denominator, *results)
                for degree, results in zip(degrees, by_degree, strict=True)
            ]
        )
    return solutions


class Noise(NamedTuple):
    """One sample's moments for the covariance, with row weights w that add up to one."""

    squares: np.ndarray  # These moments are under w^2 K^2.
    means: np.ndarray = NO_SUMS  # These are under w^2 K. Equal weights need none.


def covariance_of(
    solution: Solution, x: Noise, y: Noise, shares: np.ndarray, is_one_pass: bool, workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the covariance, (wanted, wanted, points + padding), and where it is unreliable.

    After one pass, `y.squares` goes to four times the degree, and the second result is 1 where
    combining those moments lost too many digits. Otherwise `y.squares` goes to twice the degree,
    and includes the square of the fitted polynomial. `shares` holds each sample's sum of w^2.
    """
    terms, (pitch, width) = solution.terms, solution.coefficients.shape
    wanted = len(solution.bread) // pitch
    products = basis(terms.axes, 2 * terms.degree).gram if is_one_pass else _NO_PRODUCTS
    job = covariance.CovarianceJob(
        terms.gram,
        solution.bread,
        pitch,
        wanted,
        solution.coefficients,
        x.squares,
        y.squares,
        products,
        solution.design,
        x.means,
        y.means,
        shares,
        np.empty((wanted**2 + 1, width)),
    )
    work = 4 * (wanted * len(terms) ** 2 + products.size) + 1000
    _launch(covariance.sandwich, job, width, work, workers)
    return job.out[:-1].reshape(wanted, wanted, width), job.out[-1]


def _launch(kernel: Kernel, job: tuple, points: int, work_each: float, workers: int) -> None:
    kernel(job, task_count(points, solve.POINTS_PER_TASK), workers_for(points * work_each, workers))
