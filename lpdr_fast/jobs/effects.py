"""The average effect of a treatment, from a table of the treated and one of controls."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.notices import unused_message, warn_of_columns
from ..data.reading import read_samples
from ..data.samples import Sample, Samples, Shard, sample_of
from ..data.tables import Table, check_order_of_rows, index_of, read_table
from ..data.weights import read_weights
from ..engine.options import check_choice, is_auto, read_options
from ..inference.balance import Balance, balance_of
from ..inference.entries import entry_sums, marks_of, sample_sums
from ..inference.fitted import Fitted, fit_samples
from ..inference.means import Average, prepared_columns, read_outcome
from ..inference.overlap import OverlapWarning
from ..inference.robust_mean import Linearised, log_ratios, robust_mean

ESTIMANDS = {
    "att": "effect on the treated",
    "ate": "effect on everyone",
    "ato": "effect where the groups overlap",
}
_ROLES = "numerator", "denominator"
_GROUPS = "treated", "controls"


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Average):
    """An average effect: the outcome with treatment, less the outcome without it.

    Attributes
    ----------
    value : float
        In the outcome's unit.
    standard_error : float
        Of `value`. It allows for estimated weights, design weights and clusters.
    degrees_of_freedom : float
        Of the standard error.
    unadjusted : float
        The difference in the groups' means, under their row weights alone.
    uncovered_share : float
        Of the estimand's population, with no counterpart in the other group. There `value` is an
        extrapolation, whose error the interval does not hold. It is 0 for "ato".
    estimand : str
        "att", "ate" or "ato".
    treated_weights, control_weights : ndarray of shape (rows,)
        Make each group resemble the estimand's population, when multiplied by any row weights.
        Each has a mean of one.
    effective_sample_sizes : tuple of float
        Of the treated and of the controls, under their final weights.
    balance : Balance
        Of the treated against the controls, before and after those weights.
    """

    estimand: str
    treated_weights: np.ndarray
    control_weights: np.ndarray
    effective_sample_sizes: tuple[float, float]
    balance: Balance

    def _facts(self) -> dict[str, str]:
        rows = len(self.treated_weights), len(self.control_weights)
        return self._figures(f"{ESTIMANDS[self.estimand]} ({self.estimand.upper()})") | {
            group: f"{count:,} rows, worth {size:,.0f} when weighted"
            for group, count, size in zip(_GROUPS, rows, self.effective_sample_sizes, strict=True)
        }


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
    estimand : {"att", "ate", "ato"}, default "att"
        Whom to average over: the treated; both groups together; or both under overlap weights,
        which favour the rows that could have been in either. For the last two, the groups are
        mixed as their rows are, or as their totals of row weight if both have row weights.
    **options
        As for `fit`. Each of `numerator_weights`, `denominator_weights`, `numerator_clusters` and
        `denominator_clusters` may be the name of a column, which is then not adjusted for.

    Returns
    -------
    Effect
        With `value`, `standard_error`, `confidence_interval()`, the weights and their `balance`.

    Raises
    ------
    ValueError
        If a column cannot be adjusted for, because its labels are mostly too rare. Identifiers are
        such labels, and so are numbers or dates in a spelling that is not known.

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
    fitted = _fit(tables, **options)
    reverse = _reversed(fitted) if estimand == "ate" else None
    samples, columns = fitted.samples, [fitted.schema.encode(table) for table in tables]
    share = _treated_share(samples, given)
    weights, uncovered = _weights(fitted, reverse, columns, estimand, share)
    own = [w if u is None else w[u != 0] for w, u in zip(weights, given, strict=True)]
    target: list[Any] = [share / samples[0].weight, (1 - share) / samples[1].weight]
    if estimand == "att":
        target = [1.0, 0.0]
    elif estimand == "ato":  # (treated - chance)^2, which corrects for the chances being estimates
        target = [factor * chances**2 for factor, chances in zip(target, own, strict=True)]
    groups, plain = _Groups(fitted, reverse), [_plain_mean(samples, s, outcomes[s]) for s in (0, 1)]
    first = plain[0] if estimand == "att" else groups.mean(0, outcomes[0], own[0], target)
    estimate = first.minus(groups.mean(1, outcomes[1], own[1], target))
    final = [
        (both := w * s.pilot.row_weights) / both.sum() for w, s in zip(own, samples, strict=True)
    ]
    weights = [w / np.average(w, weights=u) for w, u in zip(weights, given, strict=True)]
    return Effect(
        estimate.value,
        *estimate.uncertainty(samples),
        plain[0].value - plain[1].value,
        uncovered,
        estimand,
        weights[0],
        weights[1],
        (_size(final[0], samples[0]), _size(final[1], samples[1])),
        _balance(fitted, final),
    )


class _Groups:
    """Both groups' rows. With a `reverse` fit of 1 / r, their roles are the same."""

    def __init__(self, fitted: Fitted, reverse: Fitted | None) -> None:
        self.fitted, self.prepared, self.log_ratios = fitted, prepared_columns(fitted), []
        for sample in fitted.samples:
            own = log_ratios(fitted.ratio.predict(sample.pilot.columns))
            if reverse is not None:
                own = (own - log_ratios(reverse.ratio.predict(sample.pilot.columns))) / 2
            self.log_ratios.append(own)

    def mean(
        self, side: int, outcome: np.ndarray, weights: np.ndarray, target: list[Any]
    ) -> Linearised:
        """Of one group's outcome, among both groups as `target` weights them."""
        samples = []
        for i, sample in enumerate(self.fitted.samples):
            seen, rows = (outcome, weights) if i == side else (0.0, 0.0), sample.pilot
            last = np.broadcast_arrays(self.log_ratios[i], *seen, target[i])
            rows = Shard(np.vstack([rows.columns, *last]), rows.weights, rows.units)
            samples.append(sample_of(rows, sample.is_numerator, sample.counts))
        return robust_mean(
            (samples[0], samples[1]), side, self.prepared, self.fitted.options.workers
        )


