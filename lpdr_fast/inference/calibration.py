"""Tilts a model's weights until the means and shares of its balance table match."""

import warnings

import numpy as np

from ..data.samples import Shard
from ..phrases import quoted
from .entries import NUMBER, SUM, WEIGHT, Entries, level_codes, marks_of, numbers_of, sample_sums
from .fitted import Fitted
from .overlap import OverlapWarning
from .tilting import Problem, check_tolerance, conflict, is_out_of_range, tilted

_FEW = 0.01  # of the numerator: a real table has a few rows in levels that the other lacks
_SLACK = 1e-4  # of the shares in such a column, which cannot all be met


def calibrated(
    fitted: Fitted, rows: Shard, weights: np.ndarray, cap: float | None, tolerance: float = 0.0
) -> np.ndarray:
    """For all the denominator's `rows`. The result has a mean of one under their row weights."""
    if rows.row_weights.min() < 0:
        raise ValueError("calibrate needs denominator_weights that are not negative")
    tolerance = check_tolerance(tolerance)
    entries, marks = Entries.of(fitted.schema), marks_of(fitted.samples)
    x, y = (sums.moments for sums in sample_sums(fitted.samples, fitted.schema, marks))
    is_number = entries.kinds == NUMBER
    means = np.divide(x[SUM], x[WEIGHT], out=np.zeros(len(is_number)), where=x[WEIGHT] != 0)
    is_lacking = ~is_number & (y[SUM] == 0) & (means != 0)
    _report_lacking(fitted, entries, np.where(is_lacking & (np.abs(means) > tolerance), means, 0))
    is_wanted = np.where(is_number, (x[WEIGHT] != 0) & (y[WEIGHT] != 0), y[SUM] != 0)
    problem = _problem(fitted, rows, entries, marks, means, is_wanted, tolerance)
    is_loose = np.isin(entries.owners, entries.owners[is_lacking]) & ~is_number
    slack = _SLACK * is_loose[problem.entries]
    found = tilted(problem, weights, rows.row_weights, cap, tolerance, slack)
    if found.faults.any():
        names = conflict(fitted.schema.labels, entries.owners[problem.entries], found.faults)
        raise ValueError(_failure(names, cap))
    return found.weights


def _report_lacking(fitted: Fitted, entries: Entries, shares: np.ndarray) -> None:
    if not shares.any():
        return
    totals = np.bincount(entries.owners, np.abs(shares))
    order = np.flatnonzero((entries.owners == totals.argmax()) & (shares != 0))
    order = order[np.argsort(-np.abs(shares[order]), kind="stable")]
    cause = (
        f"the denominator has no rows of {quoted([entries.names[i] for i in order], 3)}, where "
        f"{100 * totals.max():.2g}% of the numerator lies"
    )
    column = repr(fitted.schema.labels[totals.argmax()])
    if totals.max() >= _FEW:
        raise ValueError(
            f"no weights can balance column {column}: {cause}. Leave out the column, or those rows"
        )
    loose = quoted([fitted.schema.labels[i] for i in np.flatnonzero(totals)], 3)
    message = f"the shares in {loose} are matched only as nearly as they can be: {cause}"
    warnings.warn(message, OverlapWarning, stacklevel=5)


def _problem(
    fitted: Fitted,
    rows: Shard,
    entries: Entries,
    marks: np.ndarray,
    means: np.ndarray,
    is_wanted: np.ndarray,
    tolerance: float,
) -> Problem:
    schema, is_used, offsets, flagged = fitted.schema, rows.row_weights != 0, {}, []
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
            own = np.nan_to_num(form - means[entry])
            if not (is_wanted[entry] and np.abs(own[is_used]).max() > rounding):
                continue
            offsets[entry] = own
            if not tolerance and is_out_of_range(known := own[is_used & (values == values)]):
                raise ValueError(
                    f"no weights can balance column {schema.labels[i]!r}: the numerator's mean "
                    f"lies {'below' if known.min() > 0 else 'above'} all of the denominator's "
                    "values"
                )
    return Problem.of(offsets, flagged, means, is_wanted & (entries.kinds != NUMBER), is_used)


def _failure(names: str, cap: float | None) -> str:
    if cap is not None:
        return f"no weights under the cap of {cap:.4g} can balance {names} with the other columns"
    return (
        f"no weights can balance {names} with the other columns: the numerator has a mixture of "
        "values that the denominator lacks. Leave a column out, merge its levels, or allow a "
        "tolerance"
    )
