"""`effect`: the average effect of a treatment, from a table of the treated and one of controls.

An effect is the difference of two doubly robust means over one population. Throughout, side 0 is
the treated, who are the numerator, and side 1 is the controls.
"""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.notices import unused_message, warn_of_columns
from ..data.outcomes import read_outcome
from ..data.prepare import prepared_columns
from ..data.reading import read_samples
from ..data.samples import Samples, Shard, sample_of
from ..data.schema import Schema
from ..data.tables import Table, check_order_of_rows, index_of, read_table
from ..data.weights import read_weights
from ..engine.options import Options, check_choice, is_auto, pools_levels, read_options
from ..inference.fitted import Fitted, fit_samples
from ..inference.means.averages import Mean, mean_from
from ..inference.means.estimating import is_share
from ..inference.means.linearised import Linearised, Uncertainty, influences, linearised
from ..inference.means.robust_mean import RobustMean, log_ratios
from ..inference.overlap import OverlapWarning
from ..inference.weights.balance import Balance, balance_of
from ..inference.weights.caps import effective_size
from ..inference.weights.entries import cut_points_of, entry_sums, sample_sums
from .contrasts import ESTIMANDS, GROUPS, Effect, MeanRatio

_ROLES = "numerator", "denominator"
# For these estimands, one side is itself the population, so its mean needs no adjusting.
_POPULATION_SIDE = {"att": 0, "atc": 1}


def effect(
    treated: Any, controls: Any, *, outcome: Hashable, estimand: str = "att", **options: Any
) -> Effect:
    """Estimate a treatment's average effect, adjusting for every other column.

    The estimate is doubly robust: it joins the weights of a density ratio to a regression of the
    outcome in each group. It is causal only if the columns hold all that drives both the treatment
    and the outcome, and nothing that the treatment changed.

    Parameters
    ----------
    treated, controls
        Tables with the same columns, as `fit` takes them. The treated are the numerator.
    outcome : str
        The name of a column of both tables; for arrays, its position. It holds numbers or truth
        values, and none may be missing.
    estimand : {"att", "atc", "ate", "ato"}, default "att"
        The population to average over: the treated, the controls, both groups together, or both
        under overlap weights, which favour the rows that could have been in either group. The last
        two mix the groups in proportion to their rows, or to their totals of row weight if both
        have row weights.
    **options
        As for `fit`. Each of `numerator_weights`, `denominator_weights`, `numerator_clusters` and
        `denominator_clusters` may be the name of a column, which is then not adjusted for.

    Returns
    -------
    Effect
        The estimate, with `value`, `standard_error`, `confidence_interval()`, `sensitivity()`, both
        adjusted means and their `ratio`, the weights and their `balance`.

    Raises
    ------
    ValueError
        If a column cannot be adjusted for, because its labels are mostly too rare. Identifiers are
        such labels, and so are numbers or dates in a spelling that is not known. Rare words beside
        common ones give only a `ColumnWarning`.

    Warns
    -----
    OverlapWarning
        If part of the estimand's population has no counterpart in the other group.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> def group(mean_age, gain):
    ...     age = rng.normal(mean_age, 10, 2000)
    ...     return {"age": age, "pay": age + gain + rng.normal(0, 3, 2000)}
    >>> found = lp.effect(group(45, 2), group(40, 0), outcome="pay")
    >>> round(found.unadjusted), round(found.value)
    (6, 2)
    """
    check_choice("estimand", estimand, tuple(ESTIMANDS))
    tables, outcomes, row_weights, options = _read_tables(treated, controls, outcome, options)
    schema, samples, checked = _read_samples(tables, **options)
    adjuster = _Adjuster(schema, samples, checked, estimand, _treated_share(samples, row_weights))
    weights = adjuster.weights([schema.encode(table) for table in tables])
    uncovered = adjuster.uncovered(0) + adjuster.uncovered(1)
    # The samples lack the rows whose row weight is zero.
    used = [w if u is None else w[u != 0] for w, u in zip(weights, row_weights, strict=True)]

    unadjusted = [_unadjusted_mean(samples, side, outcomes[side]) for side in (0, 1)]
    adjusted_sides = [side for side in (0, 1) if side != _POPULATION_SIDE.get(estimand)]
    arms = list(unadjusted)
    for side in adjusted_sides:
        arms[side] = adjuster.mean(side, outcomes[side], used)
    are_shares = all(map(is_share, outcomes))
    treated_mean = mean_from(arms[0], unadjusted[0].value, uncovered, are_shares)
    control_mean = mean_from(arms[1], unadjusted[1].value, uncovered, are_shares)
    spread = float(np.mean([arms[side].residual_spread for side in adjusted_sides]))
    uncertainty = arms[0].minus(arms[1])._replace(residual_spread=spread).uncertainty(are_shares)
    return Effect(
        value=treated_mean.value - control_mean.value,
        standard_error=uncertainty.error,
        degrees_of_freedom=uncertainty.degrees_of_freedom,
        unadjusted=treated_mean.unadjusted - control_mean.unadjusted,
        uncovered_share=uncovered,
        is_share=are_shares,
        _uncertainty=uncertainty,
        estimand=estimand,
        treated_mean=treated_mean,
        control_mean=control_mean,
        ratio=_ratio(treated_mean, control_mean, uncertainty),
        treated_weights=weights[0] / np.average(weights[0], weights=row_weights[0]),
        control_weights=weights[1] / np.average(weights[1], weights=row_weights[1]),
        effective_sample_sizes=(
            effective_size(used[0], samples[0].pilot, samples[0].counts),
            effective_size(used[1], samples[1].pilot, samples[1].counts),
        ),
        balance=_balance(schema, samples, used),
    )


