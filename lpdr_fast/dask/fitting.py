"""`fit` and the divergences, for samples in Dask collections."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..api import warn_of
from ..data.notices import warn_of_columns
from ..data.periods import asked_periods
from ..data.reading import check_vectors, read_with
from ..data.schema import Schema, aligned_tables
from ..data.tables import index_of
from ..data.weights import check_counts
from ..engine.options import is_auto, read_options, whole_number
from ..inference.divergence import Divergence, check_kind
from ..inference.fitted import fit_samples
from ..inference.support import Support
from .blocks import Blocks, held, room_on_workers
from .model import DaskDensityRatio
from .pairing import with_vectors
from .pilot import PILOT_ROWS, Pilot
from .reading import DaskReader
from .samples import DaskSample, on_blocks
from .sources import read_source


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
    """Estimate r = f/g from samples that need not fit in memory, on the current Dask client.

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
        The others of `lpdr_fast.fit`. `workers` counts this process's threads; a task uses one.

    Returns
    -------
    DaskDensityRatio
        Its weights, and its predictions at lazy points, are lazy.

    Examples
    --------
    >>> import dask.array as da, lpdr_fast.dask as lpd
    >>> x, y = da.random.default_rng(0).normal(size=(2, 2000), chunks=(1, 500))
    >>> weights = lpd.fit(x + 0.5, y).weights(normalize=True)
    >>> round(float(weights.mean().compute()), 6)
    1.0
    """
    pilot_rows = whole_number("pilot_rows", pilot_rows, 100, 10_000_000)
    are_counts, is_automatic = check_counts(counts), is_auto(options.get("bandwidth", "auto"))
    sources = [read_source(numerator, "numerator"), read_source(denominator, "denominator")]
    header, other = aligned_tables(sources[0].header, sources[1].header)
    # Bad options are refused before any row is read.
    named = Schema.of_numbers(header.names or other.names, len(header.columns))
    read_options(named, **options)
    asked_periods(periodic, named)
    given = (numerator_weights, numerator_clusters), (denominator_weights, denominator_clusters)
    check_vectors((numerator, denominator), *zip(*given, strict=True))
    sources = [
        with_vectors(source, {"weights": weights, "clusters": clusters})
        for source, (weights, clusters) in zip(sources, given, strict=True)
    ]
    blends_rows = not is_automatic and options.get("method") == "blended"
    pilot = Pilot.of(pilot_rows, len(header.columns), blends_rows)
    is_read_often = is_automatic or options.get("start") not in ("auto", None) or blends_rows
    seed, room = int(np.random.default_rng(rng).integers(2**63)), is_read_often * room_on_workers()
    reader = DaskReader(sources, pilot, seed, room)
    pools_levels = is_automatic and not callable(options.get("start"))
    schema, samples = read_with(reader, are_counts, pools_levels, is_automatic, periodic)
    checked, has_clusters = (
        read_options(schema, **options),
        samples[0].pilot.cluster_ids is not None,
    )
    x, y = (
        on_blocks(sample, Blocks.of(source, schema), pilot, has_clusters)
        for sample, source in zip(samples, reader.sources, strict=True)
    )
    pairs = zip((x, y), reader.kept, strict=True)
    with held([(s.blocks, kept) for s, kept in pairs if isinstance(s, DaskSample)]):
        fitted = fit_samples(schema, (x, y), checked)
    warn_of_columns([schema])
    warn_of(fitted.overlap)
    if isinstance(support := fitted.support, Support):
        # The pilot may have missed a level or a gap of the denominator.
        found = reader.found[1]
        seen = support.has_levels | {i: own > 0 for i, own in found.census.level_sizes.items()}
        fitted = replace(fitted, support=support._replace(has_gaps=found.has_gaps, has_levels=seen))
    return DaskDensityRatio(fitted, reader.sources[1], index=index_of(denominator))


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """Estimate KL(f || g), in nats, from samples that need not fit in memory.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Samples of f and g, as for `lpdr_fast.dask.fit`.
    rng : int or numpy.random.Generator, default 0
        Seeds the pilot, and the folds of an automatic fit.
    **options
        Those of `lpdr_fast.dask.fit`.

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
    """Estimate an f-divergence from samples that need not fit in memory.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Samples of f and g, as for `lpdr_fast.dask.fit`.
    kind : {"kl", "hellinger", "chi2", "jensen_shannon"}
        "kl" and "jensen_shannon" are in nats. "hellinger" is squared, with no factor 1/2.
    rng : int or numpy.random.Generator, default 0
        Seeds the pilot, and the folds of an automatic fit.
    **options
        Those of `lpdr_fast.dask.fit`.

    Returns
    -------
    Divergence
        With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value is
        still finite; see `is_lower_bound`.
    """
    check_kind(kind)
    return fit(numerator, denominator, rng=rng, **options).divergence(kind, rng=rng)
