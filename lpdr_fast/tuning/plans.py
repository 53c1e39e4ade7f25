"""Which starts are worth a local fit, and along which axes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Numbers, Prepared
from ..engine.basis import is_feasible
from ..engine.formula import Builder, Formula
from ..starts.features import VALUE, Feature, flags
from ..starts.linear import Linear
from ..starts.projection import Projection
from ..starts.screens import main_form
from ..starts.solver import Fit
from ..starts.term import Member
from . import policy
from .growth import Growth
from .options import Options


class Axes(NamedTuple):
    formula: Formula
    columns: tuple[Prepared, ...]  # those that are axes themselves
    reach: dict[int, np.ndarray]  # for a column: how much of it makes one step along each axis


class Plan(NamedTuple):
    axes: Axes
    rivals: list[Fit]  # simpler starts, which leave the shape along the axes to the local fit
    is_asked: bool  # else a local fit on the start itself is tried only where cells stray from it


def _plan(
    columns: Sequence[Prepared], growth: Growth, options: Options, rivals: list[Fit], is_asked: bool
) -> list[Plan]:
    columns = sorted(columns, key=lambda column: not is_continuous(column))
    axes = along_columns(columns, growth.screens.few, options.degree or 0, options.round_windows)
    return [] if axes is None else [Plan(axes, rivals, is_asked)]


def plans_on(growth: Growth, own: list[Prepared], options: Options) -> list[Plan]:
    """For a start that the user named. A free search shows which columns it falls short in."""
    is_narrow = len(own) <= policy.NARROW
    found = _plan(own, growth, options, [], True) if is_narrow else []
    if len(own) > 1 and not options.round_windows:
        used = used_columns(growth.grow(), options.start is None)
        found += (
            _plan(used, growth, options, [], True) if len(used) < len(own) or not is_narrow else []
        )
    return found


def plans_for(rich: Fit, growth: Growth, own: list[Prepared], options: Options) -> list[Plan]:
    """For the start that the search grew. `own` leaves out a user's start."""
    bent, found = [column for column in bent_columns(rich) if column in own], []
    has_rows = min(rich.rows.split, len(rich.rows) - rich.rows.split) >= policy.FEWEST_FOR_DETAIL
    if bent:
        found = _plan(bent, growth, options, growth.without(rich, bent) if has_rows else [], False)
    turning = [
        m
        for m in rich.members
        if isinstance(m.term, Projection) and set(m.term.sources) <= set(own)
    ]
    if len(bent) < len(own) <= policy.NARROW:
        found += _plan(own, growth, options, [], False)
    elif turning and len(bent) < len(own):
        found.append(Plan(along_directions(turning[0]), [], False))
    return found


def along_columns(
    columns: Sequence[Prepared], rows: np.ndarray, degree: int, one_unit: bool = False
) -> Axes | None:
    """Each column's main form, or its flags; but none that the earlier ones determine."""
    features = []
    for column in columns:
        form = Feature(column, VALUE) if one_unit else main_form(column)
        features += flags(column, policy.MOST_AXES) if form is None else [form]
    b = Builder()
    registers = [feature.write(b) for feature in features]
    if len(features) > 1:
        values = b.formula([b.one, *registers]).values(rows)
        rest = np.abs(np.linalg.qr(values.T, mode="r").diagonal()[1:]) / np.sqrt(rows.shape[1])
        features = [feature for feature, size in zip(features, rest, strict=False) if size > 1e-3]
    count = max(
        k for k in range(min(len(features), policy.MOST_AXES) + 1) if is_feasible(k, degree)
    )
    if not (features := features[:count]):
        return None
    spreads = np.array(
        [f.source.spread if isinstance(f.source, Numbers) else 1.0 for f in features]
    )
    units = np.full(count, np.exp(np.log(spreads).mean())) if one_unit else spreads
    registers = [
        b.sum([f.write(b)], [factor]) for f, factor in zip(features, spreads / units, strict=True)
    ]
    reach: dict[int, np.ndarray] = {}
    for axis, feature in enumerate(features):
        for column in feature.source.columns:
            reach.setdefault(column, np.full(count, np.inf))[axis] = units[axis]
    return Axes(b.formula(registers), tuple(dict.fromkeys(f.source for f in features)), reach)


def along_directions(member: Member) -> Axes:
    term, b = member.term, Builder()
    assert isinstance(term, Projection)
    loadings = term.loadings(member.coefficients)
    spreads = np.sqrt(np.einsum("af,fg,ag->a", loadings, term.covariance, loadings))
    lines = [
        b.sum([line], [1 / s])
        for line, s in zip(term.directions(b, member.coefficients), spreads, strict=True)
    ]
    reach = {
        source.column: source.spread * spreads / (np.abs(sizes) + 1e-9)
        for source, sizes in zip(term.sources, term.sizes(member.coefficients).T, strict=True)
        if isinstance(source, Numbers) and source.partner < 0
    }
    return Axes(b.formula(lines), (), reach)


def is_continuous(column: Prepared) -> bool:
    return (
        isinstance(column, Numbers)
        and column.bin_count > policy.FEWEST_VALUES
        and not (column.has_gaps or column.codes)
    )


def bent_columns(fit: Fit) -> list[Prepared]:
    """The group of continuous columns in which the start bends most: each with those it interacts with."""
    groups: list[tuple[set[Prepared], float]] = []
    for member in fit.members:
        sources = set(member.term.sources)
        if (
            not isinstance(member.term, Linear)
            and len(sources) <= policy.MOST_AXES
            and all(map(is_continuous, sources))
        ):
            worth = member.term.price + min(member.worth, fit.state.loss)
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
        term, sizes = member.term, np.ones(len(member.term.sources))
        if isinstance(term, Linear):
            owners = [term.sources.index(feature.source) for feature in term.features]
            sizes = np.bincount(owners, member.coefficients**2) * with_linear
        elif isinstance(term, Projection):
            sizes = np.square(term.sizes(member.coefficients)).sum(0)
        worth = term.price + min(member.worth, fit.state.loss)
        worths.update(dict(zip(term.sources, worth * sizes / (sizes.sum() + 1e-300), strict=True)))
    least = max(policy.LEAST_GAIN, 0.02 * max(worths.values(), default=0))
    return [column for column, worth in worths.most_common() if worth > least]
