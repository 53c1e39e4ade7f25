"""Entropy balancing: the least change to weights that gives some means and shares their targets.

The change is measured in relative entropy. So each calibrated weight is the initial weight times
exp(multipliers . features), held under any cap. Newton's method finds the multipliers by minimising
the convex dual. The indicators of levels are a sparse matrix and the steps come from conjugate
gradients, so neither time nor memory grows with rows times levels.

A constraint can be given slack, which is a ridge penalty on its multiplier. It is then only drawn
towards its target. Both `weights(calibrate=True)` and `fit_margins` use this solver.
"""

import numbers
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...phrases import quoted

_EXACT = 1e-11  # Newton's method stops at a miss of so many standard deviations.
_CLOSE = 1e-7  # If it stops sooner, a miss under this still counts as a match.
_MOST_STEPS = 60
_MOST_HALVINGS = 30  # The line search halves a step at most so often.
_ARMIJO = 1e-4  # A step must achieve this share of its predicted decrease.
_DAMPING = 1e-3
_ITERATIONS_PER_DIGIT = 30  # This bounds the conjugate gradients.
_INSTEAD_OF_ZERO = 1e-3  # This replaces an initial weight of zero, which no factor could raise.
_HIGHEST_CAP = 1e100  # This cap only stops overflow.
_TIGHTENING = 4.0  # Each round divides by this the slack of a feature that misses the tolerance.
_MOST_ROUNDS = 8
_LEAST_BLAME = 0.05  # An error names a column whose squared miss is this share of the worst one's.


