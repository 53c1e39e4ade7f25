"""`equality_test`: from two samples to a p-value."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from ...data.notices import warn_of_columns
from ...data.reading import read_samples
from ...data.samples import Samples
from ...data.schema import Schema
from ...engine.circles import on_circles
from ...engine.options import Options, is_auto, read_options
from ...engine.progress import progress_bar
from ..markup import unused_facts
from ..permutation import batch_sizes, check_permutations, combine, tail_share
from .bundles import Rows, deal_units, pool_samples
from .features import Features
from .local import local_statistics
from .statistics import feature_statistics

_KERNEL = "epanechnikov"


@dataclass(frozen=True)
class EqualityTest:
    """The result of `equality_test`.

    Attributes
    ----------
    statistic : float
        The evidence of all the test's parts: the log of a weighted mean of their 1 / p.
    pvalue : float
        The share of labellings, the observed one among them, whose `statistic` is as large.
    permutations : int
        The labellings that were drawn. The least `pvalue` is 1 / (`permutations` + 1).
    exact : bool
        Whether the level holds at any size. With sampling weights, or clusters that differ in
        kind between the samples, it is a large-sample approximation.
    unused_columns : dict
        As `DensityRatio.unused_columns`. A difference in them is not looked for.
    """

    statistic: float
    pvalue: float
    permutations: int
    exact: bool = True
    unused_columns: dict[Any, str] = field(default_factory=dict, hash=False)

    def _repr_html_(self) -> str:
        facts = {
            "p-value": f"{self.pvalue:.3g}",
            "permutations": f"{self.permutations:,}",
            "level": "exact" if self.exact else "approximate",
        } | unused_facts(self.unused_columns)
        rows = "".join(f"<tr><th>{k}</th><td>{escape(text)}</td></tr>" for k, text in facts.items())
        return f"<table><caption>Test of equal distributions</caption>{rows}</table>"


def equality_test(
    numerator: Any,
    denominator: Any,
    *,
    periodic: Any = None,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: bool | str = "auto",
    rng: Any = 0,
    permutations: int = 999,
    degree: int | str = "auto",
    bandwidth: Any = "auto",
    kernel: str = _KERNEL,
    workers: int = -1,
    progress: bool = False,
) -> EqualityTest:
    """Test whether two samples come from one distribution.

    It looks for changes in single columns, in pairs, along directions and in small regions, and
    allows for that search. Time is close to linear in the rows.

    Parameters
    ----------
    numerator, denominator
        Any tables that `fit` takes.
    periodic : mapping, optional
        As in `fit`. Such a column is tested as a place on a circle.
    numerator_weights, denominator_weights : array of shape (rows,), optional
        Row weights, which may be signed. The weighted distributions are compared.
    numerator_clusters, denominator_clusters : array of shape (rows,), optional
        A label for each row. Rows with one label, in either sample, may depend on each other.
        Without labels, a row and its copies are one cluster.
    counts : bool or "auto"
        Whether the weights count independent rows, as in `fit`.
    rng : int or numpy.random.Generator, default 0
        The seed of the relabellings.
    permutations : int, default 999
        How many are drawn.
    degree, bandwidth, kernel
        As in `fit`. If any is given, only local polynomial fits of that kind are tried.
    workers : int, default -1
        Threads for the compiled kernels, or -1 for all. Matrix products use NumPy's own.
    progress : bool, default False
        Show a progress bar. Needs tqdm.

    Returns
    -------
    EqualityTest

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 6))
    >>> x[:, 1] = 0.6 * x[:, 0] + 0.8 * x[:, 1]  # a correlation, with no column changed
    >>> lp.equality_test(x, y).pvalue
    0.001
    """
    permutations = check_permutations(permutations)
    clusters = numerator_clusters, denominator_clusters
    schema, samples, _ = read_samples(
        numerator,
        denominator,
        (numerator_weights, denominator_weights),
        clusters,
        counts,
        allows_gaps=is_auto(bandwidth),
        periodic=periodic,
    )
    options = read_options(
        schema,
        degree=degree,
        bandwidth=bandwidth,
        kernel=kernel,
        workers=workers,
        progress=progress,
    )
    warn_of_columns([schema])
    return equality_of(schema, samples, clusters, options, permutations, rng)


def equality_of(
    schema: Schema,
    samples: Samples,
    clusters: tuple[Any, Any],
    options: Options,
    permutations: int,
    rng: Any,
) -> EqualityTest:
    """Of samples that have been read. `clusters` tells which of them the user labelled."""
    is_category = np.array([levels is not None for levels in schema.levels])
    rows = pool_samples(samples, [labels is not None for labels in clusters])
    if (periods := schema.column_periods) is not None:
        rows = rows._replace(columns=on_circles(rows.columns, periods[:, None]))
        is_category = np.append(is_category, is_category[periods > 0])
        if (widths := options.bandwidth) is not None:
            options = replace(options, bandwidth=np.append(widths, widths[periods > 0]))
    found = _test(rows, is_category, options, permutations, np.random.default_rng(rng))
    return replace(found, unused_columns=schema.unused_columns)


def _test(
    rows: Rows,
    is_category: np.ndarray,
    options: Options,
    permutations: int,
    rng: np.random.Generator,
) -> EqualityTest:
    is_local = (
        options.degree is not None or options.bandwidth is not None or options.kernel != _KERNEL
    )
    cluster_ids = deal_units(rows, rng)
    features = Features(rows.columns, is_category, cluster_ids, options.workers)
    if not len(features):
        return EqualityTest(0.0, 1.0, permutations)
    found: list[np.ndarray] = []
    with progress_bar(options.progress, permutations, "permuting") as advance:
        # Features are rebuilt for each batch, so batches are long.
        for draws in batch_sizes(permutations, int(np.clip(len(cluster_ids) // 4, 2000, 40_000))):
            contrasts = cluster_ids.contrasts(draws, rng)
            if is_local:
                statistics = local_statistics(
                    rows.columns, features, cluster_ids, options, contrasts
                )
                shares = np.ones(len(statistics))
            else:
                statistics, shares = feature_statistics(features, cluster_ids, contrasts)
            found.append(statistics[:, bool(found) :])
            advance(draws)
    evidence = combine(np.hstack(found), shares)
    pvalue = float(tail_share(evidence[0], evidence[1:]))
    return EqualityTest(float(evidence[0]), pvalue, permutations, cluster_ids.is_exact)
