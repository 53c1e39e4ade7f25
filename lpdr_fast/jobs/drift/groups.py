"""Sets of columns that a report treats as one, such as the coordinates of an embedding."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ...data.clusters import mixed, row_keys
from ...data.kinds import NUMBER
from ...data.samples import Shard, sample_of
from ...data.schema import Schema
from ...phrases import listing, quoted
from .contrast import design_effect
from .features import Binned, PooledRows
from .findings import COMBINED, FOLLOWS, MOVED, STEADY, SUSPECTED, ColumnChange

Groups = dict[Any, Any]  # for each column that is in a group, by name: the group's name
FEW_MEMBERS = 8  # a change in no more columns is found, and told, column by column
_FOLDS = 7
_CLEAR = 3.0  # standard errors
_ROWS = 8192  # of each sample, from which a direction is learned
_ROLES = MOVED, COMBINED, FOLLOWS, SUSPECTED, STEADY  # a group takes the first that a member has
_MOST_TOLD = 2


def read_groups(groups: Any, names: Sequence[Any]) -> Groups:
    """Checks the option `groups` against the columns' names, and expands its patterns."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        raise TypeError(f'groups must be a mapping such as {{"text": "emb_*"}}, got {groups!r}')
    found: Groups = {}
    for group, members in groups.items():
        is_list = isinstance(members, Iterable) and not isinstance(members, str)
        if not (members := list(members) if is_list else [members]):
            raise ValueError(f"the group {group!r} has no columns")
        for member in members:
            matches = [name for name in names if name == member] or [
                name for name in names if fnmatchcase(str(name), str(member))
            ]
            if not matches:
                raise ValueError(
                    f"the group {group!r} names {member!r}, which matches no column; there are "
                    f"{quoted(names)}"
                )
            for name in matches:
                if (first := found.setdefault(name, group)) != group:
                    raise ValueError(f"column {name!r} is in two groups, {first!r} and {group!r}")
    for group in groups:
        if group in names and found.get(group) != group:
            raise ValueError(f"the group {group!r} has the name of a column that is not in it")
    return found


def with_directions(
    schema: Schema, pooled: PooledRows, columns: Sequence[Binned], groups: Groups
) -> tuple[Schema, PooledRows]:
    """Adds a column for each large group that moved: each row's place along the way that it moved.

    A small change in each of hundreds of columns shows in that column, and in none of its members.
    It has the group's name.
    """
    names, members = schema.names or tuple(schema.labels), dict[Any, list[Binned]]()
    for column in columns:
        if (name := names[column.source.column]) in groups:
            members.setdefault(groups[name], []).append(column)
    added = {name: _scores(own, pooled) for name, own in members.items() if len(own) > FEW_MEMBERS}
    added = {name: scores for name, scores in added.items() if _has_risen(scores, pooled)}
    if not added:
        return schema, pooled
    kinds, levels = schema.kinds + (NUMBER,) * len(added), schema.levels + (None,) * len(added)
    scores = np.array(list(added.values()))
    x, y = (
        sample_of(
            Shard(
                np.vstack([s.pilot.columns, scores[:, side]]), s.pilot.weights, s.pilot.cluster_ids
            ),
            s.is_numerator,
            s.counts,
        )
        for s, side in zip(pooled.samples, pooled.sides, strict=True)
    )
    schema = replace(schema, names=(*names, *added), kinds=kinds, levels=levels)
    return schema, PooledRows((x, y), pooled)


def _has_risen(scores: np.ndarray, pooled: PooledRows) -> bool:
    noise = scores.var() * (1 / pooled.sizes).sum() * design_effect(scores, pooled)
    return bool(np.subtract(*pooled.means(scores)) > _CLEAR * np.sqrt(noise))


def _scores(members: Sequence[Binned], pooled: PooledRows) -> np.ndarray:
    """Each row's score on a ridge discriminant that was learned from other rows, standardised.

    A fold learns from the half of the folds that come next, in a circle. So no two folds learn from
    each other, and without a change the scores' means differ no more than those of any column do.
    """
    keys = pooled.cluster_ids
    if keys is None:
        keys = np.concatenate([row_keys(sample.pilot.columns) for sample in pooled.samples])
    folds, few = (mixed(keys) % np.uint64(_FOLDS)).astype(np.intp), pooled.few(_ROWS)
    values = [np.array([c.table[0][c.bins[rows]] for c in members]) for rows in few]
    means = []
    for own, rows in zip(values, few, strict=True):
        steps = (folds[rows, None] - np.arange(_FOLDS)) % _FOLDS
        weights = np.abs(pooled.weights[rows, None]) * ((steps > 0) & (steps <= _FOLDS // 2))
        means.append(own @ weights / (weights.sum(0) + 1e-300))
    covariance = np.cov(np.hstack(values))
    directions = np.linalg.solve(covariance + np.eye(len(members)), means[0] - means[1])
    directions /= np.sqrt((directions * (covariance @ directions)).sum(0)) + 1e-300
    terms = (own[folds] * c.table[0][c.bins] for c, own in zip(members, directions, strict=True))
    return sum(terms, np.zeros(len(folds)))


def merged(
    name: Any, members: Sequence[ColumnChange], direction: ColumnChange | None, groups: Groups
) -> tuple[ColumnChange, ColumnChange]:
    """One finding for a group, and the member or the direction whose picture stands for it."""
    ordered = sorted(members, key=lambda c: (_ROLES.index(c.role), -c.share))
    changed, every = (
        [c for c in ordered if c.role != STEADY],
        [*ordered, *filter(None, [direction])],
    )
    first = pictured = min(every, key=lambda c: _ROLES.index(c.role))
    told = [c for c in changed if c.role == first.role and c.description]
    phrases = [f"{c.name}: {c.description}" for c in told[:_MOST_TOLD]]
    is_broad = len(changed) > FEW_MEMBERS or not told
    if direction is not None and is_broad and (direction.description or not told):
        pictured, phrases = direction, [direction.description] * bool(direction.description)
        phrases += [f"most in {listing([c.name for c in changed], 3)}"] * bool(changed)
    elif len(changed) > len(phrases):
        phrases.append(f"{len(changed):,} of its {len(members):,} columns changed")
    change = ColumnChange(
        name,
        sum(c.share for c in every),
        first.role,
        groups.get(first.follows, first.follows),
        "; ".join(phrases),
        float(np.mean([c.numerator_gaps for c in members])),
        float(np.mean([c.denominator_gaps for c in members])),
        any(c.gaps_changed for c in members),
        tuple(level for c in ordered for level in c.new_levels),
        tuple(level for c in ordered for level in c.vanished_levels),
    )
    return change, pictured