class Constraints(NamedTuple):
    """The standardised features whose weighted means must be zero.

    They are the numeric entries less their targets, and then the indicators less theirs. A vector
    of multipliers or of sums begins with one more element, for the constant.
    """

    numbers: np.ndarray  # (numeric features, rows)
    indicators: sparse.csr_array  # (indicators, rows); their `targets` are not yet subtracted.
    targets: np.ndarray  # (indicators,)
    entries: np.ndarray  # These are the features' positions among the caller's entries.
    scales: np.ndarray  # These turn the features into the tolerance's units: shares, or deviations.
    is_in_target: np.ndarray  # This is false for a row in a level that the target lacks.

    @classmethod
    def of(
        cls,
        offsets: dict[int, np.ndarray],
        memberships: list[list[np.ndarray]],
        shares: np.ndarray,
        is_wanted: np.ndarray,
        is_used: np.ndarray,
    ) -> "Constraints":
        """Builds the constraints on some numeric entries and some indicators.

        `offsets` maps each numeric entry to its rows' values less its target. Each of the
        `memberships` is two arrays, [entries, rows], which list where the indicators are 1.
        `shares` holds every entry's target, and `is_wanted` selects the indicators to constrain.
        `is_used` marks the rows whose row weight is not zero.
        """
        row_count = len(is_used)
        standardised = []
        for values in offsets.values():
            bounded = (values / np.abs(values[is_used]).max()).clip(-1, 1)
            standardised.append(bounded / bounded[is_used].std().clip(1e-9))
        entries, rows = np.hstack([np.empty((2, 0), np.intp), *memberships])
        is_in_target = np.ones(row_count, bool)
        is_in_target[rows[shares[entries] == 0]] = False
        kept = np.flatnonzero(is_wanted & (shares != 0))
        heights = np.abs(np.where(shares == 0, 1, shares)) ** -0.5
        indicators = sparse.csr_array((heights[entries], (entries, rows)), (len(shares), row_count))
        return cls(
            numbers=np.reshape(standardised, (-1, row_count)),
            indicators=indicators[kept],
            targets=(shares * heights)[kept],
            entries=np.append(list(offsets), kept).astype(np.intp),
            scales=np.append(np.ones(len(offsets)), 1 / heights[kept]),
            is_in_target=is_in_target,
        )

    def residuals(self, values: np.ndarray, shares: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """Regresses `values` on the features, under weights `shares` that add up to one."""
        shares = shares * self.is_in_target
        # The features are collinear, and the ridge keeps rounding errors from growing.
        ridge = slack + _EXACT
        slopes = self.solve_gram(shares, ridge, self.sums(shares * values), precision=1e-10)
        return values - self.combined(slopes)

    def combined(self, multipliers: np.ndarray) -> np.ndarray:
        """Returns the linear combination of the constant and the features, at each row."""
        split = 1 + len(self.numbers)
        of_numbers, of_indicators = multipliers[1:split], multipliers[split:]
        constant = multipliers[0] - of_indicators @ self.targets
        return of_numbers @ self.numbers + self.indicators.T @ of_indicators + constant

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Returns the weighted sum of the constant, and then of each feature."""
        total = weights.sum()
        of_indicators = self.indicators @ weights - total * self.targets
        return np.concatenate([[total], self.numbers @ weights, of_indicators])

    def solve_gram(
        self,
        weights: np.ndarray,
        ridge: np.ndarray,
        right_side: np.ndarray,
        precision: float = 1e-3,
    ) -> np.ndarray:
        """Solves (F' diag(weights) F + diag(ridge)) v = right_side, where F holds the features.

        The conjugate gradients are preconditioned by the numeric features' block of that matrix,
        and by its diagonal for the indicators.
        """
        split = 1 + len(self.numbers)
        block = np.diag(ridge[:split])
        block[0, 0] += weights.sum()
        block[1:, 1:] += (self.numbers * weights) @ self.numbers.T
        inverse = np.linalg.inv(block)
        diagonal = self.indicators.power(2) @ weights + ridge[split:]

        def multiply(vector: np.ndarray) -> np.ndarray:
            return self.sums(weights * self.combined(vector)) + ridge * vector

        def precondition(vector: np.ndarray) -> np.ndarray:
            return np.append(inverse @ vector[:split], vector[split:] / diagonal)

        shape = len(right_side), len(right_side)
        solution, _ = cg(
            LinearOperator(shape, multiply, dtype=float),
            right_side,
            rtol=precision,
            maxiter=round(-_ITERATIONS_PER_DIGIT * np.log10(precision)),
            M=LinearOperator(shape, precondition, dtype=float),
        )
        return solution


class Calibration(NamedTuple):
    """Calibrated weights, and how well they meet the constraints."""

    weights: np.ndarray  # Their mean under the row weights is one.
    slack: np.ndarray  # (1 + features,)
    violations: np.ndarray  # (features,); all are 0 if the weights are acceptable.


def check_tolerance(tolerance: float) -> float:
    is_number = isinstance(tolerance, numbers.Real) and not isinstance(tolerance, bool)
    if not (is_number and 0 <= tolerance < 1):
        raise ValueError(f"tolerance must be at least 0 and under 1, got {tolerance!r}")
    return float(tolerance)


def is_out_of_range(offsets: np.ndarray) -> bool:
    """Returns whether the values all have one sign, so that no weighted mean of them is zero."""
    margin = _EXACT * np.abs(offsets).max()
    return bool(offsets.min() > margin or offsets.max() < -margin)


def calibrate(
    constraints: Constraints,
    initial: np.ndarray,
    row_weights: np.ndarray,
    cap: float | None,
    tolerance: float,
    slack: np.ndarray | float = 0.0,
) -> Calibration:
    """Returns the weights nearest to `initial` that meet the constraints and the cap.

    The features with no `slack` are first tried exactly. If that fails and there is a `tolerance`,
    every feature gets slack, which is tightened until it misses by no more than the tolerance.
    """
    if cap is not None and cap <= 1:
        raise ValueError(f"calibrated weights have a mean of 1, so a cap of {cap:.4g} is too low")
    log_initial = np.log(np.where(initial > 0, initial, _INSTEAD_OF_ZERO))
    log_initial[~constraints.is_in_target] = -np.inf
    shares = row_weights / row_weights.sum()
    cap = min(cap or np.inf, _HIGHEST_CAP)
    feature_count = len(constraints.scales)
    slack = np.append(0, slack + np.zeros(feature_count))

    def excess(weights: np.ndarray) -> np.ndarray:
        means = constraints.sums(shares * weights)[1:]
        return (np.abs(means) * constraints.scales - tolerance).clip(0)

    weights, misses = _minimise_dual(constraints, log_initial, shares, cap, slack)
    if np.abs(misses).max() < _CLOSE:
        if not tolerance or not excess(weights).any():
            return Calibration(weights, slack, np.zeros(feature_count))
    elif not tolerance:
        return Calibration(weights, slack, np.nan_to_num(np.abs(misses[1:]), nan=1) + _EXACT)

    slack[1:] = tolerance / constraints.scales
    violations = np.ones(feature_count)
    for _ in range(_MOST_ROUNDS):
        slack[1:] /= np.where(violations > 0, _TIGHTENING, 1)
        weights, misses = _minimise_dual(constraints, log_initial, shares, cap, slack)
        violations = excess(weights)
        if not abs(misses[0]) < _CLOSE:  # Even the mean weight is wrong, so all features fail.
            violations += 1
        if not violations.any():
            break
    return Calibration(weights, slack, violations)


def _minimise_dual(
    constraints: Constraints,
    log_initial: np.ndarray,
    shares: np.ndarray,
    cap: float,
    slack: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Runs Newton's method, and returns the weights and the dual's last gradient.

    The gradient is what the constant and each feature miss by, beyond what their slack allows.
    """
    log_cap = np.log(cap)

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logs = log_initial + constraints.combined(multipliers)
        weights = np.minimum(np.exp(np.minimum(logs, log_cap + 1)), cap)
        # Above the cap, the exponential is continued by its tangent.
        value = shares @ (weights * (1 + np.maximum(logs - log_cap, 0)))
        return value - multipliers[0] + slack @ multipliers**2 / 2, weights, logs

    multipliers = np.zeros(len(slack))
    value, weights, logs = dual(multipliers)
    for _ in range(_MOST_STEPS):
        misses = constraints.sums(shares * weights) + slack * multipliers
        misses[0] -= 1
        worst = np.abs(misses).max()
        if worst < _EXACT:
            break
        # The features are collinear (a column's indicators add up to 1), so the step is damped.
        ridge = slack + _DAMPING * min(worst, 1) + 1e-12
        step = constraints.solve_gram(shares * weights * (logs < log_cap), ridge, -misses)
        rounding = 1e-13 * (1 + abs(value))
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            new_value, new_weights, new_logs = dual(multipliers + length * step)
            if new_value <= value + _ARMIJO * length * (misses @ step) + rounding:
                break
        else:
            break
        multipliers = multipliers + length * step
        value, weights, logs = new_value, new_weights, new_logs
    return weights, misses


def conflicting_names(names: list[str], owners: np.ndarray, violations: np.ndarray) -> str:
    """Lists the columns to blame for a failure: those whose features still miss the most.

    `owners` holds each feature's position in `names`.
    """
    sizes = np.bincount(owners, violations**2, len(names))
    count = np.count_nonzero(sizes >= _LEAST_BLAME * sizes.max())
    return quoted([names[i] for i in np.argsort(-sizes, kind="stable")[:count]], 3)
