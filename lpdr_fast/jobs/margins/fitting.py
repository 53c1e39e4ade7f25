"""Reads a sample's design, and rakes it."""

from typing import Any

import numpy as np

from ...data.labels import check_labels, cluster_ids_of
from ...data.margins import read_margins, row_count, values_of
from ...data.reading import check_vectors
from ...data.samples import Shard
from ...data.tables import read_table
from ...data.weights import check_rows, read_weights
from ...inference.tilting import check_tolerance
from .raking import Raking
from .result import MarginFit


def fit_margins(
    margins: Any,
    sample: Any,
    *,
    denominator_weights: Any = None,
    denominator_clusters: Any = None,
    tolerance: float = 0.0,
) -> MarginFit:
    """Weight a sample so that it has a population's published shares and means.

    This is raking: the design weights are changed as little as possible, in relative entropy.

    Parameters
    ----------
    margins : mapping
        From a column to `{level: count or share}`, or to its mean; or from a tuple of columns to a
        joint table, as `{(level, level): count}`, nested mappings, or a pandas series or frame.
        Every level in the sample needs a total, which may be 0. That of the gaps goes under None.
        A mean is that of the rows which have a value.
    sample : table
        As for `fit`. It may have other columns too.
    denominator_weights : array_like of shape (rows,), or a column's name, optional
        Design weights. Their scale means nothing.
    denominator_clusters : array_like of shape (rows,), or a column's name, optional
        Labels of the units that were sampled, if those hold several rows.
    tolerance : float, default 0
        Where the margins cannot all be met, how far each may be missed: in each share, and in the
        sample's standard deviations for each mean.

    Returns
    -------
    MarginFit
        With `weights()`, `mean()` and `summary()`.

    Raises
    ------
    ValueError
        If totals disagree, a level has no rows or no total, or no weights can meet a margin. The
        message names the margin.

    Examples
    --------
    >>> import lpdr_fast as lp
    >>> sample = {"sex": ["F", "F", "F", "M"], "votes": [1, 1, 0, 0]}
    >>> raked = lp.fit_margins({"sex": {"F": 510, "M": 490}}, sample)
    >>> raked.weights().round(2)
    array([0.68, 0.68, 0.68, 1.96])
    >>> round(raked.mean("votes").value, 2)
    0.34
    """
    tolerance = check_tolerance(tolerance)
    rows = _design(sample, denominator_weights, denominator_clusters, margins)
    known, population = read_margins(margins, sample, rows.row_weights > 0, tolerance)
    raking = Raking.of(known, rows, tolerance)
    return MarginFit(population, raking, raking.under(None), sample)


def _design(sample: Any, weights: Any, clusters: Any, margins: Any) -> Shard:
    """The rows, with no columns."""
    check_vectors((None, sample), (None, weights), (None, clusters))
    first = next(iter(margins), None) if hasattr(margins, "items") else None
    count = row_count(sample, first if isinstance(first, tuple) else [first])
    weights = read_weights(values_of(sample, weights, "denominator_weights"), count, "denominator")
    rows = Shard(np.empty((0, count)), weights)
    if rows.row_weights.min(initial=0) < 0:
        raise ValueError("denominator_weights must not be negative, to be raked to margins")
    check_rows(int(np.count_nonzero(rows.row_weights)), "sample")
    if clusters is not None:
        label = "denominator_clusters"
        check_labels(
            labels := read_table(values_of(sample, clusters, label), label), labels.rows, count
        )
        rows.cluster_ids = cluster_ids_of(labels)
        if not np.ptp(rows.cluster_ids[rows.row_weights > 0]):
            raise ValueError(f"{label} has one cluster; at least 2 are needed")
    return rows