def _plain_mean(samples: Samples, side: int, outcome: np.ndarray) -> Linearised:
    shares = samples[side].pilot.row_weights / samples[side].weight
    value = float(outcome[0] + shares @ (outcome - outcome[0]))
    errors = [np.zeros(len(sample.pilot)) for sample in samples]
    errors[side] = shares * (outcome - value)
    return Linearised(value, errors)


def _read(
    treated: Any, controls: Any, outcome: Hashable, options: dict[str, Any]
) -> tuple[list[Table], list[np.ndarray], list[np.ndarray | None], dict[str, Any]]:
    """Each group's covariates, outcomes and row weights; and the options, with values for names."""
    if not isinstance(outcome, Hashable):
        raise TypeError(f"outcome must name a column of both tables, got {type(outcome).__name__}")
    keys = [f"{role}_{what}" for role in _ROLES for what in ("weights", "clusters")]
    named = {key: options[key] for key in keys if isinstance(options.get(key), str)}
    options, tables, outcomes, given = dict(options), [], [], []
    for data, group, role in zip((treated, controls), _GROUPS, _ROLES, strict=True):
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


def _fit(
    tables: list[Table],
    *,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: Any = "auto",
    periodic: Any = None,
    **options: Any,
) -> Fitted:
    """As `fit` does, but with no warning: what overlap is needed depends on the estimand."""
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
    if schema.unused:
        consequence = "the effect cannot be adjusted for it"
        raise ValueError(unused_message(schema, min(schema.unused), consequence))
    warn_of_columns([schema])
    return fit_samples(schema, samples, read_options(schema, **options))


def _treated_share(samples: Samples, given: list[np.ndarray | None]) -> float:
    """Row weights in one group alone have no scale to compare with the other's rows."""
    totals = [float(sample.weight if sample.counts else sample.rows) for sample in samples]
    if given[0] is not None and given[1] is not None:
        totals = [given[0].sum(), given[1].sum()]
    return totals[0] / sum(totals)


def _reversed(fitted: Fitted) -> Fitted:
    """The inverse of a small r is noisy, so the treated get a fit of their own."""
    x, y = (replace(s, is_numerator=not s.is_numerator) for s in fitted.samples)
    start = fitted.options.start
    options = replace(fitted.options, start="auto" if callable(start) else start)
    return fit_samples(fitted.schema, (y, x), options)


def _weights(
    fitted: Fitted, reverse: Fitted | None, columns: list[np.ndarray], estimand: str, share: float
) -> tuple[list[np.ndarray], float]:
    """For each group's rows; and the share of the population that has no counterpart."""
    ratios = np.nan_to_num(fitted.ratio.predict(columns[1]))
    if estimand == "ato":  # each row's chance of being in the other group
        odds, own = share / (1 - share), np.nan_to_num(fitted.ratio.predict(columns[0]), nan=1e300)
        return [1 / (1 + odds * own), odds * ratios / (1 + odds * ratios)], 0.0
    _warn_of(fitted, *_GROUPS)
    if reverse is None:
        return [np.ones(columns[0].shape[1]), ratios], fitted.overlap.uncovered
    _warn_of(reverse, *_GROUPS[::-1])
    inverse = np.nan_to_num(reverse.ratio.predict(columns[0]))
    uncovered = share * fitted.overlap.uncovered + (1 - share) * reverse.overlap.uncovered
    return [share + (1 - share) * inverse, share * ratios + 1 - share], uncovered


def _warn_of(fitted: Fitted, above: str, below: str) -> None:
    if message := fitted.overlap.message:
        message = message.replace("numerator is", f"{above} are", 1)
        message = message.replace("the denominator", f"the group of {below}", 1)
        advice = '; estimand="ato" keeps to where the groups overlap'
        warnings.warn(message + advice, OverlapWarning, stacklevel=4)


def _size(shares: np.ndarray, sample: Sample) -> float:
    copies = np.abs(sample.pilot.row_weights) if sample.counts else 1
    return float(1 / np.sum(shares**2 / copies))


def _balance(fitted: Fitted, final: list[np.ndarray]) -> Balance:
    schema, samples, marks = fitted.schema, fitted.samples, marks_of(fitted.samples)
    after = [
        entry_sums(sample.pilot.columns, shares, schema, marks)
        for sample, shares in zip(samples, final, strict=True)
    ]
    return balance_of(schema, marks, sample_sums(samples, schema, marks), after)
