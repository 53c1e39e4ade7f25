"""`fit` and the divergences, for samples in Dask collections."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np

from ..api import warn_of
from ..data.reading import fewest_rows, with_common_levels
from ..data.samples import Sample
from ..data.schema import Schema
from ..data.weights import check_counts, check_rows, taming_exponent
from ..engine.options import is_auto, read_options, whole_number
from ..inference.divergence import Divergence, check_kind
from ..inference.fitted import Fitted, fit_samples
from ..inference.support import Support
from .blocks import Blocks, held
from .census import Census, Fault, take_census
from .levels import find_schema, with_empty_columns
from .model import DaskDensityRatio
from .pairing import with_scaled_weights, with_weights
from .pilot import PILOT_ROWS, Pilot
from .samples import DaskSample, counted
from .sources import Source, read_source


def fit(
    numerator: Any,
    denominator: Any,
    *,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    counts: bool | str = "auto",
    pilot_rows: int = PILOT_ROWS,
    rng: Any = 0,
    **options: Any,
) -> DaskDensityRatio:
    """Estimate r = f/g from samples that need not fit in memory, on the current Dask client.

    Parameters
    ----------
    numerator, denominator : dask.array.Array, dask.dataframe.DataFrame or Series
        Partitioned in any way. Either may instead be in memory.
    numerator_weights, denominator_weights : array or series, optional
        Row weights, lazy or in memory. They are matched to rows by position.
        After a merge or shuffle, they must come from the same Dask frame as the rows.
    counts : bool or "auto", default "auto"
        As in `lpdr_fast.fit`.
    pilot_rows : int, default 131072
        The size of the random subsample of each sample that is brought to this process. The
        model's terms are chosen on it; the estimate itself is summed over all rows.
    rng : int or numpy.random.Generator, default 0
        Seeds that subsample.
    **options
        The others of `lpdr_fast.fit`, except cluster labels. `workers` counts this process's
        threads; a task uses one.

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
    for name in "numerator_clusters", "denominator_clusters":
        if options.pop(name, None) is not None:
            raise ValueError(
                f"{name} cannot be used on Dask, since a subsample of rows does not show how far "
                "a cluster's rows go together. Fit a sample of whole clusters in memory"
            )
    pilot_rows = whole_number("pilot_rows", pilot_rows, 100, 10_000_000)
    weights, are_counts = (numerator_weights, denominator_weights), check_counts(counts)
    is_automatic = is_auto(options.get("bandwidth", "auto"))
    sources = [read_source(numerator, "numerator"), read_source(denominator, "denominator")]
    pools_levels = is_automatic and not callable(options.get("start"))
    schema, sources = find_schema(sources, weights, are_counts, pools_levels)
    schema = replace(schema, allows_gaps=is_automatic)
    checked = read_options(schema, **options)
    blends_rows = not is_automatic and checked.method == "blended"
    sources = list(map(with_weights, sources, weights))
    pilot = Pilot.of(pilot_rows, len(schema), blends_rows)
    found = _censuses(sources, schema, pilot, rng)
    lengths = [sum(census.lengths) for census in found]
    if are_counts is None:
        is_table = found[0].key is not None and found[0].key == found[1].key
        are_counts = is_table and lengths[0] == lengths[1]
    if pools_levels and (pooled := _pooled(schema, found, are_counts)) != schema:
        schema, found = pooled, _censuses(sources, pooled, pilot, rng)
    if pools_levels and fewest_rows(lengths, weights, check_counts(counts)) > 1:
        is_empty = np.isnan(found[0].totals.low) & np.isnan(found[1].totals.low)
        schema = with_empty_columns(schema, is_empty)
    (x, _), (y, rows) = (
        _sample(s, c, schema, are_counts) for s, c in zip(sources, found, strict=True)
    )
    is_read_often = is_automatic or checked.start not in ("auto", None) or blends_rows
    with held([s.blocks for s in (x, y) if isinstance(s, DaskSample) and is_read_often]):
        fitted = fit_samples(schema, (x, y), checked)
    warn_of(fitted.overlap)
    return DaskDensityRatio(_with_support(fitted, found[1]), rows)


def _with_support(fitted: Fitted, census: Census) -> Fitted:
    """The pilot may have missed a level or a gap of the denominator."""
    if not isinstance(support := fitted.support, Support):
        return fitted
    has_levels = support.has_levels | {i: sizes > 0 for i, sizes in census.level_sizes.items()}
    return replace(
        fitted, support=support._replace(has_gaps=census.has_gaps, has_levels=has_levels)
    )


def _censuses(sources: list[Source], schema: Schema, pilot: Pilot, rng: Any) -> list[Census]:
    # With one seed, samples that hold the same rows in the same places have the same pilot.
    seed = int(np.random.default_rng(rng).integers(2**63))
    found = dask.compute(*(take_census(source, schema, pilot, seed) for source in sources))
    if faults := [fault for fault in found if isinstance(fault, Fault)]:
        # In memory, both samples' columns are read before any weights.
        raise min(faults, key=lambda fault: fault.rank[0] >= len(schema)).error()
    return list(found)


def _pooled(schema: Schema, found: list[Census], counts: bool) -> Schema:
    sizes = [census.level_sizes if counts else census.level_rows for census in found]
    rows = sum(census.totals.size if counts else sum(census.lengths) for census in found)
    return with_common_levels(schema, sizes, rows)


def _sample(source: Source, census: Census, schema: Schema, counts: bool) -> tuple[Sample, Source]:
    source, totals = replace(source, lengths=list(census.lengths)), census.totals
    if not counts and (exponent := taming_exponent(totals.largest)):
        source, totals = with_scaled_weights(source, exponent), totals.scaled(exponent)
    check_rows(totals.rows, source.label, None if source.weights is None else totals.weight)
    return counted(totals, Blocks(source, schema), source.label == "numerator", counts), source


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
