"""Which starts are worth a local fit, and along which axes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.prepare import Numbers, Prepared
from ..engine.basis import is_feasible
from ..engine.options import Options
from ..starts.axes import Axes, along_columns, along_directions
from ..starts.linear import Linear
from ..starts.projection import Projection
from ..starts.solver import Fit
from . import policy
from .growth import Growth
from .rivals import least_gain
from .starting import StartSearch


class Plan(NamedTuple):
    axes: Axes
    rivals: list[Fit]  # simpler starts, which leave the shape along the axes to the local fit


def _plan(
    columns: Sequence[Prepared], growth: Growth, options: Options, rivals: list[Fit]
) -> list[Plan]:
    columns = sorted(columns, key=lambda column: not is_continuous(column))
    most = max(k for k in range(policy.MOST_AXES + 1) if is_feasible(k, options.degree or 0))
    axes = along_columns(columns, growth.screens.few, most, options.round_windows)
    return [] if axes is None else [Plan(axes, rivals)]


def plans_on(start_search: StartSearch, own: list[Prepared], options: Options) -> list[Plan]:
    """For a start that the user named. A free search shows which columns it falls short in."""
    growth, is_narrow = start_search.growth, len(own) <= policy.NARROW
    found = _plan(own, growth, options, []) if is_narrow else []
    if len(own) > 1 and not options.round_windows:
        used = used_columns(start_search.grown(), options.start is None)
        found += _plan(used, growth, options, []) if len(used) < len(own) or not is_narrow else []
    return found


def _simplified(
    rich: Fit, growth: Growth, own: list[Prepared]
) -> tuple[Fit, list[Prepared], list[Fit]]:
    """The start, the columns where it bends, and its rivals there; or a rival that is as good."""
    bent = [column for column in bent_columns(rich) if column in own]
    others = tuple(grid for grid in rich.model.grids if not grid.lies_along(bent))
    bare = rich._replace(model=replace(rich.model, grids=others))
    rivals = growth.without(bare, bent) if bent else []
    if rivals and rivals[-1].evidence > rich.evidence - least_gain(rich):
        return rivals[-1], bent, rivals[:-1]
    return rich, bent, rivals


def plans_for(
    rich: Fit, growth: Growth, own: list[Prepared], options: Options
) -> tuple[Fit, list[Plan]]:
    """For the start that was grown, which may yet give way. `own` omits a user's start."""
    rich, bent, rivals = _simplified(rich, growth, own)
    found = _plan(bent, growth, options, rivals) if bent else []
    turning = [
        m
        for m in rich.members
        if isinstance(m.term, Projection) and set(m.term.sources) <= set(own)
    ]
    if len(bent) < len(own) <= policy.NARROW:
        found += _plan(own, growth, options, [])
    elif turning and len(bent) < len(own):
        found.append(Plan(along_directions(turning[0]), []))
    return rich, found


def is_continuous(column: Prepared) -> bool:
    return (
        isinstance(column, Numbers)
        and column.bin_count > policy.FEWEST_VALUES
        and not (column.has_gaps or column.codes)
    )


def bent_columns(fit: Fit) -> list[Prepared]:
    """The continuous columns in which the start bends most, with those that they interact with."""
    groups: list[tuple[set[Prepared], float]] = []
    bends = [
        (set(member.term.sources), member.term.price + min(member.worth, fit.state.loss))
        for member in fit.members
        if not isinstance(member.term, Linear)
    ]
    bends += [(set(own.sources), own.gain) for own in fit.model.grids if own.is_smooth]
    for sources, worth in bends:
        if len(sources) <= policy.MOST_AXES and all(map(is_continuous, sources)):
            linked = [group for group in groups if group[0] & sources]
            groups = [group for group in groups if not group[0] & sources]
            groups.append(
                (sources.union(*(g[0] for g in linked)), worth + sum(g[1] for g in linked))
            )
    groups = [group for group in groups if len(group[0]) <= policy.MOST_AXES]
    best = max(groups, key=lambda group: (len(group[0]) > 1, group[1]), default=(set(), 0))[0]
    return sorted(best, key=lambda column: column.columns)


def used_columns(fit: Fit, with_linear: bool) -> list[Prepared]:
    """The columns that the start's terms depend on, those that bring most evidence first."""
    worths: Counter[Prepared] = Counter()
    for member in fit.members:
        term = member.term
        sizes: np.ndarray = np.ones(len(term.sources))
        if isinstance(term, Linear):
            owners = [term.sources.index(feature.source) for feature in term.features]
            sizes = np.bincount(owners, member.coefficients**2) * with_linear
        elif isinstance(term, Projection):
            sizes = np.square(term.sizes(member.coefficients)).sum(0)
        worth = term.price + min(member.worth, fit.state.loss)
        worths.update(dict(zip(term.sources, worth * sizes / (sizes.sum() + 1e-300), strict=True)))
    for grid in fit.model.grids:
        worths.update(dict.fromkeys(grid.sources, grid.gain / len(grid.sources)))
    least = max(policy.LEAST_GAIN, 0.02 * max(worths.values(), default=0))
    return [column for column, worth in worths.most_common() if worth > least]
