"""`fit`: from two samples to a model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .data.inputs import Schema, check_rows, common_schema, read_table, read_weights
from .data.samples import Sample, sample_of, shard_of
from .engine.local import LocalFit
from .engine.ratio import Ratio
from .fitted import Fitted
from .inference.overlap import OverlapWarning, measure_overlap
from .model import DensityRatio
from .options import Options, check_terms, read_options
from .progress import progress_bar
from .tuning.anchors import blend, place_anchors
from .tuning.automatic import STAGES, Tuner
from .tuning.given import fit_given, given_view
from .tuning.starts import UserStart, candidate_starts
from .tuning.survey import count_copies, survey

Samples = tuple[Sample, Sample]
_MOST_EXACT_ROWS = 20_000  # in both samples together, for method="auto"


def fit(
    numerator: Any,
    denominator: Any,
    *,
    degree: int | str = "auto",
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    trim: float = 0.0,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    start: str | Callable[[Any], Any] | None = "auto",
    method: str = "auto",
    workers: int = -1,
    progress: bool = False,
) -> DensityRatio:
    """Estimate the density ratio r = f/g from a sample of f and a sample of g.

    Parameters
    ----------
    numerator, denominator
        Arrays of shape (rows, d), flat arrays when d = 1, lists, or data frames. Frames are
        matched by column name, and their text and categorical columns are used as categories.
    degree
        Of the local polynomial, or "auto".
    bandwidth
        The window's radius in the data's units: "auto", one number, or one for each column.
        A given bandwidth is used as it is, with no start or blend unless they are asked for.
    kernel
        "epanechnikov", "biweight", "triweight" or "triangular".
    trim
        A window whose moment matrix has an eigenvalue below this is trimmed.
    numerator_weights, denominator_weights
        Non-negative row weights.
    start
        A global model of r that the local fit refines: "auto", None, "linear", "quadratic", or
        a callable that takes points of shape (rows, d) and gives any other model's ratio.
    method
        "exact" fits at every point. "blended" fits at anchors and blends between them, in
        linear time. "auto" blends when the bandwidth is tuned and the samples are large.
    workers
        Threads, or -1 for all. 1 never touches Numba's thread pool.
    progress
        Show a progress bar on long work. Needs tqdm.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> model = lp.fit(rng.normal(0.5, 1, 5000), rng.normal(0, 1, 5000))
    >>> model.predict([0.25, 1.65]).round(1)
    array([1., 2.])
    """
    schema, samples, rows = read_samples(
        numerator, denominator, numerator_weights, denominator_weights
    )
    options = read_options(
        schema,
        degree=degree,
        bandwidth=bandwidth,
        kernel=kernel,
        trim=trim,
        start=start,
        method=method,
        workers=workers,
        progress=progress,
    )
    return DensityRatio(fit_samples(schema, samples, options), *rows)


def read_samples(
    numerator: Any, denominator: Any, numerator_weights: Any, denominator_weights: Any
) -> tuple[Schema, Samples, tuple[np.ndarray, np.ndarray | None]]:
    """The schema, both samples, and all the denominator's rows and weights, zero or not."""
    tables = read_table(numerator, "numerator"), read_table(denominator, "denominator")
    schema, samples = common_schema(*tables), []
    for table, given in zip(tables, (numerator_weights, denominator_weights), strict=True):
        columns = schema.encode(table)
        weights = read_weights(given, columns.shape[1], table.label)
        if weights is not None and not 2**-100 < weights.max(initial=0) < 2**100:
            weights = np.ldexp(
                weights, -np.frexp(weights.max(initial=0))[1]
            )  # keeps squares finite
        shard = shard_of(columns, weights)
        check_rows(len(shard), table.label, weights is not None)
        samples.append(sample_of(shard, table is tables[0]))
    return schema, (samples[0], samples[1]), (columns, weights)


