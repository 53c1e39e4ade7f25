"""Tilts weights as little as possible, in relative entropy, until the means and shares match.

The result is each weight times exp(a sum over the balance table's entries), held under any cap.
Newton's method finds the multipliers from the convex dual. Levels are a sparse matrix, and the
steps come from conjugate gradients, so neither time nor memory grows with rows times levels.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..data.samples import Shard
from .entries import NUMBER, SUM, WEIGHT, Entries, level_codes, marks_of, numbers_of, sample_sums
from .fitted import Fitted
from .overlap import OverlapWarning

_EXACT = 1e-11  # in standard deviations: where the steps stop
_CLOSE = 1e-7  # what counts as a match, if they stop sooner
_MOST_STEPS = 60
_FOR_ZERO = 1e-3  # no factor could raise a weight of zero
_FEW = 0.01  # of the numerator: a real table has a few rows in levels that the other lacks
_SLACK = 1e-4  # of the shares in such a column, which cannot all be met
_HIGHEST = 1e100  # a cap that only stops overflow
_NAMED = 3


class _Problem(NamedTuple):
    """Each feature is standardised, and has a mean of zero in the numerator."""

    numbers: np.ndarray  # (numeric entries, rows)
    flags: sparse.csr_array  # (other entries, rows), before `targets` are taken off
    targets: np.ndarray
    entries: np.ndarray  # the place of each feature among all entries

    def combined(self, factors: np.ndarray) -> np.ndarray:
        """The first factor is a constant's."""
        first, rest = factors[1 : 1 + len(self.numbers)], factors[1 + len(self.numbers) :]
        return first @ self.numbers + self.flags.T @ rest + (factors[0] - rest @ self.targets)

    def sums(self, weights: np.ndarray) -> np.ndarray:
        total = weights.sum()
        flagged = self.flags @ weights - total * self.targets
        return np.concatenate([[total], self.numbers @ weights, flagged])

    def newton_step(self, weights: np.ndarray, ridge: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The numbers' own block, and the flags' diagonal, precondition it."""
        count, shape = 1 + len(self.numbers), (len(pull),) * 2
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
        return cg(hessian, pull, rtol=1e-3, maxiter=100, M=easier)[0]


def calibrated(fitted: Fitted, rows: Shard, weights: np.ndarray, cap: float | None) -> np.ndarray:
    """For all the denominator's `rows`. The result has a mean of one under their row weights."""
    if rows.row_weights.min() < 0:
        raise ValueError("calibrate needs denominator_weights that are not negative")
    if cap is not None and cap <= 1:
        raise ValueError(f"calibrated weights have a mean of 1, so a cap of {cap:.4g} is too low")
    entries, marks = Entries.of(fitted.schema), marks_of(fitted.samples)
    x, y = (sums.moments for sums in sample_sums(fitted.samples, fitted.schema, marks))
    is_number = entries.kinds == NUMBER
    means = np.divide(x[SUM], x[WEIGHT], out=np.zeros(len(is_number)), where=x[WEIGHT] != 0)
    is_lacking = ~is_number & (y[SUM] == 0) & (means != 0)
    _report_lacking(fitted, entries, np.where(is_lacking, means, 0))
    is_wanted = np.where(is_number, (x[WEIGHT] != 0) & (y[WEIGHT] != 0), y[SUM] != 0)
    problem, is_reached = _problem(fitted, rows, entries, marks, means, is_wanted)
    is_loose = np.isin(entries.owners, entries.owners[is_lacking]) & ~is_number
    slack = np.append(0, _SLACK * is_loose[problem.entries])
    start = np.where(is_reached, np.log(np.where(weights > 0, weights, _FOR_ZERO)), -np.inf)
    shares = rows.row_weights / rows.row_weights.sum()
    tilted, misses = _solve(problem, start, shares, min(cap or np.inf, _HIGHEST), slack)
    if not np.abs(misses).max() < _CLOSE:
        raise ValueError(_failure(fitted, entries.owners[problem.entries], misses[1:], cap))
    return tilted


def _report_lacking(fitted: Fitted, entries: Entries, shares: np.ndarray) -> None:
    if not shares.any():
        return
    totals = np.bincount(entries.owners, np.abs(shares))
    order = np.flatnonzero((entries.owners == totals.argmax()) & (shares != 0))
    order = order[np.argsort(-np.abs(shares[order]), kind="stable")]
    cause = (
        f"the denominator has no rows of {_listed([entries.names[i] for i in order])}, where "
        f"{100 * totals.max():.2g}% of the numerator lies"
    )
    column = repr(fitted.schema.labels[totals.argmax()])
    if totals.max() >= _FEW:
        raise ValueError(
            f"no weights can balance column {column}: {cause}. Leave out the column, or those rows"
        )
    loose = _listed([fitted.schema.labels[i] for i in np.flatnonzero(totals)])
    message = f"the shares in {loose} are matched only as nearly as they can be: {cause}"
    warnings.warn(message, OverlapWarning, stacklevel=4)


def _problem(
    fitted: Fitted,
    rows: Shard,
    entries: Entries,
    marks: np.ndarray,
    means: np.ndarray,
    is_wanted: np.ndarray,
) -> tuple[_Problem, np.ndarray]:
    """And which rows may have weight: those with no level that the numerator lacks."""
    schema, is_number, is_used = fitted.schema, entries.kinds == NUMBER, rows.row_weights != 0
    numbers, numeric, flagged = [], [], []
    for i, (values, levels) in enumerate(zip(rows.columns, schema.levels, strict=True)):
        first = int(entries.owners.searchsorted(i))
        if levels is not None:
            flagged.append([first + level_codes(values, levels), np.arange(len(rows))])
            continue
        [gaps] = np.isnan(values).nonzero()
        forms = numbers_of(values, schema.periods.get(i), marks[i])
        flagged.append([np.full(len(gaps), first + len(forms)), gaps])
        rounding = 1e-13 * (1 if i in schema.periods else np.abs(marks[i]).min())
        for entry, form in enumerate(forms, first):
            offsets = np.nan_to_num(form - means[entry])
            reach = np.abs(offsets[is_used]).max()
            if is_wanted[entry] and reach > rounding:
                _check_range(schema.labels[i], offsets[is_used & (values == values)] / reach)
                offsets = (offsets / reach).clip(-1, 1)
                numbers.append(offsets / offsets[is_used].std().clip(1e-9))
                numeric.append(entry)
    places, holders = np.hstack(flagged)
    is_reached = np.ones(len(rows), bool)
    is_reached[holders[means[places] == 0]] = False
    [kept] = (is_wanted & ~is_number & (means != 0)).nonzero()
    scales = np.abs(np.where(means == 0, 1, means)) ** -0.5
    flags = sparse.csr_array((scales[places], (places, holders)), (len(means), len(rows)))[kept]
    matrix, order = np.reshape(numbers, (-1, len(rows))), np.append(numeric, kept).astype(np.intp)
    return _Problem(matrix, flags, (means * scales)[kept], order), is_reached


def _check_range(name: str, offsets: np.ndarray) -> None:
    if offsets.min() > _EXACT or offsets.max() < -_EXACT:
        raise ValueError(
            f"no weights can balance column {name!r}: the numerator's mean lies "
            f"{'below' if offsets.min() > 0 else 'above'} all of the denominator's values"
        )


def _solve(
    problem: _Problem, start: np.ndarray, shares: np.ndarray, ceiling: float, slack: np.ndarray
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


def _failure(fitted: Fitted, owners: np.ndarray, misses: np.ndarray, cap: float | None) -> str:
    """What is still missed, when the steps can do no more, lies in the columns that conflict."""
    sizes = np.bincount(owners, misses**2, len(fitted.schema))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= 0.05 * sizes.max())]
    names = _listed([fitted.schema.labels[i] for i in order])
    if cap is not None:
        return f"no weights under the cap of {cap:.4g} can balance {names} with the other columns"
    return (
        f"no weights can balance {names} with the other columns: the numerator has a mixture of "
        "values that the denominator lacks. Leave a column out, or merge its levels"
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more
