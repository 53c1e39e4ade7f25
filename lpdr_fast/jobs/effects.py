"""The average effect of a treatment, from a table of the treated and one of controls."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.notices import unused_message, warn_of_columns
from ..data.outcomes import read_outcome
from ..data.reading import read_samples
from ..data.samples import Sample, Samples, Shard, sample_of
from ..data.schema import Schema
from ..data.tables import Table, check_order_of_rows, index_of, read_table
from ..data.weights import read_weights
from ..engine.options import Options, check_choice, is_auto, read_options
from ..inference.averages import Mean, mean_from
from ..inference.balance import Balance, balance_of
from ..inference.entries import entry_sums, marks_of, sample_sums
from ..inference.fitted import Fitted, fit_samples
from ..inference.linearised import Linearised, Uncertainty, influences, linearised
from ..inference.means import is_share, prepared_columns
from ..inference.overlap import OverlapWarning
from ..inference.robust_mean import RobustMean, log_ratios
from .contrasts import ESTIMANDS, GROUPS, Effect, MeanRatio

_ROLES = "numerator", "denominator"
_OWN_GROUP = {"att": 0, "atc": 1}  # the group that is the population, and so needs no adjusting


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
        values, with no gaps.
    estimand : {"att", "atc", "ate", "ato"}, default "att"
        Whom to average over: the treated; the controls; both groups together; or both under overlap
        weights, which favour the rows that could have been in either. For the last two, the groups
        are mixed as their rows are, or as their totals of row weight if both have row weights.
    **options
        As for `fit`. Each of `numerator_weights`, `denominator_weights`, `numerator_clusters` and
        `denominator_clusters` may be the name of a column, which is then not adjusted for.

    Returns
    -------
    Effect
        With `value`, `standard_error`, `confidence_interval()`, `sensitivity()`, both adjusted
        means and their `ratio`, the weights and their `balance`.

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
    tables, outcomes, given, options = _read(treated, controls, outcome, options)
    schema, samples, checked = _samples(tables, **options)
    groups = _Groups(schema, samples, checked, estimand)
    share = _treated_share(samples, given)
    weights, uncovered = groups.weights([schema.encode(table) for table in tables], share)
    own = [w if u is None else w[u != 0] for w, u in zip(weights, given, strict=True)]
    target: list[Any] = [share / samples[0].weight, (1 - share) / samples[1].weight]
    if estimand in _OWN_GROUP:
        target = [float(side == _OWN_GROUP[estimand]) for side in (0, 1)]
    elif estimand == "ato":  # (treated - chance)^2, which corrects for the chances being estimates
        target = [factor * chances**2 for factor, chances in zip(target, own, strict=True)]
    plain = [_plain_mean(samples, side, outcomes[side]) for side in (0, 1)]
    adjusted = [side for side in (0, 1) if side != _OWN_GROUP.get(estimand)]
    arms = [
        groups.mean(side, outcomes[side], own[side], target) if side in adjusted else plain[side]
        for side in (0, 1)
    ]
    are_shares = all(map(is_share, outcomes))
    first, second = (
        mean_from(arm, unadjusted.value, uncovered, are_shares)
        for arm, unadjusted in zip(arms, plain, strict=True)
    )
    spread = float(np.mean([arms[side].residual_spread for side in adjusted]))
    found = arms[0].minus(arms[1])._replace(residual_spread=spread).uncertainty(are_shares)
    final = [
        (both := w * s.pilot.row_weights) / both.sum() for w, s in zip(own, samples, strict=True)
    ]
    weights = [w / np.average(w, weights=u) for w, u in zip(weights, given, strict=True)]
    return Effect(
        first.value - second.value,
        *found[:2],
        first.unadjusted - second.unadjusted,
        uncovered,
        are_shares,
        found,
        estimand,
        first,
        second,
        _ratio(first, second, found),
        weights[0],
        weights[1],
        (_size(final[0], samples[0]), _size(final[1], samples[1])),
        _balance(schema, samples, final),
    )


def _ratio(first: Mean, second: Mean, difference: Uncertainty) -> MeanRatio:
    a, b, c = first.standard_error, second.standard_error, difference.error
    correlation = (a / b + b / a - (c / a) * (c / b)) / 2 if a and b else 0.0
    if not first.is_share:  # so that the ratio's interval holds 1 just when the effect's holds 0
        dof = difference.degrees_of_freedom
        first, second = (replace(own, degrees_of_freedom=dof) for own in (first, second))
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(np.divide(first.value, second.value))
    return MeanRatio(value, (first, second), float(np.clip(correlation, -1, 1)))


class _Groups:
    """Both groups' rows, and the ratios that weight them.

    The inverse of a small r is noisy, so weights for the treated come from a `reverse` fit.
    """

    def __init__(self, schema: Schema, samples: Samples, options: Options, estimand: str) -> None:
        self.samples, self.estimand, self.workers = samples, estimand, options.workers
        self.prepared = prepared_columns(schema, samples)
        self.fits: dict[int, Fitted] = {}  # by the group that each one weights
        if estimand != "atc":
            self.fits[1] = fit_samples(schema, samples, options)
        if estimand in ("atc", "ate"):
            x, y = (replace(s, is_numerator=not s.is_numerator) for s in samples)
            start = "auto" if callable(options.start) else options.start
            self.fits[0] = fit_samples(schema, (y, x), replace(options, start=start))
        self.log_ratios = [
            sum(
                (1 if side else -1) * log_ratios(fitted.ratio.predict(sample.pilot.columns))
                for side, fitted in self.fits.items()
            )
            / len(self.fits)
            for sample in samples
        ]

    def weights(self, columns: list[np.ndarray], share: float) -> tuple[list[np.ndarray], float]:
        """For each group's rows; and the share of the population that has no counterpart."""
        ratios = {i: np.nan_to_num(own.ratio.predict(columns[i])) for i, own in self.fits.items()}
        if self.estimand == "ato":  # each row's chance of being in the other group
            odds, own = share / (1 - share), self.fits[1].ratio.predict(columns[0])
            treated = 1 / (1 + odds * np.nan_to_num(own, nan=1e300))
            return [treated, odds * ratios[1] / (1 + odds * ratios[1])], 0.0
        # The population is a mixture of the groups, and each is weighted to stand in for the other.
        share = {"att": 1.0, "atc": 0.0}.get(self.estimand, share)
        weights, uncovered = [np.ones(own.shape[1]) for own in columns], 0.0
        for side, fitted in self.fits.items():
            other = share if side else 1 - share
            _warn_of(fitted, GROUPS[1 - side], GROUPS[side])
            weights[side] = other * ratios[side] + (1 - other)
            uncovered += other * fitted.overlap.uncovered
        return weights, uncovered

    def mean(
        self, side: int, outcome: np.ndarray, weights: np.ndarray, target: list[Any]
    ) -> Linearised:
        """Of one group's outcome, among both groups as `target` weights them."""
        samples = []
        for i, sample in enumerate(self.samples):
            seen, rows = (outcome, weights) if i == side else (0.0, 0.0), sample.pilot
            last = np.broadcast_arrays(self.log_ratios[i], *seen, target[i])
            rows = Shard(np.vstack([rows.columns, *last]), rows.weights, rows.cluster_ids)
            samples.append(sample_of(rows, sample.is_numerator, sample.counts))
        return RobustMean((samples[0], samples[1]), side, self.prepared, self.workers).overall()