def fit_samples(schema: Schema, samples: Samples, options: Options) -> Fitted:
    """Tune and build the model. Rows are reached only through the samples' pilots and totals."""
    with progress_bar(options.progress, STAGES + 1, "fitting") as advance:
        start = options.start
        if callable(start):
            start = UserStart(start, _CheckedStart(start, schema))
        if options.bandwidth is None:
            fits = _fit_tuned(samples, options, start, advance)
        else:
            fits = _fit_given(schema, samples, options, options.bandwidth, start)
            advance(STAGES)
        is_large = options.bandwidth is None and sum(s.rows for s in samples) > _MOST_EXACT_ROWS
        ratio, rougher, gap = Ratio(fits[0]), Ratio(fits[1]), None
        if options.method == "blended" or (options.method == "auto" and is_large):
            blended, spacing, gap = blend(fits[0])
            ratio, rougher = (
                Ratio(blended),
                Ratio(place_anchors(fits[1], spacing, 8 if fits[1].widening else 1)),
            )
        overlap = measure_overlap(ratio, rougher.local, schema)
        advance(1)
    if overlap.message:
        warnings.warn(overlap.message, OverlapWarning, stacklevel=3)
    bandwidth = options.bandwidth
    if bandwidth is None:
        bandwidth = np.full(len(samples[0].low), np.inf)
        bandwidth[fits[0].view.axes] = fits[0].bandwidth
    if any(schema.levels):
        bandwidth = np.minimum.reduceat(bandwidth, schema.first_axes)
    is_tuned = options.degree is None
    return Fitted(schema, ratio, rougher, bandwidth, overlap, gap, is_tuned, options.progress)


def _fit_tuned(
    samples: Samples, options: Options, start: Any, advance: Any
) -> tuple[LocalFit, LocalFit]:
    pilots = samples[0].pilot, samples[1].pilot
    found = survey(*pilots)
    if options.round_windows:
        found = found.with_one_spread()
    x, y = (
        # A subsample meets only its share of each row's copies.
        replace(sample, copies=1 + (copies - 1) * sample.rows / len(sample.pilot))
        for sample, copies in zip(samples, count_copies(pilots, found.scaling), strict=True)
    )
    tuner = Tuner(
        (x, y),
        found,
        options.degree,
        options.kernel,
        options.trim,
        options.workers,
        options.round_windows,
    )
    fits = tuner.tune(start, advance)
    for pilot in pilots:
        pilot.forget()
    return fits


def _fit_given(
    schema: Schema, samples: Samples, options: Options, bandwidth: np.ndarray, start: Any
) -> tuple[LocalFit, LocalFit]:
    categories = [
        (schema.owners == i).nonzero()[0] for i, levels in enumerate(schema.levels) if levels
    ]
    view = given_view(samples, bandwidth, categories)
    check_terms(len(view.axes), options.degree or 0)
    if view.strata is not None and view.strata.any() and options.method == "blended":
        raise ValueError('with categorical columns, method="blended" needs bandwidth="auto"')
    if start not in ("auto", None):
        found = survey(samples[0].pilot, samples[1].pilot)
        view = replace(view, tilt=candidate_starts(start, samples, found, options.workers)[0].tilt)
    return fit_given(
        samples, view, bandwidth, options.degree, options.kernel, options.trim, options.workers
    )


@dataclass(frozen=True)
class _CheckedStart:
    """Calls a user's start on rows as the user knows them, and checks its answer."""

    function: Callable[[Any], Any]
    schema: Schema

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        if not columns.shape[1]:
            return np.empty(0)
        values = np.asarray(
            self.function(np.column_stack(self.schema.decode(columns))), dtype=float
        )
        if values.size != columns.shape[1]:
            raise ValueError(f"start gave shape {values.shape} for {columns.shape[1]:,} points")
        if bad := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
            raise ValueError(
                f"start gave {bad:,} negative or non-finite values; it must give a ratio"
            )
        return values.ravel()
