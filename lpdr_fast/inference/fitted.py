"""Everything that fitting decided."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.reading import SharedRows, read_samples
from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..engine.options import Options, is_auto, read_options
from ..engine.progress import progress_bar
from ..engine.ratio import Ratio
from ..tuning.fitting import STAGES, tune
from .intervals import BiasShares
from .overlap import Overlap, measure_overlap
from .support import ManySupports, Support


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema
    options: Options  # as they were asked for
    ratio: Ratio
    rougher: Ratio  # of less bias and more noise, for robust intervals
    bandwidth: np.ndarray  # for each column
    blend_gap: float | None  # None for a fit that is not blended
    overlap: Overlap
    support: Support | ManySupports | None  # of the denominator; None under a given bandwidth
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
    with progress_bar(options.progress, STAGES + 1, "fitting") as advance:
        tuned = tune(schema, samples, options, advance)
        support = Support.of(schema, samples[1]) if options.bandwidth is None else None
        overlap, factor = measure_overlap(tuned.ratio, schema, options.bandwidth)
        ratio, rougher, bandwidth, blend_gap, is_final = tuned
        if is_final:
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
    """From what the user passed to a fit, and all its denominator's rows."""
    is_tuned = is_auto(asked["bandwidth"])
    schema, samples, rows = read_samples(
        *data,
        weights,
        clusters,
        counts,
        pools_levels=is_tuned and not callable(asked["start"]),
        allows_gaps=is_tuned,
        periodic=periodic,
        shared=shared,
    )
    return fit_samples(schema, samples, read_options(schema, **asked)), rows
