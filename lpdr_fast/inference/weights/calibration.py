"""Calibrates a model's weights, so that every mean and share in its balance table matches."""

import warnings

import numpy as np

from ...data.samples import Shard
from ...data.schema import Schema
from ...phrases import quoted
from ..fitted import Fitted
from ..overlap import OverlapWarning
from .entries import (
    NUMBER,
    SUM,
    WEIGHT,
    Entries,
    cut_points_of,
    level_codes,
    numbers_of,
    sample_sums,
)
from .entropy import Constraints, calibrate, check_tolerance, conflicting_names, is_out_of_range

# Real tables have a few rows in levels that the other lacks. Up to this share, that only warns.
_MOST_LACKING = 0.01
_SLACK = 1e-4  # The shares of such a column cannot all be met, so they get this slack.


def calibrated(
    fitted: Fitted, rows: Shard, weights: np.ndarray, cap: float | None, tolerance: float = 0.0
) -> np.ndarray:
    """Returns the calibrated `weights` of all the denominator's `rows`, or raises ValueError.

    The result has a mean of one under the row weights.
    """
    if rows.row_weights.min() < 0:
        raise ValueError("calibrate needs denominator_weights that are not negative")
    tolerance = check_tolerance(tolerance)
    schema = fitted.schema
    entries, cut_points = Entries.of(schema), cut_points_of(fitted.samples)
    x, y = (sums.moments for sums in sample_sums(fitted.samples, schema, cut_points))
    is_number = entries.kinds == NUMBER
    targets = np.divide(x[SUM], x[WEIGHT], out=np.zeros(len(is_number)), where=x[WEIGHT] != 0)

    is_lacking = ~is_number & (y[SUM] == 0) & (targets != 0)
    lacking_shares = np.where(is_lacking & (np.abs(targets) > tolerance), targets, 0)
    _report_lacking(schema, entries, lacking_shares)

    is_wanted = np.where(is_number, (x[WEIGHT] != 0) & (y[WEIGHT] != 0), y[SUM] != 0)
    constraints = _constraints(schema, rows, entries, cut_points, targets, is_wanted, tolerance)
    has_slack = np.isin(entries.owners, entries.owners[is_lacking]) & ~is_number
    slack = _SLACK * has_slack[constraints.entries]
    result = calibrate(constraints, weights, rows.row_weights, cap, tolerance, slack)
    if result.violations.any():
        owners = entries.owners[constraints.entries]
        names = conflicting_names(schema.labels, owners, result.violations)
        raise ValueError(_failure_message(names, cap))
    return result.weights


def _report_lacking(schema: Schema, entries: Entries, shares: np.ndarray) -> None:
    """Warns or raises about the numerator's `shares` in entries that the denominator lacks."""
    if not shares.any():
        return
    totals = np.bincount(entries.owners, np.abs(shares))
    worst = totals.argmax()
    lacking = np.flatnonzero((entries.owners == worst) & (shares != 0))
    lacking = lacking[np.argsort(-np.abs(shares[lacking]), kind="stable")]
    cause = (
        f"the denominator has no rows of {quoted([entries.names[i] for i in lacking], 3)}, where "
        f"{100 * totals[worst]:.2g}% of the numerator lies"
    )
    if totals[worst] >= _MOST_LACKING:
        raise ValueError(
            f"no weights can balance column {schema.labels[worst]!r}: {cause}. Leave out the "
            "column, or those rows"
        )
    columns = quoted([schema.labels[i] for i in np.flatnonzero(totals)], 3)
    message = f"the shares in {columns} are matched only as nearly as they can be: {cause}"
    warnings.warn(message, OverlapWarning, stacklevel=5)


def _constraints(
    schema: Schema,
    rows: Shard,
    entries: Entries,
    cut_points: np.ndarray,
    targets: np.ndarray,
    is_wanted: np.ndarray,
    tolerance: float,
) -> Constraints:
    """Returns the constraints on the wanted entries, apart from numbers that are constant."""
    is_used = rows.row_weights != 0
    offsets, memberships = {}, []
    for i, (values, levels) in enumerate(zip(rows.columns, schema.levels, strict=True)):
        first = int(entries.owners.searchsorted(i))
        if levels is not None:
            memberships.append([first + level_codes(values, levels), np.arange(len(rows))])
            continue
        is_missing = np.isnan(values)
        missing_rows = np.flatnonzero(is_missing)
        forms = numbers_of(values, schema.periods.get(i), cut_points[i])
        memberships.append([np.full(len(missing_rows), first + len(forms)), missing_rows])
        rounding = 1e-13 * (1 if i in schema.periods else np.abs(cut_points[i]).min())
        for entry, form in enumerate(forms, first):
            centred = np.nan_to_num(form - targets[entry])
            if not (is_wanted[entry] and np.abs(centred[is_used]).max() > rounding):
                continue
            offsets[entry] = centred
            if not tolerance:
                _check_range(centred[is_used & ~is_missing], schema.labels[i])
    is_wanted_share = is_wanted & (entries.kinds != NUMBER)
    return Constraints.of(offsets, memberships, targets, is_wanted_share, is_used)


def _check_range(offsets: np.ndarray, column: str) -> None:
    if is_out_of_range(offsets):
        raise ValueError(
            f"no weights can balance column {column!r}: the numerator's mean lies "
            f"{'below' if offsets.min() > 0 else 'above'} all of the denominator's values"
        )


def _failure_message(names: str, cap: float | None) -> str:
    if cap is not None:
        return f"no weights under the cap of {cap:.4g} can balance {names} with the other columns"
    return (
        f"no weights can balance {names} with the other columns: the numerator has a mixture of "
        "values that the denominator lacks. Leave a column out, merge its levels, or allow a "
        "tolerance"
    )
