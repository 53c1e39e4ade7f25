"""Means in the numerator's population, of outcomes that are seen on the denominator."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.kinds import NUMBER
from ..data.outcomes import MOST_GROUPS, Outcome
from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Samples, Shard, sample_of
from ..data.schema import Schema
from ..engine.ratio import Ratio
from .averages import Mean, Means, mean_from
from .fitted import Fitted
from .linearised import Linearised
from .robust_mean import BALANCING, OUTCOME, RobustMean, Subgroup, log_ratios

RARE = "(rare levels)"

ByGroup = Iterable[tuple[Any, Mean]]  # with no subgroups, the one label is None
# The mean of some values over all rows, given each row's share in a subgroup over that in all.
Estimator = Callable[[np.ndarray, Any], Linearised]


def prepared_columns(schema: Schema, samples: Samples) -> list[Prepared]:
    x, y = (sample.pilot.thinned(PREPARED_ROWS) for sample in samples)
    return prepare(schema.levels, schema.periods, x, y, samples[0].counts)


def for_mean(shard: Shard, outcome: np.ndarray | None, ratio: Ratio) -> Shard:
    """With the columns that `RobustMean` needs. The numerator's rows have no outcome."""
    ratios, zeros = ratio.predict(shard.columns), np.zeros(len(shard))
    rest = (zeros, zeros, zeros + 1) if outcome is None else (outcome, np.nan_to_num(ratios), zeros)
    return Shard(
        np.vstack([shard.columns, log_ratios(ratios), *rest]), shard.weights, shard.cluster_ids
    )


def samples_for_mean(fitted: Fitted, outcome: np.ndarray) -> Samples:
    """In memory. `outcome` is at the denominator's rows whose weight is not zero."""
    x, y = (
        sample_of(for_mean(sample.pilot, own, fitted.ratio), sample.is_numerator, sample.counts)
        for sample, own in zip(fitted.samples, (None, outcome), strict=True)
    )
    return x, y


def _with_outcome(samples: Samples, outcome: np.ndarray) -> Samples:
    """Afresh, since a shard keeps the predictions that were made for it."""
    x, y = (Shard(s.pilot.columns, s.pilot.weights, s.pilot.cluster_ids) for s in samples)
    y.columns = y.columns.copy()
    y.columns[OUTCOME] = outcome
    return replace(samples[0], pilot=x), sample_of(y, False, samples[1].counts)


def subgroups_of(fitted: Fitted, name: Hashable) -> dict[Any, Subgroup]:
    """By one of the model's columns, which tells the subgroups of the numerator's rows too."""
    schema, names = fitted.schema, list(fitted.schema.names or range(len(fitted.schema)))
    if name not in names:
        raise ValueError(
            f"by names {name!r}, but the model's columns are {names}. For any other subgroups, "
            "give each denominator row's label"
        )
    i = names.index(name)
    if len(values := np.unique(fitted.samples[1].pilot.columns[i])) > MOST_GROUPS:
        raise ValueError(
            f"column {name!r} has {len(values):,} groups; the limit is {MOST_GROUPS:,}"
        )
    [labels] = Schema(None, schema.kinds[i : i + 1], schema.levels[i : i + 1]).decode(values[None])
    if schema.kinds[i] == NUMBER and not np.nan_to_num(values % 1).any():
        labels = np.array([own if np.isnan(own) else int(own) for own in values], object)
    return {
        None if np.isnan(value) else RARE if label is None else label: Subgroup(i, value)
        for value, label in zip(values, labels.tolist(), strict=True)
    }


def _outcome_sums(shard: Shard, origin: float, group: Subgroup | None) -> np.ndarray:
    outcome, weights = shard.columns[OUTCOME], shard.row_weights
    weights = weights if group is None else weights * group.marks(shard)
    return np.array(
        [weights @ (outcome - origin), weights.sum(), (~np.isin(outcome, (0, 1))).sum()]
    )