def _ratio(first: Mean, second: Mean, difference: Uncertainty) -> MeanRatio:
    """Returns the ratio of two means, whose correlation follows from their difference's error."""
    a, b, c = first.standard_error, second.standard_error, difference.error
    # This solves c^2 = a^2 + b^2 - 2 correlation a b, in a form that cannot overflow.
    correlation = (a / b + b / a - (c / a) * (c / b)) / 2 if a and b else 0.0
    if not first.is_share:
        # With the same dof, the ratio's interval holds 1 exactly when the effect's holds 0.
        dof = difference.degrees_of_freedom
        first, second = (replace(mean, degrees_of_freedom=dof) for mean in (first, second))
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(np.divide(first.value, second.value))
    return MeanRatio(value, (first, second), float(np.clip(correlation, -1, 1)))


class _Adjuster:
    """Fits the ratios that an estimand needs, and gives each group's weights and adjusted mean.

    The inverse of a small r is noisy, so weights for the treated come from a second fit, in which
    they are the denominator.
    """

    def __init__(
        self,
        schema: Schema,
        samples: Samples,
        options: Options,
        estimand: str,
        treated_share: float,
    ) -> None:
        self.samples, self.estimand, self.workers = samples, estimand, options.workers
        # This is the treated's share of the population, before any overlap weights.
        self.treated_share = {"att": 1.0, "atc": 0.0}.get(estimand, treated_share)
        self.prepared = prepared_columns(schema, samples)
        self.fits: dict[int, Fitted] = {}  # The key is the side that the fit weights.
        if estimand != "atc":
            self.fits[1] = fit_samples(schema, samples, options)
        if estimand in ("atc", "ate"):
            x, y = (replace(s, is_numerator=not s.is_numerator) for s in samples)
            start = "auto" if callable(options.start) else options.start
            self.fits[0] = fit_samples(schema, (y, x), replace(options, start=start))
        self.log_ratios = [self._log_ratio(sample.pilot.columns) for sample in samples]

    def _log_ratio(self, columns: np.ndarray) -> np.ndarray:
        """Returns the log ratio of the treated to the controls, averaged over the fits."""
        logs = [
            (1 if side else -1) * log_ratios(fitted.ratio.predict(columns))
            for side, fitted in self.fits.items()
        ]
        return np.mean(logs, axis=0)

    def weights(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """Returns the weights at each group's `columns`."""
        share = self.treated_share
        ratios = {
            side: np.nan_to_num(fitted.ratio.predict(columns[side]))
            for side, fitted in self.fits.items()
        }
        if self.estimand == "ato":  # A row's weight is its chance of being in the other group.
            odds = share / (1 - share)
            at_treated = np.nan_to_num(self.fits[1].ratio.predict(columns[0]), nan=1e300)
            return [1 / (1 + odds * at_treated), odds * ratios[1] / (1 + odds * ratios[1])]
        # The population is a mixture. A group stands for its own part as it is, and for the other
        # group's part through the ratio.
        weights = [np.ones(group.shape[1]) for group in columns]
        for side, fitted in self.fits.items():
            other_share = share if side else 1 - share
            _warn_of_overlap(fitted, GROUPS[1 - side], GROUPS[side])
            weights[side] = other_share * ratios[side] + (1 - other_share)
        return weights

    def uncovered(self, side: int) -> float:
        """Returns the share of the population that has no counterpart in one side's group."""
        if self.estimand == "ato" or side not in self.fits:
            return 0.0
        other_share = self.treated_share if side else 1 - self.treated_share
        return other_share * self.fits[side].overlap.uncovered

    def mean(self, side: int, outcome: np.ndarray, weights: list[np.ndarray]) -> Linearised:
        """Returns the population's mean of one side's outcome, given both sides' `weights`."""
        samples = []
        for i, sample in enumerate(self.samples):
            shard = sample.pilot
            outcome_and_weights = (outcome, weights[i]) if i == side else (0.0, 0.0)
            target = self._target(i, weights[i])
            appended = np.broadcast_arrays(self.log_ratios[i], *outcome_and_weights, target)
            shard = Shard(np.vstack([shard.columns, *appended]), shard.weights, shard.cluster_ids)
            samples.append(sample_of(shard, sample.is_numerator, sample.counts))
        both, uncovered = (samples[0], samples[1]), self.uncovered(side)
        return RobustMean(both, side, self.prepared, uncovered, self.workers).overall()

    def _target(self, side: int, weights: np.ndarray) -> np.ndarray | float:
        """Returns the weights that one side's rows have in the population."""
        if self.estimand in _POPULATION_SIDE:
            return float(side == _POPULATION_SIDE[self.estimand])
        share = 1 - self.treated_share if side else self.treated_share
        factor = share / self.samples[side].weight
        # For a propensity e, (treated - e)^2 has the mean e (1 - e), and corrects for errors in e.
        return factor * weights**2 if self.estimand == "ato" else factor


def _unadjusted_mean(samples: Samples, side: int, outcome: np.ndarray) -> Linearised:
    """Returns one side's mean under its row weights. The other side's rows have no influence."""
    shards, counts = [sample.pilot for sample in samples], samples[side].counts
    row_shares = shards[side].row_weights / samples[side].weight
    value = float(outcome[0] + row_shares @ (outcome - outcome[0]))
    parts = []
    for i, shard in enumerate(shards):
        deviations, shares = np.zeros((2, 2, len(shard)))
        if i == side:
            deviations[0], shares[0] = outcome - value, row_shares
        parts.append(influences(deviations, shares, shard, counts))
    return linearised(value, parts, shards, counts)


def _read_tables(
    treated: Any, controls: Any, outcome: Hashable, options: dict[str, Any]
) -> tuple[list[Table], list[np.ndarray], list[np.ndarray | None], dict[str, Any]]:
    """Returns each group's covariates, outcomes and row weights, and the options.

    An option that named a column holds that column's values in the result.
    """
    if not isinstance(outcome, Hashable):
        raise TypeError(f"outcome must name a column of both tables, got {type(outcome).__name__}")
    keys = [f"{role}_{what}" for role in _ROLES for what in ("weights", "clusters")]
    named = {key: options[key] for key in keys if isinstance(options.get(key), str)}
    options = dict(options)
    tables, outcomes, row_weights = [], [], []
    for data, group, role in zip((treated, controls), GROUPS, _ROLES, strict=True):
        if hasattr(data, "dask"):
            raise TypeError(f"effect needs tables that are in memory; compute the {group} first")
        table = read_table(data, f"the table of {group}")
        names = list(table.names or range(len(table.columns)))
        for key in f"{role}_weights", f"{role}_clusters":
            check_order_of_rows(options.get(key), index_of(data), key, table.label)
            if key in named:
                options[key] = _column(table, named[key])
        row_weights.append(read_weights(options.get(f"{role}_weights"), table.rows, role))
        label = f"outcome {outcome!r} of the {group}"
        outcomes.append(read_outcome(_column(table, outcome), label, table.rows, row_weights[-1]))
        kept = [i for i, name in enumerate(names) if name not in (outcome, *named.values())]
        if not kept:
            raise ValueError(f"{table.label} has no column to adjust for, beside the outcome")
        covariates = table.names and tuple(names[i] for i in kept)
        tables.append(Table(role, covariates, [table.columns[i] for i in kept]))
    return tables, outcomes, row_weights, options


def _column(table: Table, name: Hashable) -> Table:
    names = list(table.names or range(len(table.columns)))
    if name not in names:
        raise ValueError(f"{table.label} has no column {name!r}; it has {names}")
    return Table(table.label, None, [table.columns[names.index(name)]])


def _read_samples(
    tables: list[Table],
    *,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: Any = "auto",
    periodic: Any = None,
    **options: Any,
) -> tuple[Schema, Samples, Options]:
    """Reads the samples and checks the options as `fit` does, but refuses a column that is lost."""
    bandwidth = options.get("bandwidth", "auto")
    schema, samples, _ = read_samples(
        tables[0],
        tables[1],
        (numerator_weights, denominator_weights),
        (numerator_clusters, denominator_clusters),
        counts,
        pools_levels=pools_levels(bandwidth, options.get("start")),
        allows_gaps=is_auto(bandwidth),
        periodic=periodic,
    )
    # Rare words beside common ones are real categories, which can only be pooled. But a column is
    # lost if its labels hold digits (a 9 in their form), or if no level is left.
    if lost := [i for i, form in schema.unused.items() if "9" in form or not schema.levels[i]]:
        consequence = "the effect cannot be adjusted for it"
        raise ValueError(unused_message(schema, min(lost), consequence))
    warn_of_columns([schema])
    return schema, samples, read_options(schema, **options)


def _treated_share(samples: Samples, row_weights: list[np.ndarray | None]) -> float:
    """Returns the treated's share of both groups together.

    Row weights count only if both groups have them, since one group's have no scale to compare with
    the other's rows.
    """
    totals = [float(sample.weight if sample.counts else sample.rows) for sample in samples]
    if row_weights[0] is not None and row_weights[1] is not None:
        totals = [row_weights[0].sum(), row_weights[1].sum()]
    return totals[0] / sum(totals)


def _warn_of_overlap(fitted: Fitted, numerator: str, denominator: str) -> None:
    """Gives any warning about overlap, with the groups' names in place of the samples'."""
    if message := fitted.overlap.message:
        message = message.replace("numerator is", f"{numerator} are", 1)
        message = message.replace("the denominator", f"the group of {denominator}", 1)
        advice = '; estimand="ato" keeps to where the groups overlap'
        warnings.warn(message + advice, OverlapWarning, stacklevel=4)


def _balance(schema: Schema, samples: Samples, weights: list[np.ndarray]) -> Balance:
    cut_points = cut_points_of(samples)
    after = []
    for sample, balancing in zip(samples, weights, strict=True):
        final = balancing * sample.pilot.row_weights
        after.append(entry_sums(sample.pilot.columns, final / final.sum(), schema, cut_points))
    return balance_of(schema, cut_points, sample_sums(samples, schema, cut_points), after)
