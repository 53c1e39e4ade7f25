"""`fit` and the divergences, for samples in Dask collections."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np

from ..api import fit_samples
from ..data.inputs import Schema, check_rows
from ..inference.divergence import Divergence, check_kind, divergence_of
from ..tuning.options import read_options, whole_number
from .blocks import Blocks, held
from .census import Census, Fault, take_census
from .levels import find_schema
from .model import DaskDensityRatio
from .pairing import with_weights
from .pilot import PILOT_ROWS
from .samples import DaskSample
from .sources import Source, read_source


def fit(
    numerator: Any,
    denominator: Any,
    *,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    pilot_rows: int = PILOT_ROWS,
    rng: Any = 0,
    **options: Any,
) -> DaskDensityRatio:
    """Estimate r = f/g from samples that need not fit in memory, on the current Dask client.

    Parameters
    ----------
    numerator, denominator
        Dask arrays, frames or series, partitioned in any way. Either may instead be in memory.
    numerator_weights, denominator_weights
        Non-negative row weights, lazy or in memory. They are matched to rows by position.
        After a merge or shuffle, they must come from the same Dask frame as the rows.
    pilot_rows
        The size of the random subsample of each sample that is brought to this process. It sets
        scales and places anchors; the estimate itself is summed over all rows.
    rng
        A seed or generator for that subsample.
    **options
        Those of `lpdr_fast.fit`. `workers` counts this process's threads; a task uses one.
    """
    pilot_rows = whole_number("pilot_rows", pilot_rows, 100, 10_000_000)
    sources = [read_source(numerator, "numerator"), read_source(denominator, "denominator")]
    schema = find_schema(*sources)
    checked = read_options(schema, **options)
    sources = list(map(with_weights, sources, (numerator_weights, denominator_weights)))
    seeds = np.random.default_rng(rng).integers(2**63, size=2).tolist()
    counts = dask.compute(
        *(take_census(s, schema, pilot_rows, seed) for s, seed in zip(sources, seeds, strict=True))
    )
    (x, _), (y, rows) = (_counted(*pair, schema) for pair in zip(sources, counts, strict=True))
    if checked.bandwidth is not None and checked.method != "blended":
        return DaskDensityRatio(fit_samples(schema, (x, y), checked), rows, None)
    with held([x.blocks, y.blocks]):
        return DaskDensityRatio(fit_samples(schema, (x, y), checked), rows, None)


def _counted(source: Source, census: Census | Fault, schema: Schema) -> tuple[DaskSample, Source]:
    if isinstance(census, Fault):
        raise census.error()
    check_rows(census.rows, source.label, source.weights is not None)
    source, pilot = replace(source, lengths=list(census.lengths)), census.draw.pilot(census.rows)
    sample = DaskSample(
        pilot,
        source.label == "numerator",
        census.rows,
        pilot.columns.min(1),  # the pilot holds the rows at each column's ends
        pilot.columns.max(1),
        census.weight,
        census.square_weight,
        census.row_weight,
        blocks=Blocks(source, schema),
    )
    return sample, source


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """As `lpdr_fast.kl_divergence`, with the samples and options of `lpdr_fast.dask.fit`."""
    return f_divergence(numerator, denominator, "kl", rng=rng, **options)


def f_divergence(
    numerator: Any, denominator: Any, kind: str, *, rng: Any = 0, **options: Any
) -> Divergence:
    """As `lpdr_fast.f_divergence`, with the samples and options of `lpdr_fast.dask.fit`."""
    check_kind(kind)
    return divergence_of(fit(numerator, denominator, rng=rng, **options).fitted, kind)
