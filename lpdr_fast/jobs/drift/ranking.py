"""From causes to columns: each one's part in the change, and its role."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from .causes import LOOSENED, PAIRED, SELECTED, Cause, column_profiles, find_causes, total_moves
from .contrast import Contrast, column_shifts, contrast_of
from .features import Binned, Pooled

MOVED, COMBINED, FOLLOWS, SUSPECTED, STEADY = "moved", "combined", "follows", "suspected", "steady"
_MOST_FEATURES = 1500  # that are weighed together: the cost grows as their cube
_VARIANCES = 4.0 ** np.arange(1, 8)[:, None, None]  # of a shift, in units of its noise
_SHOWS = 9  # a squared shift, in units of its noise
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


def rank_columns(columns: Sequence[Binned], pooled: Pooled, width: int) -> Ranking:
    shifts = {c.source.column: column_shifts(c, pooled) for c in columns}
    signs = {place: own.z for place, own in shifts.items()}
    ranking = Ranking(np.zeros(width), [STEADY] * width, np.full(width, -1), [], signs)
    if not columns:
        return ranking
    # Log odds that a column's own distribution changed, for whatever reason.
    price = math.log(len(columns)) + 1
    alone = np.array([_evidence(c, signs[c.source.column]) - price for c in columns])
    order = np.argsort(-alone, kind="stable")
    fits = np.cumsum([len(columns[i].kinds) for i in order]) <= _MOST_FEATURES
    for i in order[~fits]:
        ranking.roles[columns[i].source.column] = MOVED if alone[i] > _SURE else STEADY
        ranking.parts[columns[i].source.column] = expit(alone[i]) * np.logaddexp(0, 2 * alone[i])
    kept = np.sort(order[fits])
    columns, places = [columns[i] for i in kept], [columns[i].source.column for i in kept]
    contrast = contrast_of(columns, [shifts[place] for place in places], pooled)
    causes = find_causes(columns, contrast, len(order))
    admitted = [cause for cause in causes if cause.is_admitted]
    for cause in causes:
        _credit(cause, admitted, contrast, places, ranking)
    explained = total_moves(admitted, contrast)
    for i, place in enumerate(places):
        own, leader = np.flatnonzero(contrast.owners == i), _leader(i, admitted, contrast)
        rest = shifts[place]._replace(values=shifts[place].values - explained[own])
        left, whole = _evidence(columns[i], rest.z) - price, alone[kept[i]]
        if ranking.roles[place] == MOVED:
            signs[place] = _own_signs(i, admitted, contrast)
        elif left > max(2 * _SURE, whole / 2):
            ranking.roles[place] = MOVED  # a small change beside a great one, and unexplained by it
        elif ranking.roles[place] == STEADY and whole > max(left + _SURE, 0) and leader >= 0:
            ranking.roles[place], ranking.leaders[place] = FOLLOWS, places[leader]
    return ranking


def _own_signs(column: int, admitted: list[Cause], contrast: Contrast) -> np.ndarray:
    """A small shift may be the telling one, where the other columns say what to expect."""
    moves = total_moves([cause for cause in admitted if cause.columns == (column,)], contrast)
    own = np.flatnonzero(contrast.owners == column)
    return np.sign(moves[own]) * np.sqrt((moves * (contrast.precision @ moves))[own].clip(0))


def _evidence(column: Binned, z: np.ndarray) -> float:
    growth = 1 + _VARIANCES * column_profiles(column.kinds)
    factors = (z**2 * (1 - 1 / growth) - np.log(growth)).sum(2) / 2
    return float(logsumexp(factors) - math.log(factors.size))


def _credit(
    cause: Cause, admitted: list[Cause], contrast: Contrast, places: list[int], ranking: Ranking
) -> None:
    """Add a cause's size to its columns' parts and, if it was admitted, give them their role."""
    size, first = cause.size * expit(cause.worth), cause.columns[0]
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
        leader := _leader(first, admitted, contrast, -cause.moves)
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


def _leader(
    column: int, admitted: list[Cause], contrast: Contrast, moves: np.ndarray | None = None
) -> int:
    """The other column that does most to bring about this one's `moves`, by default its shifts."""
    own = np.flatnonzero(contrast.owners == column)
    wanted = (contrast.shifts if moves is None else moves)[own]
    pulls = [
        (float(cause.moves[own] @ wanted), cause.columns[0])
        for cause in admitted
        if cause.kind == SELECTED and column not in cause.columns and cause.worth >= _SURE
    ]
    pull, leader = max(pulls, default=(0.0, -1))
    return leader if pull > 0 else -1


def _most_moved_pair(moves: np.ndarray, contrast: Contrast) -> int:
    return int(np.abs(moves[len(contrast.owners) :]).argmax())


def _relation(pair: int, size: float, contrast: Contrast, places: list[int]) -> Relation:
    a, b = contrast.pairs[pair]
    features = contrast.forms[[a, b]]
    first, second = owners = contrast.owners[features]
    i, j = (features - contrast.owners.searchsorted(owners)).tolist()
    now, before = contrast.correlations[:, a, b].tolist()
    return Relation((places[first], places[second]), size, (i, j), (now, before))
