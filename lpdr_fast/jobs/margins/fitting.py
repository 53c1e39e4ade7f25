"""`fit_margins`: reads a sample with its design, and rakes it to the margins."""

from typing import Any

import numpy as np

from ...data.labels import check_labels, cluster_ids_of
from ...data.margins import read_margins, values_of
from ...data.reading import check_vectors
from ...data.samples import Shard
from ...data.tables import Table, read_table
from ...data.weights import check_rows, read_weights
from ...inference.weights.entropy import check_tolerance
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
        Maps a column to `{level: count or share}`, or to its mean. It may also map a tuple of
        columns to a joint table, given as `{(level, level): count}`, nested mappings, or a pandas
        series or frame. Every level in the sample needs a total, which may be 0. The total for
        missing values goes under None. A mean is over the rows that have a value.
    sample : table
        Any table that `fit` takes. It may have columns that are not in `margins`.
    denominator_weights : array_like of shape (rows,), or a column's name, optional
        Design weights. Their scale does not matter.
    denominator_clusters : array_like of shape (rows,), or a column's name, optional
        Cluster labels, if the rows were sampled in clusters.
    tolerance : float, default 0
        How far each margin may be missed, if they cannot all be met. It bounds the error in each
        share, and the error in each mean in the sample's standard deviations.

    Returns
    -------
    MarginFit
        The weighted sample, with `weights()`, `mean()` and `summary()`.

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
    check_vectors((None, sample), (None, denominator_weights), (None, denominator_clusters))
    table = _margin_columns(sample, margins)
    rows = _read_design(sample, table.rows, denominator_weights, denominator_clusters)
    checked, population = read_margins(margins, table, rows.row_weights > 0, tolerance)
    raking = Raking.of(checked, rows, tolerance)
    return MarginFit(population, raking, raking.solve(cap=None), sample)


def _margin_columns(sample: Any, margins: Any) -> Table:
    """Reads the columns that the margins name. `read_margins` reports any that do not exist."""
    names: list[Any] = []
    for key, _ in margins.items() if hasattr(margins, "items") else ():
        names += key if isinstance(key, tuple) else [key]
    return read_table(sample, "sample", wanted=list(dict.fromkeys(names)) or None)


def _read_design(sample: Any, count: int, weights: Any, clusters: Any) -> Shard:
    """Returns the design weights and clusters of the `count` rows, as a shard with no columns."""
    weights = read_weights(values_of(sample, weights, "denominator_weights"), count, "denominator")
    rows = Shard(np.empty((0, count)), weights)
    if rows.row_weights.min(initial=0) < 0:
        raise ValueError("denominator_weights must not be negative, to be raked to margins")
    check_rows(int(np.count_nonzero(rows.row_weights)), "sample")
    if clusters is not None:
        argument = "denominator_clusters"
        labels = read_table(values_of(sample, clusters, argument), argument)
        check_labels(labels, labels.rows, count)
        rows.cluster_ids = cluster_ids_of(labels)
        if not np.ptp(rows.cluster_ids[rows.row_weights > 0]):
            raise ValueError(f"{argument} has one cluster; at least 2 are needed")
    return rows
