"""Tells rows that were copied, as by a join, from rows that merely tie."""

from typing import NamedTuple

import numpy as np

from ...data.units import row_keys

_FEWEST_ROWS = 10  # distinct ones: fewer are the values of a discrete column
_ROOM = 4  # possible rows for each that is seen, beyond which chance explains few ties
_HEAP = 10  # times the usual copies: a row this common is a feature of the distribution


class Rows(NamedTuple):
    """Both samples together."""

    columns: np.ndarray  # (columns, rows), the numerator's rows first
    is_numerator: np.ndarray
    weights: np.ndarray  # none is zero
    clusters: np.ndarray  # a code from 0, or -1 in a sample without labels
    are_counts: bool  # the weights count independent rows


def row_groups(columns: np.ndarray) -> np.ndarray:
    """For columns of shape (columns, rows), a code for each row that only its equals share."""
    return np.unique(row_keys(columns), return_inverse=True)[1]


def independent_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are used, and their clusters. Without labels, a row's copies are a cluster."""
    groups, split = row_groups(rows.columns), np.count_nonzero(rows.is_numerator)
    parts: list[slice] = [slice(0, split), slice(split, len(groups))]
    kept = [np.arange(part.start, part.stop) for part in parts]
    if rows.clusters.min() < 0:
        weighted = row_groups(np.array([groups, rows.weights]))
        for i, part in enumerate(parts):
            if rows.clusters[part.start] < 0:
                kept[i] = kept[i][_without_listings(rows.columns[:, part], weighted[part])]
    labels, free = [], rows.clusters.max() + 1
    for own, other, part in zip(kept, kept[::-1], parts, strict=True):
        if rows.clusters[part.start] >= 0:
            labels.append(rows.clusters[own])
            continue
        is_whole = len(own) == part.stop - part.start
        columns = rows.columns[:, part if is_whole else own]
        labels.append(free + _copied_rows(columns, groups[own], groups[other]))
        free += len(own)
    return np.concatenate(kept), np.unique(np.concatenate(labels), return_inverse=True)[1]


def _without_listings(columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rows to keep of a sample: all, unless the whole of it is listed several times over."""
    sizes = np.bincount(groups)
    sizes = sizes[sizes > 0]
    times = int(np.gcd.reduce(sizes))
    if times == 1 or len(sizes) < _FEWEST_ROWS:
        return np.arange(len(groups))
    # A balanced design repeats every possible row equally, and a short table may have round counts.
    is_irregular = len(sizes) >= 2 * _FEWEST_ROWS and sizes.min() < sizes.max()
    if not (is_irregular or _has_room(columns, groups)):
        return np.arange(len(groups))
    return np.sort(np.argsort(groups, kind="stable")[::times])


def _copied_rows(columns: np.ndarray, groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A label for each row of a sample, which its copies share. `others` are the other's groups.

    Ties fall in both samples, and copies stay in one.
    """
    labels, length = np.arange(len(groups)), max(groups.max(), others.max()) + 1
    own, other = np.bincount(groups, minlength=length), np.bincount(others, minlength=length)
    if own.max() == 1 or np.count_nonzero(own) < _FEWEST_ROWS:
        return labels
    share, pooled = len(groups) / (len(groups) + len(others)), (own + other)[own + other > 1]
    expected_in_both = (1 - share**pooled - (1 - share) ** pooled).sum()
    if np.count_nonzero(own * other) >= expected_in_both / 2 or not _has_room(columns, groups):
        return labels
    is_copied = (other == 0) & (own <= _HEAP * np.sort(own)[-_FEWEST_ROWS])
    return np.unique(np.where(is_copied[groups], -1 - groups, labels), return_inverse=True)[1]


def _has_room(columns: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the columns' precision allows far more rows than are seen."""
    distinct = np.unique(groups, return_index=True)[1]
    log_room = 0.0
    for column in columns:
        steps = np.diff(np.unique(column[distinct]))
        if len(steps := steps[~np.isnan(steps)]):
            log_room += np.log(len(steps) + 1) + np.log(np.median(steps)) - np.log(steps.min())
    return log_room > np.log(_ROOM * len(distinct))
