"""Fits one pair of samples, and holds everything that the fit decided."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.reading import SharedRows, read_samples
from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..engine.fitting.ratio import Ratio
from ..engine.options import Options, is_auto, pools_levels, read_options
from ..engine.progress import progress_bar
from ..tuning.fitting import STAGES, tune
from .intervals import BiasShares
from .overlap import Overlap, measure_overlap
from .support import ManySupports, Support


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model. `DensityRatio` is its public face."""

    schema: Schema
    options: Options  # These are as the user gave them, before any tuning.
    ratio: Ratio
    rougher: Ratio  # This fit has less bias and more noise, and serves the robust intervals.
    bandwidth: np.ndarray  # (columns,)
    blend_gap: float | None  # This is None unless the fit is blended.
    overlap: Overlap
    support: Support | ManySupports | None  # This is None under a given bandwidth.
    bias_shares: BiasShares = field(default_factory=BiasShares)

    @property
    def samples(self) -> Samples:
        return self.ratio.samples

    @property
    def start(self) -> Any:
        return self.ratio.start and self.ratio.start.name

    @property
    def degree(self) -> int:
        return (self.options.degree or 0) if self.ratio.local is None else self.ratio.local.degree

    @property
    def method(self) -> str:
        return "exact" if self.blend_gap is None else "blended"

    @property
    def is_automatic(self) -> bool:
        return self.options.bandwidth is None


def fit_samples(schema: Schema, samples: Samples, options: Options) -> Fitted:
    """Tunes the ratio, checks the samples' overlap, and corrects the mean weight if it is off."""
    with progress_bar(options.progress, STAGES + 1, "fitting") as advance:
        tuned = tune(schema, samples, options, advance)
        support = Support.of(schema, samples[1]) if options.bandwidth is None else None
        overlap, factor = measure_overlap(tuned.ratio, schema, options.bandwidth)
        ratio, rougher, bandwidth, blend_gap, is_final = tuned
        if is_final:  # The ratio must match that of a batch, so only the weights are rescaled.
            overlap = overlap._replace(weight_scale=overlap.weight_scale * factor)
        elif factor != 1:
            ratio, rougher = ratio.scaled(factor), rougher.scaled(factor)
        advance(1)
    return Fitted(schema, options, ratio, rougher, bandwidth, blend_gap, overlap, support)


def fit_pair(
    data: tuple[Any, Any],
    weights: tuple[Any, Any],
    clusters: tuple[Any, Any],
    counts: Any,
    asked: dict[str, Any],
    periodic: Any,
    shared: SharedRows | None = None,
) -> tuple[Fitted, Shard]:
    """Reads and fits what the user passed. Also returns all the denominator's rows."""
    is_tuned = is_auto(asked["bandwidth"])
    schema, samples, rows = read_samples(
        *data,
        weights,
        clusters,
        counts,
        pools_levels=pools_levels(asked["bandwidth"], asked["start"]),
        allows_gaps=is_tuned,
        periodic=periodic,
        shared=shared,
    )
    return fit_samples(schema, samples, read_options(schema, **asked)), rows
