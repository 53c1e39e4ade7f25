"""Turns the weighed causes into each column's role, and its contribution to the change."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .causes import LOOSENED, PAIRED, SELECTED, Cause, find_causes, prior_variances, total_shifts
from .contrast import Contrast, contrast_of
from .features import ColumnFeatures
from .findings import COMBINED, FOLLOWS, MOVED, STEADY
from .pooled import PooledRows
from .shifts import CLEAR_Z, Shifts, column_shifts
from .shortlist import Covariances, shortlist_columns

_PRIOR_SCALES = 4.0 ** np.arange(1, 8)[:, None, None]  # A Bayes factor averages over these.
_SURE_LOG_ODDS = 1.5  # A cause is named only if its log odds reach this.
_WORDED_Z = 2.0  # A follower's shift of this many standard errors may be put into words.
_PARTNER_CONTRIBUTION = 5.0  # It is more than chance gives, but less than any admitted cause.
_CANCELLED_SHARE = 0.35  # If less of an edit can be seen, it only undoes what a selection did.

_Explanations = list[tuple[Cause, np.ndarray]]  # Each cause comes with its shifts of one column.


class Relation(NamedTuple):
    """Two columns whose relation changed."""

    columns: tuple[int, int]  # These are places in the table.
    size: float
    # Each column has one feature here. It is None if the second failed to follow the first.
    features: tuple[int, int] | None
    correlations: tuple[float, float] = (math.nan, math.nan)  # The numerator's comes first.


class Ranking(NamedTuple):
    """What was concluded about each column, by its place in the table."""

    contributions: np.ndarray  # Each is the sum of its causes' sizes times their probabilities.
    roles: list[str]
    leaders: np.ndarray  # It holds the column that each one follows, or -1.
    relations: list[Relation]
    z_scores: dict[int, np.ndarray]  # They say which of a column's features show its change.


def rank_columns(columns: Sequence[ColumnFeatures], pooled: PooledRows, width: int) -> Ranking:
    """Ranks the `columns` that vary, in a table of `width` columns."""
    shifts = [column_shifts(column, pooled) for column in columns]
    z_scores = {column.place: shift.z for column, shift in zip(columns, shifts, strict=True)}
    ranking = Ranking(np.zeros(width), [STEADY] * width, np.full(width, -1), [], z_scores)
    if not columns:
        return ranking
    # These are the log odds that each column's own distribution changed, for whatever reason.
    penalty = math.log(len(columns)) + 1
    marginal = np.array([_log_bayes_factor(c, z_scores[c.place]) - penalty for c in columns])
    covariances = Covariances(pooled)
    kept = shortlist_columns(columns, shifts, marginal, covariances).tolist()
    shortlist = [columns[i] for i in kept]
    account = _Account(shortlist, [shifts[i] for i in kept], pooled, len(columns))
    for cause in account.causes:
        account.credit(cause, ranking)

    for column, shift, log_odds in zip(columns, shifts, marginal, strict=True):
        place = column.place
        explanations = account.explanations(column, covariances)
        residual = shift._replace(values=shift.values - sum(part for _, part in explanations))
        unexplained = _log_bayes_factor(column, residual.z) - penalty
        leader = account.leader(explanations, shift.values, place)
        is_explained = log_odds > max(unexplained + _SURE_LOG_ODDS, 0)
        if ranking.roles[place] == MOVED:
            z_scores[place] = account.z_scores_given_others(place)
        elif unexplained > max(2 * _SURE_LOG_ODDS, log_odds / 2):
            ranking.roles[place] = MOVED  # A small change may stand beside a great one.
        elif ranking.roles[place] == STEADY and is_explained and leader >= 0:
            ranking.roles[place], ranking.leaders[place] = FOLLOWS, leader
        if place not in account.places:
            odds = min(unexplained, log_odds)
            ranking.contributions[place] = expit(odds) * np.logaddexp(0, 2 * odds)

    order = np.argsort(-marginal, kind="stable")
    _free_contrary_followers([(columns[i], shifts[i]) for i in order], covariances, ranking)
    return ranking


class _Account:
    """The weighed causes of the shortlisted columns, and what they say about any column."""

    def __init__(
        self, columns: list[ColumnFeatures], shifts: list[Shifts], pooled: PooledRows, width: int
    ) -> None:
        self._columns = columns
        self._contrast = contrast = contrast_of(columns, shifts, pooled)
        self.places = [column.place for column in columns]
        self.causes = find_causes(columns, contrast, width)
        self._admitted = [cause for cause in self.causes if cause.is_admitted]
        self._selections = [
            (cause, _slopes(cause, contrast)) for cause in self._admitted if cause.kind == SELECTED
        ]

    def credit(self, cause: Cause, ranking: Ranking) -> None:
        """Adds a cause's size to its columns' contributions and, if it is sure, sets their role."""
        size = cause.size * expit(cause.log_odds)
        places = [self.places[i] for i in cause.columns]
        if not cause.is_admitted or cause.log_odds < _SURE_LOG_ODDS:
            ranking.contributions[places] += size / len(places)
            return
        role = MOVED
        if cause.kind in (PAIRED, LOOSENED):
            role = COMBINED
            relation = self._relation(cause, size)
            ranking.relations.append(relation)
            if cause.kind == LOOSENED:  # Its closest partner may be the one that changed.
                ranking.contributions[list(relation.columns)] += _PARTNER_CONTRIBUTION
        else:
            visible = self._visible_share(cause)
            leader = self._cancelled_leader(cause) if visible < _CANCELLED_SHARE else -1
            if leader >= 0:  # The column stayed where it was, when it should have followed.
                role = STEADY
                ranking.relations.append(Relation((leader, places[0]), size, None))
                ranking.contributions[leader] += size * (1 - visible)
                size *= visible
        ranking.contributions[places] += size / len(places)
        for place in places:
            if ranking.roles[place] == STEADY or role == MOVED:
                ranking.roles[place] = role

    def explanations(self, column: ColumnFeatures, covariances: Covariances) -> _Explanations:
        """Returns what the admitted causes do to a column's features."""
        if column.place in self.places:
            return self._explanations_at(self.places.index(column.place))
        # A column that is not on the shortlist still follows a selection.
        return [
            (cause, covariances.between(column, self._columns[cause.columns[0]]) @ slopes)
            for cause, slopes in self._selections
        ]

    def leader(self, explanations: _Explanations, shifts: np.ndarray, follower: int) -> int:
        """Returns the place of the column whose selection best explains `shifts`, or else -1."""
        agreements = [
            (float(part @ shifts), self.places[cause.columns[0]])
            for cause, part in explanations
            if cause.kind == SELECTED and cause.log_odds >= _SURE_LOG_ODDS
        ]
        others = [(agreement, place) for agreement, place in agreements if place != follower]
        agreement, leader = max(others, default=(0.0, -1))
        return leader if agreement > 0 else -1

    def z_scores_given_others(self, place: int) -> np.ndarray:
        """Returns the signed root of each feature's part in the size of a column's own causes.

        A small shift may be the telling one, where the other columns say what to expect.
        """
        i, contrast = self.places.index(place), self._contrast
        shifts = total_shifts([c for c in self._admitted if c.columns == (i,)], contrast)
        parts = (shifts * (contrast.precision @ shifts)).clip(0)
        return (np.sign(shifts) * np.sqrt(parts))[contrast.features_of(i)]

    def _explanations_at(self, i: int) -> _Explanations:
        features = self._contrast.features_of(i)
        return [(cause, cause.shifts[features]) for cause in self._admitted]

    def _visible_share(self, cause: Cause) -> float:
        """Returns how much of a cause's effect on its own column the other causes leave standing.

        That is 1 whenever the column's net shift is clear.
        """
        contrast = self._contrast
        features = contrast.features_of(cause.columns[0])
        net = total_shifts(self._admitted, contrast)[features]
        if (net**2 / contrast.covariance.diagonal()[features]).max() > CLEAR_Z**2:
            return 1.0
        return float(np.square(net).sum() / (np.square(cause.shifts[features]).sum() + 1e-300))

    def _cancelled_leader(self, cause: Cause) -> int:
        """Returns the column whose selection moves the cause's column the other way, or else -1."""
        [i] = cause.columns
        opposite = -cause.shifts[self._contrast.features_of(i)]
        return self.leader(self._explanations_at(i), opposite, self.places[i])

    def _relation(self, cause: Cause, size: float) -> Relation:
        """Returns the relation of a PAIRED cause, or the one that a LOOSENED cause moves most."""
        contrast, pair = self._contrast, cause.pair
        if cause.kind == LOOSENED:
            pair = int(np.abs(cause.shifts[len(contrast.owners) :]).argmax())
        a, b = contrast.pairs[pair]
        features = contrast.factors[[a, b]]
        owners = contrast.owners[features]
        first, second = (features - contrast.owners.searchsorted(owners)).tolist()
        new, old = contrast.correlations[:, a, b].tolist()
        places = self.places[owners[0]], self.places[owners[1]]
        return Relation(places, size, (first, second), (new, old))