def _plain_mean(samples: Samples, side: int, outcome: np.ndarray) -> Linearised:
    shards, counts = [sample.pilot for sample in samples], samples[side].counts
    shares = shards[side].row_weights / samples[side].weight
    value = float(outcome[0] + shares @ (outcome - outcome[0]))
    gaps, both = ([np.zeros((2, len(shard))) for shard in shards] for _ in range(2))
    gaps[side][0], both[side][0] = outcome - value, shares
    parts = [influences(*own, counts) for own in zip(gaps, both, shards, strict=True)]
    return linearised(value, parts, shards, counts)


def _read(
    treated: Any, controls: Any, outcome: Hashable, options: dict[str, Any]
) -> tuple[list[Table], list[np.ndarray], list[np.ndarray | None], dict[str, Any]]:
    """Each group's covariates, outcomes and row weights; and the options, with values for names."""
    if not isinstance(outcome, Hashable):
        raise TypeError(f"outcome must name a column of both tables, got {type(outcome).__name__}")
    keys = [f"{role}_{what}" for role in _ROLES for what in ("weights", "clusters")]
    named = {key: options[key] for key in keys if isinstance(options.get(key), str)}
    options, tables, outcomes, given = dict(options), [], [], []
    for data, group, role in zip((treated, controls), GROUPS, _ROLES, strict=True):
        if hasattr(data, "dask"):
            raise TypeError(f"effect needs tables that are in memory; compute the {group} first")
        table = read_table(data, f"the table of {group}")
        names = list(table.names or range(len(table.columns)))
        for key in (key for key in keys if role in key):
            check_order_of_rows(options.get(key), index_of(data), key, table.label)
        options |= {key: _column(table, name) for key, name in named.items() if role in key}
        given.append(read_weights(options.get(f"{role}_weights"), table.rows, role))
        label = f"outcome {outcome!r} of the {group}"
        outcomes.append(read_outcome(_column(table, outcome), label, table.rows, given[-1]))
        kept = [i for i, name in enumerate(names) if name not in (outcome, *named.values())]
        if not kept:
            raise ValueError(f"{table.label} has no column to adjust for, beside the outcome")
        covariates = table.names and tuple(names[i] for i in kept)
        tables.append(Table(role, covariates, [table.columns[i] for i in kept]))
    return tables, outcomes, given, options


