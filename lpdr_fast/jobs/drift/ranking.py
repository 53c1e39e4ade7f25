"""From causes to columns: each one's part in the change, and its role."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .causes import LOOSENED, PAIRED, SELECTED, Cause, column_profiles, find_causes, total_moves
from .contrast import Contrast, Shifts, column_shifts, contrast_of
from .features import Binned, PooledRows
from .findings import COMBINED, FOLLOWS, MOVED, STEADY
from .screen import Covariances, screen_columns

_VARIANCES = 4.0 ** np.arange(1, 8)[:, None, None]  # of a shift, in units of its noise
_SHOWS = 9  # a squared shift, in units of its noise
_TOLD = 2.0  # standard errors, at which a follower's shift may be put into words
_PARTNER = 5.0  # a part that is above chance, but below that of any admitted cause
_SURE = 1.5  # the log odds at which a cause is named
_CANCELLED = 0.35  # of an edit's own size: if less is seen, it only undoes what a selection did


class Relation(NamedTuple):
    """Two columns whose relation changed."""

    columns: tuple[int, int]  # places in the table
    size: float
    features: tuple[int, int] | None  # of each column; None where the second failed to follow
    correlations: tuple[float, float] = (math.nan, math.nan)  # of those features, in each sample


class Ranking(NamedTuple):
    """Arrays have an entry for each of the table's columns."""

    parts: np.ndarray  # the size of its causes, each times its probability
    roles: list[str]
    leaders: np.ndarray  # the column that it follows, or -1
    relations: list[Relation]
    # For each column that varies, how much each feature says of its change, in standard errors.
    signs: dict[int, np.ndarray]


def rank_columns(columns: Sequence[Binned], pooled: PooledRows, width: int) -> Ranking:
    shifts = [column_shifts(column, pooled) for column in columns]
    signs = {c.source.column: own.z for c, own in zip(columns, shifts, strict=True)}
    ranking = Ranking(np.zeros(width), [STEADY] * width, np.full(width, -1), [], signs)
    if not columns:
        return ranking
    # Log odds that a column's own distribution changed, for whatever reason.
    price, covariances = math.log(len(columns)) + 1, Covariances(pooled)
    alone = np.array([_evidence(c, signs[c.source.column]) - price for c in columns])
    kept = screen_columns(columns, shifts, alone, covariances).tolist()
    weighed, places = [columns[i] for i in kept], [columns[i].source.column for i in kept]
    contrast = contrast_of(weighed, [shifts[i] for i in kept], pooled)
    causes = find_causes(weighed, contrast, len(columns))
    admitted = [cause for cause in causes if cause.is_admitted]
    for cause in causes:
        _credit(cause, admitted, contrast, places, ranking)
    selections = [(cause, _slopes(cause, contrast)) for cause in admitted if cause.kind == SELECTED]
    for i, (column, own) in enumerate(zip(columns, shifts, strict=True)):
        place = column.source.column
        if i in kept:
            features = np.flatnonzero(contrast.owners == kept.index(i))
            moves = [(c, c.moves[features]) for c in admitted]
        else:  # it takes no part in the search, but it follows a selection like any other column
            moves = [
                (c, covariances.between(column, weighed[c.columns[0]]) @ slopes)
                for c, slopes in selections
            ]
        rest = own._replace(values=own.values - sum(part for _, part in moves))
        left, whole = _evidence(column, rest.z) - price, alone[i]
        leader = _leader([m for m in moves if kept[m[0].columns[0]] != i], own.values)
        if ranking.roles[place] == MOVED:
            signs[place] = _own_signs(kept.index(i), admitted, contrast)
        elif left > max(2 * _SURE, whole / 2):
            ranking.roles[place] = MOVED  # a small change beside a great one, and unexplained by it
        elif ranking.roles[place] == STEADY and whole > max(left + _SURE, 0) and leader >= 0:
            ranking.roles[place], ranking.leaders[place] = FOLLOWS, places[leader]
        if i not in kept:
            odds = min(left, whole)
            ranking.parts[place] = expit(odds) * np.logaddexp(0, 2 * odds)
    order = np.argsort(-alone, kind="stable")
    _free_contrary_followers([(columns[i], shifts[i]) for i in order], covariances, ranking)
    return ranking


def _slopes(selection: Cause, contrast: Contrast) -> np.ndarray:
    """The log odds of being selected, for each deviation in the features of the cause's column."""
    own = np.flatnonzero(contrast.owners == selection.columns[0])
    return np.linalg.lstsq(contrast.within[np.ix_(own, own)], selection.moves[own], rcond=1e-4)[0]


