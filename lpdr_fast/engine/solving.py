"""Solves the local systems, and forms the covariance of their solutions."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import covariance, solve
from ..kernels.launch import task_count
from .basis import Basis, basis
from .sums import Windows, workers_for

_NO_TRIM = np.empty(0)
NO_SUMS = np.empty((0, 0))
_NO_PRODUCTS = np.empty((0, 0), dtype=np.uint32)


class LocalValues(NamedTuple):
    """The fit to r / r0. Points lie along the last axis; coefficients are per `scale`."""

    coefficients: np.ndarray
    raw: np.ndarray
    covariance: np.ndarray  # no rows unless errors were asked for
    details: np.ndarray  # rows as in kernels.solve

    @classmethod
    def empty(cls, wanted: int, errors: bool, count: int) -> "LocalValues":
        shapes = (wanted,), (wanted,), (wanted * errors, wanted * errors), (solve.OUTPUTS,)
        return cls(*(np.empty((*shape, count)) for shape in shapes))


class Solution(NamedTuple):
    """Of one degree. Points, and then padding, lie along the last axis."""

    terms: Basis
    sums: np.ndarray  # V
    design: np.ndarray  # the moments of S
    details: np.ndarray  # rows as in kernels.solve
    coefficients: np.ndarray  # no rows unless some were wanted; spare rows follow the terms
    raw: np.ndarray  # no rows unless several were wanted
    bread: np.ndarray  # the wanted rows of S^-1, one after another, each as long as `coefficients`

    def values(self, wanted: int, covariance: np.ndarray, count: int) -> LocalValues:
        """The leading coefficients at the first `count` points."""
        details = self.details[:, :count]
        coefficients, raw = details[solve.VALUE, None], details[solve.RAW, None]
        if wanted > 1:
            coefficients = np.concatenate([coefficients, self.coefficients[1:wanted, :count]])
            raw = np.concatenate([raw, self.raw[1:wanted, :count]])
        return LocalValues(coefficients, raw, covariance[..., :count], details)

    def cancels(self, count: int) -> bool:
        """Whether node moments, of four times the degree, would lose the variance's digits."""
        terms, mass = len(self.terms), self.design[0, :count]
        theta, bread = (
            np.abs(own[:terms, :count]).sum(0) for own in (self.coefficients, self.bread)
        )
        return bool((theta * bread * mass**2 > 3e6 * np.abs(self.sums[0, :count])).any())


def _trim_shifts(windows: Windows, terms: Basis, trim: float) -> np.ndarray:
    """The threshold is for the paper's S, whose monomials and kernel are in bandwidths."""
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
    """For each set of windows, with its V and S, the solution of each of the rising degrees.

    One factor gives them all. `wanted` is the number of rows of S^-1. `shares` are as in SolveJob.
    """
    terms, count, width = (
        basis(len(systems[0][0].scale), degrees[-1]),
        len(degrees),
        row_weight.shape[1],
    )
    size, found = len(terms), []
    heights = solve.OUTPUTS, size * (wanted > 0), size * (wanted > 1), size * wanted
    ends = list(accumulate([count * height for height in heights], initial=0))
    # One large array gets huge pages. Many small ones would each cost more than their solving.
    memory = np.empty((len(systems), ends[-1], width))
    for i, (windows, numerator, denominator) in enumerate(systems):
        outputs = [memory[i, start:stop] for start, stop in pairwise(ends)]
        job = solve.SolveJob(
            denominator,
            numerator,
            terms.gram,
            terms.tables.sizes,
            windows.radii,
            windows.reach(2 * terms.degree),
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
        by_degree = (
            [outputs]
            if count == 1
            else zip(*[own.reshape(count, -1, width) for own in outputs], strict=True)
        )
        found.append(
            [
                Solution(basis(terms.axes, degree), numerator, denominator, *own)
                for degree, own in zip(degrees, by_degree, strict=True)
            ]
        )
    return found


class Noise(NamedTuple):
    """One sample's sums for the covariance, with weights that add up to one."""

    squares: np.ndarray  # moments under weight^2 K^2
    means: np.ndarray = NO_SUMS  # under weight^2 K; equal weights need none


def covariance_of(
    solution: Solution, x: Noise, y: Noise, shares: np.ndarray, is_one_pass: bool, workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of shape (wanted, wanted, points + padding); and 1 where one pass lost too many digits.

    After one pass, `y.squares` goes to four times the degree. Otherwise it goes to twice the
    degree, and is under the square of the fitted polynomial too.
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


def _launch(kernel: solve.Kernel, job: tuple, points: int, work_each: float, workers: int) -> None:
    kernel(job, task_count(points, solve.POINTS_PER_TASK), workers_for(points * work_each, workers))
