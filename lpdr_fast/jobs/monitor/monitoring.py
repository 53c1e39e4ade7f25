"""Defines `monitor`, which turns batches and a reference into a trend and alarms."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from ...data.notices import warn_of_columns
from ...engine.options import read_options
from ...engine.progress import progress_bar
from ..drift.comparing import check_significance
from ..drift.findings import FOLLOWS, STEADY
from .batches import read_batches, read_reference
from .comparisons import CompareOptions, Comparisons
from .judging import Judgement, judge_batches
from .result import BatchChange, Monitor
from .variation import FEWEST_BATCHES

_MOST_LEADING = 3


def monitor(
    batches: Any,
    reference: Any,
    *,
    by: Hashable | None = None,
    every: str | None = None,
    periodic: Any = None,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: bool | str = "auto",
    significance_level: float = 0.05,
    groups: Mapping[Any, Any] | None = None,
    rng: Any = 0,
    workers: int = -1,
    progress: bool = False,
) -> Monitor:
    """Compare each of many batches with one reference, and raise alarms.

    If the reference has the column `by` too, with at least three values, a batch raises an alarm
    when it differs more than the reference's own batches do. Otherwise it does so when the equality
    test finds a difference. A column that appears, vanishes or changes kind always raises one.

    Parameters
    ----------
    batches
        A table with the column `by`; or a list of tables, or a mapping from labels to tables.
    reference
        The table of old rows.
    by : hashable, optional
        The column that says which batch each row is in. It is not compared.
    every : {"day", "week", "month"}, optional
        The length of a batch, if the column `by` holds dates. A week is labelled with its Monday.
    periodic : mapping, optional
        The period of each column that comes round again, as in `fit`.
    numerator_weights, denominator_weights : array of shape (rows,), optional
        Row weights of the batches and of the reference. Batches that come as separate tables take
        a list or mapping of arrays.
    numerator_clusters, denominator_clusters : array of shape (rows,), optional
        A label for each row, likewise. Rows with one label may depend on each other.
    counts : bool or "auto"
        Whether the weights count independent rows, as in `fit`.
    significance_level : float, default 0.05
        The chance of any false alarm, over all the batches.
    groups : mapping, optional
        Sets of columns to report as one, as in `compare`.
    rng : int or numpy.random.Generator, default 0
        The seed of the tests' relabellings.
    workers : int, default -1
        The number of threads, or -1 for all.
    progress : bool, default False
        Show a progress bar. Needs tqdm.

    Returns
    -------
    Monitor

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> week = np.arange(3000) // 500
    >>> fee = rng.normal(20, 5, 3000) + 3 * (week == 4)
    >>> new = {"week": week, "age": rng.normal(40, 9, 3000), "fee": fee}
    >>> old = {"age": rng.normal(40, 9, 4000), "fee": rng.normal(20, 5, 4000)}
    >>> found = lp.monitor(new, old, by="week")
    >>> found.alarms, found.batches[4].columns
    ((4,), ('fee',))
    """
    level = check_significance(significance_level)
    new = read_batches(batches, numerator_weights, numerator_clusters, by, every)
    old, reference_batches = read_reference(
        reference, denominator_weights, denominator_clusters, by, every
    )
    shared = CompareOptions(level, counts, groups, periodic, rng, workers)
    comparisons = Comparisons(list(new.values()), old, shared)
    schema = comparisons.tested.schema
    options = read_options(schema, workers=workers, progress=progress)
    warn_of_columns([schema])
    if 0 < len(reference_batches) < FEWEST_BATCHES:
        warnings.warn(
            f"the reference has {len(reference_batches)} of the {FEWEST_BATCHES} values of {by!r} "
            "that it takes to learn how batches usually differ, so each batch is judged by the "
            "test",
            stacklevel=2,
        )
        reference_batches = []

    changes = []
    with progress_bar(options.progress, 2 * len(new), "monitoring") as advance:
        judged = judge_batches(comparisons, reference_batches, level, advance)
        for k, label in enumerate(new):
            changes.append(_batch_change(label, k, judged, comparisons))
            advance(1)
    return Monitor(
        batches=tuple(changes),
        by=by,
        significance_level=level,
        reference_batches=len(reference_batches),
        unused_columns=schema.unused_columns,
        _judged=judged,
        _comparisons=comparisons,
    )


def _batch_change(label: Any, k: int, judged: Judgement, comparisons: Comparisons) -> BatchChange:
    mismatched = {column.name: column.role for column in comparisons.mismatches[k]}
    columns = comparisons.description(k, differs=True).columns if judged.differs[k] else ()
    blamed = [column.name for column in columns if column.role not in (STEADY, FOLLOWS)]
    unusual = judged.unusual_columns[k]
    # Columns that only follow an unusual one are unusual too, so they must come after it.
    leading = [*mismatched, *(name for name in blamed if name in unusual), *unusual, *blamed]
    return BatchChange(
        label=label,
        rows=len(comparisons.rows[k]),
        divergence=float(judged.divergences[k, 0]),
        low=float(judged.lows[k, 0]),
        high=float(judged.highs[k, 0]),
        limit=float(judged.limits[k]),
        pvalue=float(judged.pvalues[k]),
        alarm=bool(judged.is_unusual[k] or mismatched),
        columns=tuple(dict.fromkeys(leading))[:_MOST_LEADING],
        unusual_columns=unusual,
        mismatched_columns=mismatched,
    )