def means_by_column(
    fitted: Fitted, samples: Samples, groups: dict[Any, Any], prepared: Sequence[Prepared]
) -> ByGroup:
    """One regression serves all the subgroups. The rows are as `for_mean` gives them."""
    y, robust = samples[1], RobustMean(samples, 1, prepared, fitted.options.workers)
    for label, group in groups.items():
        if (estimate := robust.within(group)) is None:
            continue
        total, weight, others = y.total(_outcome_sums, origin := y.pilot.columns[OUTCOME, 0], group)
        plain = origin + total / weight
        yield label, mean_from(estimate, plain, fitted.overlap.uncovered, not others)


def means_by_label(
    estimator: Estimator,
    values: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
    groups: tuple[np.ndarray, tuple],
) -> Iterator[tuple[Any, Linearised, float]]:
    """Each subgroup's label, estimate and unadjusted mean, where only the rows tell their groups.

    A subgroup's mean is a ratio of two means. Its error is that in the mean of its rows' gaps to
    it, with 0 at all other rows. `weights` are the row weights alone, and the final ones.
    """
    codes, labels = groups
    for code, label in enumerate(labels):
        marks = codes == code
        if (share := weights[1][marks].sum() / weights[1].sum()) > 0:
            own = values[marks]
            plain, centre = (own[0] + np.average(own - own[0], weights=w[marks]) for w in weights)
            found = estimator(marks * (values - centre), marks / share)
            yield label, found.scaled(1 / share, centre), plain


def is_share(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def means_of(fitted: Fitted, outcomes: list[Outcome], by: Any) -> Mean | Means:
    """In memory. `by` is None, the result of `subgroups_of`, or that of `read_groups`."""
    samples = samples_for_mean(fitted, outcomes[0].values)
    prepared, rows = prepared_columns(fitted.schema, fitted.samples), samples[1].pilot

    def estimator(values: np.ndarray, within: np.ndarray) -> Linearised:
        robust = RobustMean(_with_outcome(samples, values), 1, prepared, fitted.options.workers)
        return robust.overall(within)

    def each(values: np.ndarray) -> ByGroup:
        if not isinstance(by, tuple):
            groups = by or {None: None}
            return means_by_column(fitted, _with_outcome(samples, values), groups, prepared)
        weights = rows.row_weights, rows.row_weights * rows.columns[BALANCING]
        return (
            (label, mean_from(estimate, plain, fitted.overlap.uncovered, is_share(values)))
            for label, estimate, plain in means_by_label(estimator, values, weights, by)
        )

    return gathered(outcomes, each, by is not None)


def gathered(
    outcomes: list[Outcome], each: Callable[[np.ndarray], ByGroup], has_groups: bool
) -> Mean | Means:
    """`each` gives the means of one outcome, or of one category's marks."""
    found: dict[tuple, Mean] = {}
    for outcome in outcomes:
        own = {
            (outcome.name, category, group): mean
            for category, values in outcome.series()
            for group, mean in each(values)
        }
        found |= own if outcome.categories is None else _adding_up(own)
    if not found:
        raise ValueError("no subgroup of by is in both samples; it needs labels that recur")
    varies = len(outcomes) > 1, any(own.categories is not None for own in outcomes), has_groups
    if not any(varies):
        return next(iter(found.values()))

    def kept(parts: tuple) -> tuple:
        return tuple(part for part, is_kept in zip(parts, varies, strict=True) if is_kept)

    return Means(kept(("outcome", "category", "group")), {kept(k): m for k, m in found.items()})


def _adding_up(shares: dict[tuple, Mean]) -> dict[tuple, Mean]:
    """Each category has a regression of its own, so their shares in a subgroup miss 1 slightly."""
    totals: dict[Any, float] = {}
    for (*_, group), own in shares.items():
        totals[group] = totals.get(group, 0) + own.value
    return {key: replace(own, value=own.value / totals[key[-1]]) for key, own in shares.items()}
