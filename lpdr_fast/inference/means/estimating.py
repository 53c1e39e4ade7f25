"""`DensityRatio.mean`: means in the numerator's population, of outcomes in the denominator.

This module loops over outcomes, categories and subgroups. `robust_mean` makes each estimate.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ...data.kinds import NUMBER
from ...data.outcomes import MOST_GROUPS, Outcome
from ...data.prepare import Prepared, prepared_columns
from ...data.samples import Samples, Shard, sample_of
from ...data.schema import Schema
from ...engine.fitting.ratio import Ratio
from ..fitted import Fitted
from .averages import Mean, Means, mean_from
from .linearised import Linearised
from .robust_mean import BALANCING, OUTCOME, RobustMean, Subgroup, log_ratios

RARE = "(rare levels)"

# These are the subgroups' labels and means. With no subgroups, the one label is None.
ByGroup = Iterable[tuple[Any, Mean]]
# An estimator takes the rows' values and the `within` of `influences`, and returns their mean.
Estimator = Callable[[np.ndarray, Any], Linearised]


def with_mean_columns(shard: Shard, outcome: np.ndarray | None, ratio: Ratio) -> Shard:
    """Appends the four columns that `RobustMean` needs. `outcome` is None for the numerator."""
    ratios, zeros = ratio.predict(shard.columns), np.zeros(len(shard))
    if outcome is None:
        outcome, balancing, target = zeros, zeros, np.ones(len(shard))
    else:
        balancing, target = np.nan_to_num(ratios), zeros
    columns = np.vstack([shard.columns, log_ratios(ratios), outcome, balancing, target])
    return Shard(columns, shard.weights, shard.cluster_ids)


def samples_for_mean(fitted: Fitted, outcome: np.ndarray) -> Samples:
    """Returns copies of both samples in memory, with the columns that `RobustMean` needs.

    `outcome` is given at the denominator's rows whose weight is not zero.
    """
    x, y = (
        sample_of(
            with_mean_columns(sample.pilot, values, fitted.ratio),
            sample.is_numerator,
            sample.counts,
        )
        for sample, values in zip(fitted.samples, (None, outcome), strict=True)
    )
    return x, y


def _overwrite_outcome(samples: Samples, outcome: np.ndarray) -> Samples:
    """Writes another outcome into the result of `samples_for_mean`, without copying its rows.

    The samples that are returned have new shards, since a shard caches its predictions.
    """
    x, y = (Shard(s.pilot.columns, s.pilot.weights, s.pilot.cluster_ids) for s in samples)
    y.columns[OUTCOME] = outcome
    return replace(samples[0], pilot=x), sample_of(y, False, samples[1].counts)


def subgroups_of(fitted: Fitted, name: Hashable) -> dict[Any, Subgroup]:
    """Returns a subgroup for each value that the model's column `name` has in the denominator."""
    schema = fitted.schema
    names = list(schema.names or range(len(schema)))
    if name not in names:
        raise ValueError(
            f"by names {name!r}, but the model's columns are {names}. For any other subgroups, "
            "give each denominator row's label"
        )
    i = names.index(name)
    values = np.unique(fitted.samples[1].pilot.columns[i])
    if len(values) > MOST_GROUPS:
        raise ValueError(
            f"column {name!r} has {len(values):,} groups; the limit is {MOST_GROUPS:,}"
        )
    [labels] = Schema(None, schema.kinds[i : i + 1], schema.levels[i : i + 1]).decode(values[None])
    if schema.kinds[i] == NUMBER and not np.nan_to_num(values % 1).any():
        labels = np.array([value if np.isnan(value) else int(value) for value in values], object)
    groups: dict[Any, Subgroup] = {}
    for value, label in zip(values, labels.tolist(), strict=True):
        if np.isnan(value):
            label = None
        elif label is None:
            label = RARE
        groups[label] = Subgroup(i, value)
    return groups


def _outcome_sums(shard: Shard, origin: float, group: Subgroup | None) -> np.ndarray:
    """Sums the outcome less `origin` and the weights, and counts outcomes other than 0 and 1."""
    outcome, weights = shard.columns[OUTCOME], shard.row_weights
    weights = weights if group is None else weights * group.contains(shard)
    return np.array(
        [weights @ (outcome - origin), weights.sum(), (~np.isin(outcome, (0, 1))).sum()]
    )


