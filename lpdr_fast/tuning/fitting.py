"""The entry to tuning, which picks the way in which a pair of samples is fitted."""

from dataclasses import replace

import numpy as np

from ..data.pooled import PooledPairs
from ..data.reading import with_clusters
from ..data.samples import Samples
from ..data.schema import Schema
from ..engine.fitting.local import Advance
from ..engine.options import Options
from ..starts.given import given_ratio
from .automatic import STAGES, Tuner
from .given import tune_at_bandwidth
from .low_dim.fitting import fit_low_dim, suits_low_dim
from .low_dim.models import bandwidth_of, ratios_of
from .result import TunedRatios, are_large
from .start_search import StartSearch

__all__ = ["STAGES", "tune"]


def tune(
    schema: Schema, samples: Samples, options: Options, advance: Advance = lambda _: None
) -> TunedRatios:
    """Fits two samples, and chooses whatever the options leave open.

    It reaches rows only through each sample's subsample in memory and its `total`, so the samples
    may lie on a cluster. It calls `advance` with counts that add up to `STAGES`.
    """
    given = given_ratio(options.start, schema, samples) if callable(options.start) else None
    if options.bandwidth is not None:
        tuned = tune_at_bandwidth(schema, samples, options, given)
    else:
        samples = with_clusters(samples)
        low_dim = _as_batch_of_one(schema, samples, options)
        if low_dim is None:
            return Tuner(StartSearch(schema, samples, options, given)).tune(advance)
        tuned = low_dim
    advance(STAGES)
    return tuned


def _as_batch_of_one(schema: Schema, samples: Samples, options: Options) -> TunedRatios | None:
    """Returns the low-dimensional fit, or None if it does not take these samples or suit them."""
    x, y = samples
    [varying] = (np.fmin(x.low, y.low) < np.fmax(x.high, y.high)).nonzero()
    if not suits_low_dim(schema, len(varying), options) or are_large(samples):
        return None
    if x.counts or x.pilot.cluster_ids is not None or not (x.is_whole and y.is_whole):
        return None
    rows = PooledPairs.of(x.pilot, y.pilot, 1)
    if np.isnan(rows.columns).any():
        return None
    fits = next(fit_low_dim(replace(rows, columns=rows.columns[varying]), options), None)
    if fits is None:
        return None
    fits = fits._replace(places=tuple(varying.tolist()))
    ratio, rougher = ratios_of(fits, samples, schema.labels, options)
    tuned = TunedRatios(ratio, rougher, bandwidth_of(fits, len(schema)), is_final=True)
    return tuned.with_method(options.method, y.pilot.columns)
