"""Offers `fit` and the divergences for samples in Dask collections."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..api import warn_of
from ..data.notices import warn_of_columns
from ..data.periods import asked_periods
from ..data.reading import check_vectors, read_with
from ..data.samples import Samples
from ..data.schema import Schema, aligned_tables
from ..data.tables import index_of
from ..data.weights import check_counts
from ..engine.options import Options, is_auto, pools_levels, read_options, whole_number
from ..inference.divergence import Divergence, check_kind
from ..inference.fitted import Fitted, fit_samples
from ..inference.support import Support
from .blocks import Blocks, held, room_on_workers
from .model import DaskDensityRatio
from .pairing import with_vectors
from .pilot import PILOT_ROWS, PilotDesign
from .reading import DaskReader
from .samples import DaskSample, on_blocks
from .sources import read_lazy_table


def fit(
    numerator: Any,
    denominator: Any,
    *,
    periodic: Any = None,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    counts: bool | str = "auto",
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    pilot_rows: int = PILOT_ROWS,
    rng: Any = 0,
    **options: Any,
) -> DaskDensityRatio:
    """Estimates r = f/g from samples that need not fit in memory, on the current Dask client.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Partitioned in any way. Either may instead be in memory.
    periodic : mapping, optional
        As in `lpdr_fast.fit`.
    numerator_weights, denominator_weights : array or series, optional
        Row weights, lazy or in memory. They are matched to rows by position.
        After a merge or shuffle, they must come from the same Dask frame as the rows.
    counts : bool or "auto", default "auto"
        As in `lpdr_fast.fit`.
    numerator_clusters, denominator_clusters : array or series, optional
        Labels of rows that depend on each other, matched to rows as the weights are.
    pilot_rows : int, default 131072
        The size of the random subsample of each sample that is brought to this process. The
        model's terms are chosen on it; the estimate itself is summed over all rows.
    rng : int or numpy.random.Generator, default 0
        Seeds that subsample.
    **options
        The other options of `lpdr_fast.fit`. `workers` is the number of threads in this process;
        each task uses one.

    Returns
    -------
    DaskDensityRatio
        Its weights, and its predictions at lazy points, are lazy.

    Examples
    --------
    >>> import dask.array as da, lpdr_fast.dask as lpd
    >>> x, y = da.random.default_rng(0).normal(size=(2, 2000), chunks=(1, 500))
    >>> weights = lpd.fit(x + 0.5, y).weights(normalize=True)
    >>> difference = (weights * y).mean() - (x + 0.5).mean()  # Unweighted, it is about -0.5.
    >>> bool(abs(difference.compute()) < 0.1)
    True
    """
    pilot_rows = whole_number("pilot_rows", pilot_rows, 100, 10_000_000)
    are_counts = check_counts(counts)
    sources = [read_lazy_table(numerator, "numerator"), read_lazy_table(denominator, "denominator")]

    # Bad options are refused before any row is read.
    named = Schema.of_names(*aligned_tables(sources[0].header, sources[1].header))
    read_options(named, **options)
    asked_periods(periodic, named)
    weights = numerator_weights, denominator_weights
    clusters = numerator_clusters, denominator_clusters
    check_vectors((numerator, denominator), weights, clusters)
    sources = [
        with_vectors(source, {"weights": weights[side], "clusters": clusters[side]})
        for side, source in enumerate(sources)
    ]

    bandwidth, start = options.get("bandwidth", "auto"), options.get("start")
    is_automatic = is_auto(bandwidth)
    blends_rows = not is_automatic and options.get("method") == "blended"
    design = PilotDesign.of(pilot_rows, len(named), has_ends=blends_rows)
    is_read_often = is_automatic or start not in ("auto", None) or blends_rows
    seed = int(np.random.default_rng(rng).integers(2**63))
    reader = DaskReader(sources, design, seed, room_on_workers() if is_read_often else 0.0)
    is_pooled = pools_levels(bandwidth, start)
    schema, samples = read_with(reader, are_counts, is_pooled, is_automatic, periodic)
    fitted = _fit_on_blocks(reader, schema, samples, read_options(schema, **options))
    warn_of_columns([schema])
    warn_of(fitted.overlap)
    return DaskDensityRatio(fitted, reader.sources[1], index=index_of(denominator))


def _fit_on_blocks(
    reader: DaskReader, schema: Schema, samples: Samples, options: Options
) -> Fitted:
    """Fits the samples that `reader` has read, with tasks making every sum over all their rows."""
    is_labelled = samples[0].pilot.cluster_ids is not None
    x, y = (
        on_blocks(sample, Blocks.of(source, schema), reader.design, is_labelled)
        for sample, source in zip(samples, reader.sources, strict=True)
    )
    pairs = zip((x, y), reader.kept, strict=True)
    with held([(s.blocks, kept) for s, kept in pairs if isinstance(s, DaskSample)]):
        fitted = fit_samples(schema, (x, y), options)
    if not isinstance(fitted.support, Support):
        return fitted
    # The pilot may have missed a level or a missing value of the denominator.
    survey = reader.surveys[1]
    seen = {i: weights > 0 for i, weights in survey.census.level_weights.items()}
    has_levels = fitted.support.has_levels | seen
    support = fitted.support._replace(has_gaps=survey.has_gaps, has_levels=has_levels)
    return replace(fitted, support=support)


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """Estimates KL(f || g), in nats, from samples that need not fit in memory.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Samples of f and g, as for `lpdr_fast.dask.fit`.
    rng : int or numpy.random.Generator, default 0
        Seeds the subsample, and the folds of an automatic fit.
    **options
        The other options of `lpdr_fast.dask.fit`.

    Returns
    -------
    Divergence
        With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value is
        still finite; see `is_lower_bound`.
    """
    return f_divergence(numerator, denominator, "kl", rng=rng, **options)


def f_divergence(
    numerator: Any, denominator: Any, kind: str, *, rng: Any = 0, **options: Any
) -> Divergence:
    """Estimates an f-divergence from samples that need not fit in memory.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Samples of f and g, as for `lpdr_fast.dask.fit`.
    kind : {"kl", "hellinger", "chi2", "jensen_shannon"}
        "kl" and "jensen_shannon" are in nats. "hellinger" is squared, with no factor 1/2.
    rng : int or numpy.random.Generator, default 0
        Seeds the subsample, and the folds of an automatic fit.
    **options
        The other options of `lpdr_fast.dask.fit`.

    Returns
    -------
    Divergence
        With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value is
        still finite; see `is_lower_bound`.
    """
    check_kind(kind)
    return fit(numerator, denominator, rng=rng, **options).divergence(kind, rng=rng)
