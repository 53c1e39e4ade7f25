"""Solves the local systems, and forms the covariance of their solutions."""

import numpy as np

from ..kernels import solve
from ..kernels.launch import task_count
from .basis import Basis
from .sums import Windows, workers_for

_NO_TRIM = np.empty(0)


def solve_windows(
    windows: Windows,
    terms: Basis,
    numerator: np.ndarray,
    denominator: np.ndarray,
    row_weight: np.ndarray,
    *,
    taper: float,
    workers: int,
    trim: float = 0.0,
    top_share: float = 1.0,
    by_degree: bool = False,
    wanted: int = 0,
) -> solve.SolveJob:
    """The finished job. `wanted` > 0 adds the coefficients and that many rows of S^-1."""
    size, width = len(terms), windows.radii.shape[1]
    shifts = _NO_TRIM
    if trim > 0:
        # The threshold is for the paper's S, whose monomials and kernel are in bandwidths.
        squares = np.prod((windows.bandwidth / windows.unit) ** (2 * terms.powers), axis=1)
        shifts = trim * np.prod(windows.bandwidth) * squares
    job = solve.SolveJob(
        denominator,
        numerator,
        terms.gram,
        terms.tables.sizes,
        (windows.reach(2 * terms.degree) * windows.radii) ** 2,
        shifts,
        row_weight,
        taper,
        top_share,
        out=np.empty((solve.OUTPUTS, width)),
        ladder=np.empty((2 * (terms.degree + 1) if by_degree else 0, width)),
        coefficients=np.empty((2 * size if wanted else 0, width)),
        bread=np.empty((wanted * size, width)),
    )
    _launch(solve.solve_systems, job, width, (size + 3 * wanted) * size**2 + 1000, workers)
    return job


def sandwich(terms: Basis, bread: np.ndarray, meat: np.ndarray, workers: int) -> np.ndarray:
    """bread x meat x bread', of shape (wanted, wanted, points + padding)."""
    wanted, width = len(bread) // len(terms), meat.shape[1]
    job = solve.SandwichJob(bread, meat, terms.gram, np.empty((wanted**2, width)))
    _launch(solve.sandwich, job, width, 4 * wanted * len(terms) ** 2, workers)
    return job.out.reshape(wanted, wanted, width)


def _launch(kernel: solve.Kernel, job: tuple, points: int, work_each: float, workers: int) -> None:
    kernel(job, task_count(points, solve.POINTS_PER_TASK), workers_for(points * work_each, workers))