def _column(table: Table, name: Hashable) -> Table:
    names = list(table.names or range(len(table.columns)))
    if name not in names:
        raise ValueError(f"{table.label} has no column {name!r}; it has {names}")
    return Table(table.label, None, [table.columns[names.index(name)]])


def _samples(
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
    """As `fit` reads them, with the checked options."""
    is_automatic = is_auto(options.get("bandwidth", "auto"))
    schema, samples, _ = read_samples(
        tables[0],
        tables[1],
        (numerator_weights, denominator_weights),
        (numerator_clusters, denominator_clusters),
        counts,
        pools_levels=is_automatic and not callable(options.get("start")),
        allows_gaps=is_automatic,
        periodic=periodic,
    )
    # Words that are rare beside common ones are real categories, and pooling is all they allow.
    if lost := [i for i, form in schema.unused.items() if "9" in form or not schema.levels[i]]:
        consequence = "the effect cannot be adjusted for it"
        raise ValueError(unused_message(schema, min(lost), consequence))
    warn_of_columns([schema])
    return schema, samples, read_options(schema, **options)


def _treated_share(samples: Samples, given: list[np.ndarray | None]) -> float:
    """Row weights in one group alone have no scale to compare with the other's rows."""
    totals = [float(sample.weight if sample.counts else sample.rows) for sample in samples]
    if given[0] is not None and given[1] is not None:
        totals = [given[0].sum(), given[1].sum()]
    return totals[0] / sum(totals)


def _warn_of(fitted: Fitted, above: str, below: str) -> None:
    if message := fitted.overlap.message:
        message = message.replace("numerator is", f"{above} are", 1)
        message = message.replace("the denominator", f"the group of {below}", 1)
        advice = '; estimand="ato" keeps to where the groups overlap'
        warnings.warn(message + advice, OverlapWarning, stacklevel=4)


def _size(shares: np.ndarray, sample: Sample) -> float:
    frequencies = np.abs(sample.pilot.row_weights) if sample.counts else 1
    return float(1 / np.sum(shares**2 / frequencies))


def _balance(schema: Schema, samples: Samples, final: list[np.ndarray]) -> Balance:
    marks = marks_of(samples)
    after = [
        entry_sums(sample.pilot.columns, shares, schema, marks)
        for sample, shares in zip(samples, final, strict=True)
    ]
    return balance_of(schema, marks, sample_sums(samples, schema, marks), after)