def _free_contrary_followers(
    columns: list[tuple[Binned, Shifts]], covariances: Covariances, ranking: Ranking
) -> None:
    """No column follows a leader that went the other way. The most changed `columns` come first.

    A leader that was selected upwards and then edited downwards is no different from one that was
    only edited, while rows were selected by its closest follower. So that follower has moved by
    itself, and it leads the others.
    """
    found, heirs = {own[0].source.column: own for own in columns}, dict[int, int]()

    def agrees(place: int, leader: int) -> bool:
        z, covariance = found[place][1].z, covariances.between(found[place][0], found[leader][0])
        told = [int(np.abs(z).argmax()), *[0] * bool(abs(z[0]) > _TOLD)]
        implied = covariance[told] @ np.array([found[leader][1].z, ranking.signs[leader]]).T
        return bool((implied * z[told, None] > 0).all())

    for place, (_, shifts) in found.items():
        if (leader := int(ranking.leaders[place])) < 0 or agrees(place, leader):
            continue
        if leader in heirs and agrees(place, heirs[leader]):
            ranking.leaders[place] = heirs[leader]
        else:
            heirs.setdefault(leader, place)
            ranking.roles[place], ranking.leaders[place] = MOVED, -1
            ranking.parts[place] += np.square(shifts.z).max()


def _own_signs(column: int, admitted: list[Cause], contrast: Contrast) -> np.ndarray:
    """A small shift may be the telling one, where the other columns say what to expect."""
    moves = total_moves([cause for cause in admitted if cause.columns == (column,)], contrast)
    own = np.flatnonzero(contrast.owners == column)
    return np.sign(moves[own]) * np.sqrt((moves * (contrast.precision @ moves))[own].clip(0))


def _evidence(column: Binned, z: np.ndarray) -> float:
    growth = 1 + _VARIANCES * column_profiles(column.kinds)
    factors = (z**2 * (1 - 1 / growth) - np.log(growth)).sum(2) / 2
    return float(np.logaddexp.reduce(factors, axis=None) - math.log(factors.size))


def _credit(
    cause: Cause, admitted: list[Cause], contrast: Contrast, places: list[int], ranking: Ranking
) -> None:
    """Add a cause's size to its columns' parts and, if it was admitted, give them their role."""
    size = cause.size * expit(cause.worth)
    own, role = [places[i] for i in cause.columns], MOVED
    if not cause.is_admitted or cause.worth < _SURE:
        ranking.parts[own] += size / len(own)
        return
    if cause.kind in (PAIRED, LOOSENED):
        pair = cause.pair if cause.kind == PAIRED else _most_moved_pair(cause.moves, contrast)
        ranking.relations.append(_relation(pair, size, contrast, places))
        role = COMBINED
        if cause.kind == LOOSENED:  # its closest partner may be the one that changed
            ranking.parts[list(ranking.relations[-1].columns)] += _PARTNER
    elif (seen := _seen_share(cause, admitted, contrast)) < _CANCELLED and (
        leader := _undone_leader(cause, admitted, contrast)
    ) >= 0:
        ranking.relations.append(Relation((places[leader], own[0]), size, None))
        ranking.parts[places[leader]] += size * (1 - seen)
        size, role = size * seen, STEADY
    ranking.parts[own] += size / len(own)
    for place in own:
        if ranking.roles[place] == STEADY or role == MOVED:
            ranking.roles[place] = role


def _seen_share(cause: Cause, admitted: list[Cause], contrast: Contrast) -> float:
    """How much of what a cause does to its own column is left by the others, unless that shows."""
    own = np.flatnonzero(contrast.owners == cause.columns[0])
    total = total_moves(admitted, contrast)[own]
    if (total**2 / contrast.noise.diagonal()[own]).max() > _SHOWS:
        return 1.0
    return float(np.square(total).sum() / (np.square(cause.moves[own]).sum() + 1e-300))


def _undone_leader(cause: Cause, admitted: list[Cause], contrast: Contrast) -> int:
    """The column whose selection would have moved the cause's own column the other way."""
    own = np.flatnonzero(contrast.owners == cause.columns[0])
    others = [(c, c.moves[own]) for c in admitted if c.columns != cause.columns]
    return _leader(others, -cause.moves[own])


def _leader(moves: list[tuple[Cause, np.ndarray]], wanted: np.ndarray) -> int:
    """The column whose selection does most to move some features as `wanted`, or else -1."""
    contributions = [
        (float(own @ wanted), cause.columns[0])
        for cause, own in moves
        if cause.kind == SELECTED and cause.worth >= _SURE
    ]
    contribution, leader = max(contributions, default=(0.0, -1))
    return leader if contribution > 0 else -1


def _most_moved_pair(moves: np.ndarray, contrast: Contrast) -> int:
    return int(np.abs(moves[len(contrast.owners) :]).argmax())


def _relation(pair: int, size: float, contrast: Contrast, places: list[int]) -> Relation:
    a, b = contrast.pairs[pair]
    features = contrast.forms[[a, b]]
    first, second = owners = contrast.owners[features]
    i, j = (features - contrast.owners.searchsorted(owners)).tolist()
    now, before = contrast.correlations[:, a, b].tolist()
    return Relation((places[first], places[second]), size, (i, j), (now, before))
