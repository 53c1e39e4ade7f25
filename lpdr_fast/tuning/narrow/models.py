"""Turns narrow fits into the ratios that the engine runs: one pair's, or a whole batch's."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...data.samples import Samples
from ...engine.cells import TOTALS, Cells
from ...engine.formula import Builder, Formula
from ...engine.local import LocalFit
from ...engine.options import Options
from ...engine.ratio import Ratio
from ...engine.start import Start
from ...engine.view import View
from ...engine.widening import Widening
from ...starts.forms import AXIS
from ..ladder import Window
from ..local import local_fit
from .stacking import taken
from .trial import NarrowFits


def _axes(fits: NarrowFits, stretches: np.ndarray) -> Formula:
    b = Builder(fits.places)
    pairs = zip(fits.columns, stretches.T, strict=True)
    return b.formula([fits.forms.write(b, AXIS, column, stretch) for column, stretch in pairs])


def _local_fit(
    fits: NarrowFits, samples: Samples, start: Start, window: Window, options: Options
) -> LocalFit:
    odds, ones = samples[0].size / samples[1].size, np.ones(len(fits.columns))
    if len(fits.pairs) == 1:
        view, cells = View(_axes(fits, ones[None]), ones, start, odds), Cells(fits.cells.sums)
        return local_fit(
            samples, view, cells, fits.coarse.side_by_side.denominator, window, options
        )
    # The pairs of a batch share a bandwidth, so each one's axes are measured in its own.
    stretches, sums = 1 / window.bandwidth, fits.cells.sums.copy()
    sums[:, TOTALS : TOTALS + len(ones)] *= stretches.T.repeat(fits.cells.counts, axis=1)
    shares = window.degree_shares[:, window.degree_shares.any(0)]
    return LocalFit(
        *samples,
        View(_axes(fits, stretches), ones, start, odds),
        shares.shape[1] - 1,
        ones,
        ones,
        options.kernel,
        options.trim,
        Widening.of(fits.coarse.side_by_side.denominator, window.mass, stretches.T[..., None]),
        options.workers,
        shares,
        Cells(sums, fits.cells.offsets),
    )


def ratios_of(
    fits: NarrowFits, samples: Samples, labels: Sequence[str], options: Options
) -> tuple[Ratio, Ratio]:
    """The fit and the rougher fit, for pairs that are `alike`."""
    start, local_start, rougher_start = (
        own.start(fits.forms, fits.places, labels, options.start)
        for own in (fits.start, fits.local_start, fits.rougher_start)
    )
    rough = _local_fit(fits, samples, local_start, fits.rougher_window, replace(options, trim=0.0))
    ratio = Ratio(samples, start, None, options.workers)
    if fits.share.any():
        local, share = _local_fit(fits, samples, local_start, fits.window, options), fits.share
        if len(share) == 1:
            local = replace(local, cells=rough.cells)
        ratio = replace(ratio, fit=local, share=share if len(share) > 1 else float(share[0]))
    return ratio, Ratio(samples, rougher_start, rough, options.workers)


def bandwidth_of(fits: NarrowFits, width: int) -> np.ndarray:
    """Of the first pair, for each of so many columns, in its unit."""
    found, columns = np.full(width, np.inf), list(fits.columns)
    if fits.share[0]:
        found[np.take(fits.places, columns)] = (
            fits.forms.column_scale[0, AXIS, columns] * fits.window.bandwidth[0]
        )
    return found


def alike(fits: NarrowFits) -> Iterator[tuple[Hashable, NarrowFits]]:
    """The pairs with no local fit, and then those of each degree. Like keys can be joined."""
    terms = np.count_nonzero(fits.window.degree_shares, axis=1) * (fits.share > 0)
    for own in np.unique(terms):
        key = fits.columns, own, fits.window.degree_shares.shape[1]
        yield key, taken(fits, (terms == own).nonzero()[0])
