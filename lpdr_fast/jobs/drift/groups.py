"""Handles sets of columns that a report treats as one, such as the coordinates of an embedding."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ...data.clusters import mixed, row_keys
from ...data.kinds import NUMBER
from ...data.prepare import prepared_columns
from ...data.schema import Schema
from ...phrases import listing, quoted
from .features import ColumnFeatures, features_of
from .findings import COMBINED, FOLLOWS, MOVED, STEADY, SUSPECTED, ColumnChange
from .pooled import PooledRows
from .shifts import CLEAR_Z, design_effect

Groups = dict[Any, Any]  # It maps the name of each grouped column to the name of its group.
_FEW_MEMBERS = 8  # A change in no more columns than this is found and described column by column.
_MOST_DESCRIBED = 2
_FOLDS = 7
_SUBSAMPLE_ROWS = 8192  # A direction is learned from this many rows of each sample.
_ROLES = MOVED, COMBINED, FOLLOWS, SUSPECTED, STEADY  # A group takes the first that a member has.


def read_groups(groups: Any, names: Sequence[Any]) -> Groups:
    """Checks the option `groups` against the columns' names, and expands its patterns."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        raise TypeError(f'groups must be a mapping such as {{"text": "emb_*"}}, got {groups!r}')
    group_of: Groups = {}
    for group, members in groups.items():
        for name in _member_names(group, members, names):
            first = group_of.setdefault(name, group)
            if first != group:
                raise ValueError(f"column {name!r} is in two groups, {first!r} and {group!r}")
    for group in groups:
        if group in names and group_of.get(group) != group:
            raise ValueError(f"the group {group!r} has the name of a column that is not in it")
    return group_of


def _member_names(group: Any, members: Any, names: Sequence[Any]) -> list[Any]:
    """Returns the columns that a name, a pattern or a list of those stands for."""
    is_list = isinstance(members, Iterable) and not isinstance(members, str)
    members = list(members) if is_list else [members]
    if not members:
        raise ValueError(f"the group {group!r} has no columns")
    member_names = []
    for member in members:
        matches = [name for name in names if name == member]
        if not matches:
            matches = [name for name in names if fnmatchcase(str(name), str(member))]
        if not matches:
            raise ValueError(
                f"the group {group!r} names {member!r}, which matches no column; there are "
                f"{quoted(names)}"
            )
        member_names += matches
    return member_names


def with_directions(
    schema: Schema, pooled: PooledRows, columns: list[ColumnFeatures], groups: Groups
) -> tuple[Schema, PooledRows, list[ColumnFeatures]]:
    """Returns the schema, rows and features with a *direction* added for each large moved group.

    A direction is a column, named after its group, that holds each row's position along the way
    that the group moved. A small change in each of hundreds of columns shows there, though it shows
    in none of them.
    """
    names = schema.names or tuple(schema.labels)
    members: dict[Any, list[ColumnFeatures]] = {}
    for column in columns:
        if names[column.place] in groups:
            members.setdefault(groups[names[column.place]], []).append(column)
    directions = {}
    for group, grouped in members.items():
        if len(grouped) > _FEW_MEMBERS:
            scores = _discriminant_scores(grouped, pooled)
            if _has_risen(scores, pooled):
                directions[group] = scores
    if not directions:
        return schema, pooled, columns

    count, stacked = len(directions), np.array(list(directions.values()))
    added = [stacked[:, side] for side in pooled.sides]
    prepared = prepared_columns(Schema.of_numbers(None, count), pooled.samples_with(added))
    prepared = [replace(source, column=len(schema) + source.column) for source in prepared]
    matrices = [np.vstack([s.pilot.columns, a]) for s, a in zip(pooled.samples, added, strict=True)]
    pooled = PooledRows(pooled.samples_with(matrices), origin=pooled)
    schema = replace(
        schema,
        names=(*names, *directions),
        kinds=schema.kinds + (NUMBER,) * count,
        levels=schema.levels + (None,) * count,
    )
    return schema, pooled, columns + features_of(prepared, pooled)


def _has_risen(scores: np.ndarray, pooled: PooledRows) -> bool:
    variance = scores.var() * pooled.independent_variance * design_effect(scores, pooled)
    return bool(np.subtract(*pooled.means(scores)) > CLEAR_Z * np.sqrt(variance))


def _discriminant_scores(members: Sequence[ColumnFeatures], pooled: PooledRows) -> np.ndarray:
    """Returns each row's standardised score on a ridge discriminant learned from other rows.

    The folds stand in a circle, and each learns from the half of them that come next. So no two
    folds learn from each other, and without a change the scores' means differ no more than those
    of any column do.
    """
    keys = pooled.cluster_ids
    if keys is None:
        keys = np.concatenate([row_keys(sample.pilot.columns) for sample in pooled.samples])
    folds = (mixed(keys) % np.uint64(_FOLDS)).astype(np.intp)
    tables, means = [], []
    for rows in pooled.subsample(_SUBSAMPLE_ROWS):
        table = np.array([column.table[0][column.bins[rows]] for column in members])
        steps_ahead = (folds[rows, None] - np.arange(_FOLDS)) % _FOLDS  # (rows, folds)
        is_training = (steps_ahead > 0) & (steps_ahead <= _FOLDS // 2)
        weights = np.abs(pooled.weights[rows, None]) * is_training
        tables.append(table)
        means.append(table @ weights / (weights.sum(0) + 1e-300))
    covariance = np.cov(np.hstack(tables))
    slopes = np.linalg.solve(covariance + np.eye(len(members)), means[0] - means[1])
    slopes /= np.sqrt((slopes * (covariance @ slopes)).sum(0)) + 1e-300  # (members, folds)
    scores = np.zeros(len(folds))
    for column, by_fold in zip(members, slopes, strict=True):
        scores += by_fold[folds] * column.feature(0)
    return scores


def group_finding(
    name: Any, members: Sequence[ColumnChange], direction: ColumnChange | None, groups: Groups
) -> tuple[ColumnChange, ColumnChange]:
    """Returns one finding for a group, and the member or direction whose picture stands for it."""
    ordered = sorted(members, key=lambda c: (_ROLES.index(c.role), -c.share))
    parts = ordered if direction is None else [*ordered, direction]
    leading = min(parts, key=lambda c: _ROLES.index(c.role))
    changed = [c for c in ordered if c.role != STEADY]
    described = [c for c in changed if c.role == leading.role and c.description]
    is_broad = len(changed) > _FEW_MEMBERS

    if direction is not None and (not described or (is_broad and direction.description)):
        pictured = direction
        phrases = [direction.description] if direction.description else []
        if changed:
            phrases.append(f"most in {listing([c.name for c in changed], 3)}")
    else:
        pictured = leading
        phrases = [f"{c.name}: {c.description}" for c in described[:_MOST_DESCRIBED]]
        if len(changed) > len(phrases):
            phrases.append(f"{len(changed):,} of its {len(members):,} columns changed")
    finding = ColumnChange(
        name=name,
        share=sum(c.share for c in parts),
        role=leading.role,
        follows=groups.get(leading.follows, leading.follows),
        description="; ".join(phrases),
        numerator_gaps=float(np.mean([c.numerator_gaps for c in members])),
        denominator_gaps=float(np.mean([c.denominator_gaps for c in members])),
        gaps_changed=any(c.gaps_changed for c in members),
        new_levels=tuple(level for c in ordered for level in c.new_levels),
        vanished_levels=tuple(level for c in ordered for level in c.vanished_levels),
    )
    return finding, pictured
