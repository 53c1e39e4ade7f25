"""Turns low-dimensional fits into the ratios that the engine runs, for one pair or a batch."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...data.samples import Samples
from ...engine.binning.cells import TOTALS, Cells
from ...engine.fitting.local import LocalFit
from ...engine.fitting.ratio import Ratio
from ...engine.formulas.formula import Builder
from ...engine.formulas.start import Start
from ...engine.moments.view import LocalView
from ...engine.moments.widening import Widening
from ...engine.options import Options
from ...starts.forms import AXIS
from ..ladder import AveragedWindow
from ..local import local_fit
from .stacking import take_pairs
from .trial import LowDimFits


def split_by_degree(fits: LowDimFits) -> Iterator[tuple[Hashable, LowDimFits]]:
    """Yields the pairs that have no local fit, and then those of each degree, each with a key.

    Groups with equal keys can be joined, and can share one model.
    """
    shares = fits.window.degree_shares
    degree_counts = np.where(fits.share > 0, np.count_nonzero(shares, axis=1), 0)
    for count in np.unique(degree_counts):
        key = fits.columns, count, shares.shape[1]
        yield key, take_pairs(fits, np.flatnonzero(degree_counts == count))


def ratios_of(
    fits: LowDimFits, samples: Samples, labels: Sequence[str], options: Options
) -> tuple[Ratio, Ratio]:
    """Returns the ratio and the rougher ratio, for one pair or for pairs of one degree."""
    start, local_start, rougher_start = (
        starts.start(fits.forms, fits.places, labels, options.start)
        for starts in (fits.start, fits.local_start, fits.rougher_start)
    )
    build = _single_fit if len(fits.pairs) == 1 else _batch_fit
    untrimmed = replace(options, trim=0.0)
    rougher_local = build(fits, samples, local_start, fits.rougher_window, untrimmed)
    rougher = Ratio(samples, rougher_start, rougher_local, options.workers)
    if not fits.share.any():
        return Ratio(samples, start, None, options.workers), rougher
    local = build(fits, samples, local_start, fits.window, options)
    if len(fits.pairs) > 1:
        return Ratio(samples, start, local, options.workers, fits.share), rougher
    # The two fits of one pair hold the same cells, so they share one object.
    local = replace(local, cells=rougher_local.cells)
    return Ratio(samples, start, local, options.workers, float(fits.share[0])), rougher


def bandwidth_of(fits: LowDimFits, width: int) -> np.ndarray:
    """Returns the first pair's bandwidth along each of the user's `width` columns, in its unit."""
    bandwidth, columns = np.full(width, np.inf), list(fits.columns)
    if fits.share[0]:
        scales = fits.forms.column_scale[0, AXIS, columns]
        bandwidth[np.take(fits.places, columns)] = scales * fits.window.bandwidth[0]
    return bandwidth


def _view(fits: LowDimFits, samples: Samples, start: Start, stretches: np.ndarray) -> LocalView:
    """Returns the view along the fits' axes, times `stretches` of shape (pairs, axes)."""
    b = Builder(fits.places)
    axes = [
        fits.forms.write(b, AXIS, column, stretch)
        for column, stretch in zip(fits.columns, stretches.T, strict=True)
    ]
    return LocalView(b.formula(axes), np.ones(len(axes)), start, samples[0].size / samples[1].size)


def _single_fit(
    fits: LowDimFits, samples: Samples, start: Start, window: AveragedWindow, options: Options
) -> LocalFit:
    view = _view(fits, samples, start, np.ones_like(window.bandwidth))
    denominator = fits.coarse.side_by_side.denominator
    return local_fit(samples, view, Cells(fits.cells.sums), denominator, window, options)


def _batch_fit(
    fits: LowDimFits, samples: Samples, start: Start, window: AveragedWindow, options: Options
) -> LocalFit:
    """Returns one local fit for many pairs.

    It can have only one bandwidth. That is 1, and each pair's axes are measured in its bandwidths.
    """
    stretches, ones = 1 / window.bandwidth, np.ones(len(fits.columns))
    sums = fits.cells.sums.copy()
    sums[:, TOTALS : TOTALS + len(ones)] *= stretches.T.repeat(fits.cells.counts, axis=1)
    shares = window.degree_shares[:, window.degree_shares.any(0)]
    denominator = fits.coarse.side_by_side.denominator
    return LocalFit(
        *samples,
        _view(fits, samples, start, stretches),
        degree=shares.shape[1] - 1,
        bandwidth=ones,
        scale=ones,
        kernel=options.kernel,
        trim=options.trim,
        widening=Widening.of(denominator, window.mass, stretches.T[..., None]),
        workers=options.workers,
        degree_shares=shares,
        cells=Cells(sums, fits.cells.offsets),
    )
