"""`equality_test`: reads two samples, relabels them, and reports the p-value."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data.notices import warn_of_columns
from ...data.reading import read_samples
from ...data.samples import Samples
from ...data.schema import Schema
from ...engine.moments.circles import on_circles
from ...engine.options import Options, is_auto, read_options
from ...engine.progress import progress_bar
from ..markup import html_facts, unused_facts
from ..permutation import check_permutations, combine, draws_per_pass, tail_share
from .dealing import BothSamples, deal_bundles, pool_samples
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
        The combined evidence of the test's parts: the log of a weighted mean of their 1 / p.
    pvalue : float
        The share of labellings, the observed one among them, whose `statistic` is as large.
    permutations : int
        How many labellings were drawn. The least `pvalue` is 1 / (`permutations` + 1).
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
            "Test of equal distributions": "",
            "p-value": f"{self.pvalue:.3g}",
            "permutations": f"{self.permutations:,}",
            "level": "exact" if self.exact else "approximate",
        }
        return html_facts(facts | unused_facts(self.unused_columns))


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
        How many relabellings to draw.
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
    """Tests samples that are already read. `clusters` holds the user's labels, or None."""
    is_category = np.array([levels is not None for levels in schema.levels])
    rows = pool_samples(samples, [labels is not None for labels in clusters])
    if (periods := schema.column_periods) is not None:
        # A periodic column becomes two coordinates on a circle, the second after all the columns.
        rows = rows._replace(columns=on_circles(rows.columns, periods[:, None]))
        is_category = np.append(is_category, is_category[periods > 0])
        if (widths := options.bandwidth) is not None:
            options = replace(options, bandwidth=np.append(widths, widths[periods > 0]))
    result = _test(rows, is_category, options, permutations, np.random.default_rng(rng))
    return replace(result, unused_columns=schema.unused_columns)


def _test(
    rows: BothSamples,
    is_category: np.ndarray,
    options: Options,
    permutations: int,
    rng: np.random.Generator,
) -> EqualityTest:
    is_local = (
        options.degree is not None or options.bandwidth is not None or options.kernel != _KERNEL
    )
    bundles = deal_bundles(rows, rng)
    features = Features(rows.columns, is_category, bundles, options.workers)
    if not len(features):
        return EqualityTest(0.0, 1.0, permutations)
    passes: list[np.ndarray] = []
    with progress_bar(options.progress, permutations, "permuting") as advance:
        # Every pass builds the features again, so the passes are made long.
        values_per_draw = int(np.clip(len(bundles) // 4, 2000, 40_000))
        for draws in draws_per_pass(permutations, values_per_draw):
            contrasts = bundles.contrasts(draws, rng)
            if is_local:
                statistics = local_statistics(rows.columns, features, bundles, options, contrasts)
                shares = np.ones(len(statistics))
            else:
                statistics, shares = feature_statistics(features, bundles, contrasts)
            # Every pass begins with the observed labelling, which is kept only once.
            passes.append(statistics[:, 1:] if passes else statistics)
            advance(draws)
    evidence = combine(np.hstack(passes), shares)
    pvalue = float(tail_share(evidence[0], evidence[1:]))
    return EqualityTest(float(evidence[0]), pvalue, permutations, bundles.is_exact)
