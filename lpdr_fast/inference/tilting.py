"""Tilts weights as little as possible, in relative entropy, until the means and shares match.

The result is each weight times exp(a sum over features), held under any cap.
Newton's method finds the multipliers from the convex dual. Levels are a sparse matrix, and the
steps come from conjugate gradients, so neither time nor memory grows with rows times levels.
"""

import numbers
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..phrases import quoted

_EXACT = 1e-11  # in standard deviations: where the steps stop
_CLOSE = 1e-7  # what counts as a match, if they stop sooner
_MOST_STEPS = 60
_FOR_ZERO = 1e-3  # no factor could raise a weight of zero
_HIGHEST = 1e100  # a cap that only stops overflow
_TIGHTER = 4.0  # by which the slack of a feature falls, while it misses by more than the tolerance
_MOST_ROUNDS = 8


class Problem(NamedTuple):
    """Each feature is standardised, and has a mean of zero in the target."""

    numbers: np.ndarray  # (numeric entries, rows)
    flags: sparse.csr_array  # (other entries, rows), before `targets` are taken off
    targets: np.ndarray
    entries: np.ndarray  # the place of each feature among all entries
    cluster_ids: (
        np.ndarray
    )  # of each feature, as a tolerance is given: a share, or a standard deviation
    is_reached: np.ndarray  # false for a row in a level that the target lacks

    @classmethod
    def of(
        cls,
        offsets: dict[int, np.ndarray],
        flagged: list[list[np.ndarray]],
        shares: np.ndarray,
        is_wanted: np.ndarray,
        is_used: np.ndarray,
    ) -> "Problem":
        """The `offsets` of numeric entries are from their targets, and `flagged` holds entries with
        the rows that have them. `shares` are the targets of those, of which some are wanted."""
        rows, numbers = len(is_used), []
        for own in offsets.values():
            own = (own / np.abs(own[is_used]).max()).clip(-1, 1)
            numbers.append(own / own[is_used].std().clip(1e-9))
        places, holders = np.hstack([np.empty((2, 0), np.intp), *flagged])
        is_reached = np.ones(rows, bool)
        is_reached[holders[shares[places] == 0]] = False
        [kept] = (is_wanted & (shares != 0)).nonzero()
        scales = np.abs(np.where(shares == 0, 1, shares)) ** -0.5
        flags = sparse.csr_array((scales[places], (places, holders)), (len(shares), rows))[kept]
        entries = np.append(list(offsets), kept).astype(np.intp)
        cluster_ids = np.append(np.ones(len(offsets)), 1 / scales[kept])
        matrix = np.reshape(numbers, (-1, rows))
        return cls(matrix, flags, (shares * scales)[kept], entries, cluster_ids, is_reached)

    def residuals(self, values: np.ndarray, shares: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """Of the regression on the features, under row weights that add up to one."""
        shares = shares * self.is_reached
        # Features repeat each other, so rounding is kept from growing along their differences.
        ridge = slack + _EXACT
        return values - self.combined(
            self.newton_step(shares, ridge, self.sums(shares * values), 1e-10)
        )

    def combined(self, factors: np.ndarray) -> np.ndarray:
        """The first factor is a constant's."""
        first, rest = factors[1 : 1 + len(self.numbers)], factors[1 + len(self.numbers) :]
        return first @ self.numbers + self.flags.T @ rest + (factors[0] - rest @ self.targets)

    def sums(self, weights: np.ndarray) -> np.ndarray:
        total = weights.sum()
        flagged = self.flags @ weights - total * self.targets
        return np.concatenate([[total], self.numbers @ weights, flagged])

    def newton_step(
        self,
        weights: np.ndarray,
        ridge: np.ndarray,
        right_side: np.ndarray,
        precision: float = 1e-3,
    ) -> np.ndarray:
        """The numbers' own block, and the flags' diagonal, precondition it."""
        count, shape = 1 + len(self.numbers), (len(right_side),) * 2
        block = np.diag(ridge[:count])
        block[0, 0] += weights.sum()
        block[1:, 1:] += (self.numbers * weights) @ self.numbers.T
        inverse, diagonal = np.linalg.inv(block), self.flags.power(2) @ weights + ridge[count:]
        hessian = LinearOperator(
            shape, lambda v: self.sums(weights * self.combined(v)) + ridge * v, dtype=float
        )
        easier = LinearOperator(
            shape, lambda v: np.append(inverse @ v[:count], v[count:] / diagonal), dtype=float
        )
        return cg(
            hessian, right_side, rtol=precision, maxiter=round(-30 * np.log10(precision)), M=easier
        )[0]


class Tilt(NamedTuple):
    weights: np.ndarray
    slack: np.ndarray  # of the constant, and then of each feature
    faults: np.ndarray  # by how much each feature misses; all 0 if the weights will do


def check_tolerance(tolerance: float) -> float:
    if isinstance(tolerance, bool) or not (
        isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1
    ):
        raise ValueError(f"tolerance must be at least 0 and under 1, got {tolerance!r}")
    return float(tolerance)


def is_out_of_range(offsets: np.ndarray) -> bool:
    """Whether no mean of these values can be zero."""
    margin = _EXACT * np.abs(offsets).max()
    return bool(offsets.min() > margin or offsets.max() < -margin)


def tilted(
    problem: Problem,
    weights: np.ndarray,
    row_weights: np.ndarray,
    cap: float | None,
    tolerance: float,
    slack: np.ndarray | float = 0.0,
) -> Tilt:
    """The result has a mean of one under the `row_weights`.

    A feature with `slack` is only drawn towards its target. If the others cannot be met, each gets
    as much slack as keeps it within the `tolerance`.
    """
    if cap is not None and cap <= 1:
        raise ValueError(f"calibrated weights have a mean of 1, so a cap of {cap:.4g} is too low")
    start = np.where(problem.is_reached, np.log(np.where(weights > 0, weights, _FOR_ZERO)), -np.inf)
    shares, ceiling = row_weights / row_weights.sum(), min(cap or np.inf, _HIGHEST)
    slack = np.append(0, slack + np.zeros(len(problem.cluster_ids)))
    found, misses = _solve(problem, start, shares, ceiling, slack)
    if np.abs(misses).max() < _CLOSE:
        if not tolerance or _beyond(problem, shares * found, tolerance).max(initial=0) <= 0:
            return Tilt(found, slack, np.zeros(len(problem.cluster_ids)))
    elif not tolerance:
        return Tilt(found, slack, np.nan_to_num(np.abs(misses[1:]), nan=1) + _EXACT)
    slack[1:] = tolerance / problem.cluster_ids
    faults = np.ones(len(problem.cluster_ids))
    for _ in range(_MOST_ROUNDS):
        slack[1:] /= np.where(faults > 0, _TIGHTER, 1)
        found, misses = _solve(problem, start, shares, ceiling, slack)
        faults = _beyond(problem, shares * found, tolerance).clip(0) + (not abs(misses[0]) < _CLOSE)
        if not faults.any():
            break
    return Tilt(found, slack, faults)


def _beyond(problem: Problem, shares: np.ndarray, tolerance: float) -> np.ndarray:
    return np.abs(problem.sums(shares)[1:]) * problem.cluster_ids - tolerance


def _solve(
    problem: Problem, start: np.ndarray, shares: np.ndarray, ceiling: float, slack: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and by how much each feature then misses. `start` holds log weights."""
    top, factors = np.log(ceiling), np.zeros(len(slack))

    def dual(factors: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logs = start + problem.combined(factors)
        weights = np.minimum(np.exp(np.minimum(logs, top + 1)), ceiling)
        value = shares @ (weights * (1 + np.maximum(logs - top, 0)))
        return value - factors[0] + slack @ factors**2 / 2, weights, logs

    value, weights, logs = dual(factors)
    for _ in range(_MOST_STEPS):
        misses = problem.sums(shares * weights) + slack * factors
        misses[0] -= 1
        if (size := np.abs(misses).max()) < _EXACT:
            break
        # Features repeat each other, as a column's shares do the constant, so the step is damped.
        ridge = slack + 1e-3 * min(size, 1) + 1e-12
        move = problem.newton_step(shares * weights * (logs < top), ridge, -misses)
        for length in 0.5 ** np.arange(30):
            found = dual(factors + length * move)
            if found[0] <= value + 1e-4 * length * (misses @ move) + 1e-13 * (1 + abs(value)):
                break
        else:
            break
        factors, (value, weights, logs) = factors + length * move, found
    return weights, misses


def conflict(names: list[str], owners: np.ndarray, faults: np.ndarray) -> str:
    """What is still missed, when the steps can do no more, lies in the columns that conflict."""
    sizes = np.bincount(owners, faults**2, len(names))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= 0.05 * sizes.max())]
    return quoted([names[i] for i in order], 3)