def _log_bayes_factor(column: ColumnFeatures, z: np.ndarray) -> float:
    """Returns the evidence that independent z scores have normal means, rather than zero ones."""
    variances = 1 + _PRIOR_SCALES * prior_variances(column.kinds)
    log_factors = (z**2 * (1 - 1 / variances) - np.log(variances)).sum(2) / 2
    return float(np.logaddexp.reduce(log_factors, axis=None) - math.log(log_factors.size))


def _slopes(selection: Cause, contrast: Contrast) -> np.ndarray:
    """Returns the slope of a row's log odds of being selected, in each feature of the column."""
    features = contrast.features_of(selection.columns[0])
    covariance = contrast.within[np.ix_(features, features)]
    return np.linalg.lstsq(covariance, selection.shifts[features], rcond=1e-4)[0]


def _free_contrary_followers(
    columns: list[tuple[ColumnFeatures, Shifts]], covariances: Covariances, ranking: Ranking
) -> None:
    """Changes the ranking so that no column follows a leader that went the other way.

    Suppose that a leader was selected upwards and then edited downwards. The data look the same if
    it was only edited, while rows were selected by its closest follower. So that follower is said
    to have moved by itself, and it leads the others. The most changed `columns` must come first.
    """
    features = {column.place: column for column, _ in columns}
    marginal_z = {column.place: shift.z for column, shift in columns}
    successors: dict[int, int] = {}

    def agrees(follower: int, leader: int) -> bool:
        """Says whether the shifts that the report would describe have the signs it implies."""
        z = marginal_z[follower]
        described = [int(np.abs(z).argmax())]
        if abs(z[0]) > _WORDED_Z:
            described.append(0)
        covariance = covariances.between(features[follower], features[leader])
        implied = covariance[described] @ np.array([marginal_z[leader], ranking.z_scores[leader]]).T
        return bool((implied * z[described, None] > 0).all())

    for place, z in marginal_z.items():
        leader = int(ranking.leaders[place])
        if leader < 0 or agrees(place, leader):
            continue
        if leader in successors and agrees(place, successors[leader]):
            ranking.leaders[place] = successors[leader]
        else:
            successors.setdefault(leader, place)
            ranking.roles[place], ranking.leaders[place] = MOVED, -1
            ranking.contributions[place] += np.square(z).max()