def means_by_column(
    fitted: Fitted, samples: Samples, groups: dict[Any, Any], prepared: Sequence[Prepared]
) -> ByGroup:
    """Yields the mean in each of the `groups` that both samples have, all from one regression.

    The samples' shards must come from `with_mean_columns`.
    """
    y = samples[1]
    robust = RobustMean(samples, 1, prepared, fitted.overlap.uncovered, fitted.options.workers)
    origin = y.pilot.columns[OUTCOME, 0]
    for label, group in groups.items():
        estimate = robust.within(group)
        if estimate is None:
            continue
        total, weight, not_binary = y.total(_outcome_sums, origin, group)
        unadjusted = origin + total / weight
        yield label, mean_from(estimate, unadjusted, fitted.overlap.uncovered, not not_binary)


def means_by_label(
    estimator: Estimator,
    values: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
    groups: tuple[np.ndarray, tuple],
) -> Iterator[tuple[Any, Linearised, float]]:
    """Yields each subgroup's label, estimate and unadjusted mean, from the denominator's labels.

    A subgroup's mean is a ratio of two means. Its error is that of the mean, over all rows, of the
    deviations from it inside the subgroup and 0 outside. `weights` holds the row weights and the
    final weights. `groups` holds each row's code, and the codes' labels.
    """
    codes, labels = groups
    final = weights[1]
    for code, label in enumerate(labels):
        is_member = codes == code
        share = final[is_member].sum() / final.sum()
        if share > 0:
            members = values[is_member]
            unadjusted, centre = (
                members[0] + np.average(members - members[0], weights=w[is_member]) for w in weights
            )
            estimate = estimator(is_member * (values - centre), is_member / share)
            yield label, estimate.scaled(1 / share, centre), unadjusted


def is_share(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def means_of(fitted: Fitted, outcomes: list[Outcome], by: Any) -> Mean | Means:
    """Returns the outcomes' means, for samples in memory.

    `by` is None, the result of `subgroups_of`, or that of `read_groups`.
    """
    samples = samples_for_mean(fitted, outcomes[0].values)
    prepared, rows = prepared_columns(fitted.schema, fitted.samples), samples[1].pilot

    def estimator(values: np.ndarray, within: np.ndarray) -> Linearised:
        robust = RobustMean(
            _overwrite_outcome(samples, values),
            1,
            prepared,
            fitted.overlap.uncovered,
            fitted.options.workers,
        )
        return robust.overall(within)

    def group_means(values: np.ndarray) -> ByGroup:
        if not isinstance(by, tuple):
            groups = by or {None: None}
            return means_by_column(fitted, _overwrite_outcome(samples, values), groups, prepared)
        weights = rows.row_weights, rows.row_weights * rows.columns[BALANCING]
        return (
            (label, mean_from(estimate, plain, fitted.overlap.uncovered, is_share(values)))
            for label, estimate, plain in means_by_label(estimator, values, weights, by)
        )

    return gather_means(outcomes, group_means, by is not None)


def gather_means(
    outcomes: list[Outcome], group_means: Callable[[np.ndarray], ByGroup], has_groups: bool
) -> Mean | Means:
    """Collects the means of every outcome, category and subgroup, labelled by whichever vary.

    `group_means` gives the subgroups' means of one outcome, or of one category's indicator.
    """
    means: dict[tuple, Mean] = {}
    for outcome in outcomes:
        of_outcome = {
            (outcome.name, category, group): mean
            for category, values in outcome.series()
            for group, mean in group_means(values)
        }
        means |= of_outcome if outcome.categories is None else _rescaled_to_one(of_outcome)
    if not means:
        raise ValueError("no subgroup of by is in both samples; it needs labels that recur")
    has_categories = any(outcome.categories is not None for outcome in outcomes)
    varies = len(outcomes) > 1, has_categories, has_groups
    if not any(varies):
        return next(iter(means.values()))
    names = tuple(compress(("outcome", "category", "group"), varies))
    return Means(names, {tuple(compress(key, varies)): mean for key, mean in means.items()})


def _rescaled_to_one(shares: dict[tuple, Mean]) -> dict[tuple, Mean]:
    """Makes each subgroup's shares add up to 1, which their separate regressions slightly miss."""
    totals: dict[Any, float] = {}
    for (*_, group), share in shares.items():
        totals[group] = totals.get(group, 0) + share.value
    return {
        key: replace(share, value=share.value / totals[key[-1]]) for key, share in shares.items()
    }
