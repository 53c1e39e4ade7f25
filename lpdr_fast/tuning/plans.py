"""Decides along which axes a local fit is worth trying, and on which starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.prepare import Numbers, Prepared
from ..engine.moments.basis import is_feasible
from ..starts.axes import Axes, along_columns, along_directions
from ..starts.linear import Linear
from ..starts.projection import Projection
from ..starts.solver import TermFit
from . import policy
from .convergence import least_gain
from .start_search import StartSearch


class Plan(NamedTuple):
    """A local fit to try, on the standalone start and on any simpler ones."""

    axes: Axes
    simpler_starts: list[TermFit]  # These leave the shape along the axes to the local fit.


def plans_for_named_start(search: StartSearch, columns: list[Prepared]) -> list[Plan]:
    """Returns the plans for a start that the user named.

    One takes all the `columns`, if they are few. Another takes those in which a free search finds
    something that the named start lacks.
    """
    options, are_few = search.options, len(columns) <= policy.LOW_DIM_COLUMNS
    plans = _plans_along(search, columns, []) if are_few else []
    if len(columns) > 1 and not options.round_windows:
        used = _used_columns(search.grown(), counts_linear=options.start is None)
        if len(used) < len(columns) or not are_few:
            plans += _plans_along(search, used, [])
    return plans


def plans_for_grown_start(
    search: StartSearch, columns: list[Prepared]
) -> tuple[TermFit, list[Plan]]:
    """Returns the standalone start and the plans, whose axes come from these `columns`.

    One plan takes the columns in which the start is most nonlinear. Another takes all the columns,
    if they are few, or else the directions of a projection.
    """
    standalone = search.grown()
    nonlinear = [column for column in _nonlinear_columns(standalone) if column in columns]
    plans = []
    if nonlinear:
        grids = tuple(grid for grid in standalone.model.grids if not grid.lies_along(nonlinear))
        without_grids = standalone._replace(model=replace(standalone.model, grids=grids))
        simpler = search.term_search.simpler_in(without_grids, nonlinear)
        # A simpler start that is about as good takes the place of the one that was grown.
        if simpler[-1].evidence > standalone.evidence - least_gain(standalone):
            standalone = simpler.pop()
        plans += _plans_along(search, nonlinear, simpler)
    if len(nonlinear) == len(columns):
        return standalone, plans
    if len(columns) <= policy.LOW_DIM_COLUMNS:
        return standalone, plans + _plans_along(search, columns, [])
    for fitted in standalone.fitted_terms:
        if isinstance(fitted.term, Projection) and set(fitted.term.sources) <= set(columns):
            return standalone, [*plans, Plan(along_directions(fitted), [])]
    return standalone, plans


def _plans_along(
    search: StartSearch, columns: Sequence[Prepared], simpler_starts: list[TermFit]
) -> list[Plan]:
    """Returns a list of the plan along some columns, which is empty if they give no axis."""
    options, rows = search.options, search.term_search.screens.moment_rows
    # Only the first few columns may get an axis, so the continuous ones go first.
    columns = sorted(columns, key=lambda column: not _is_continuous(column))
    most = max(k for k in range(policy.MOST_AXES + 1) if is_feasible(k, options.degree or 0))
    axes = along_columns(columns, rows, most, options.round_windows)
    return [] if axes is None else [Plan(axes, simpler_starts)]


def _is_continuous(column: Prepared) -> bool:
    return (
        isinstance(column, Numbers)
        and column.bin_count > policy.FEWEST_AXIS_BINS
        and not (column.has_gaps or column.codes)
    )


class _Linked(NamedTuple):
    """Some columns that terms link together, and the evidence that those terms bring."""

    columns: set[Prepared]
    gain: float


def _nonlinear_columns(fit: TermFit) -> list[Prepared]:
    """Returns the set of linked continuous columns whose nonlinear terms gain most.

    Columns that interact are preferred to any single column.
    """
    summands = [
        _Linked(set(fitted.term.sources), fit.gain_of(fitted))
        for fitted in fit.fitted_terms
        if not isinstance(fitted.term, Linear)
    ]
    summands += [_Linked(set(g.sources), g.gain) for g in fit.model.grids if g.is_smooth]
    groups: list[_Linked] = []
    for columns, gain in summands:
        if len(columns) <= policy.MOST_AXES and all(map(_is_continuous, columns)):
            touched = [group for group in groups if group.columns & columns]
            groups = [group for group in groups if not group.columns & columns]
            union = columns.union(*(group.columns for group in touched))
            groups.append(_Linked(union, gain + sum(group.gain for group in touched)))
    groups = [group for group in groups if len(group.columns) <= policy.MOST_AXES]
    if not groups:
        return []
    best = max(groups, key=lambda group: (len(group.columns) > 1, group.gain))
    return sorted(best.columns, key=lambda column: column.columns)


def _used_columns(fit: TermFit, *, counts_linear: bool) -> list[Prepared]:
    """Returns the columns on which a fit depends, with those that bring most evidence first.

    A term's gain is shared among its columns equally, or by their squared slopes or loadings.
    """
    gains: Counter[Prepared] = Counter()
    for fitted in fit.fitted_terms:
        term = fitted.term
        sizes: np.ndarray = np.ones(len(term.sources))
        if isinstance(term, Linear):
            owners = [term.sources.index(feature.source) for feature in term.features]
            sizes = np.bincount(owners, fitted.coefficients**2) if counts_linear else 0 * sizes
        elif isinstance(term, Projection):
            sizes = np.square(term.column_loadings(fitted.coefficients)).sum(0)
        by_column = fit.gain_of(fitted) * sizes / (sizes.sum() + 1e-300)
        gains.update(dict(zip(term.sources, by_column, strict=True)))
    for grid in fit.model.grids:
        gains.update(dict.fromkeys(grid.sources, grid.gain / len(grid.sources)))
    least = max(policy.LEAST_GAIN, policy.LEAST_COLUMN_SHARE * max(gains.values(), default=0))
    return [column for column, gain in gains.most_common() if gain > least]
