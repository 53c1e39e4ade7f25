"""The fit at a given bandwidth, where at most the degree is left to choose."""

from dataclasses import replace

import numpy as np

from ..data.samples import Samples
from ..engine.basis import count_terms
from ..engine.cells import Cells
from ..engine.lattice import Lattice, bin_samples
from ..engine.local import LocalFit
from ..engine.options import Options
from ..engine.scoring import HeldOutLoss
from ..engine.view import OwnAxes, View
from . import policy


def fit_given(samples: Samples, view: View, options: Options) -> LocalFit:
    assert isinstance(view.axes, OwnAxes) and options.bandwidth is not None
    axes, bandwidth = view.axes.columns, options.bandwidth[view.axes.columns]
    # Monomials on a far larger scale than the data's would lose digits.
    few = np.sort(samples[1].pilot.thinned(64).columns[axes], axis=1)
    extent = few[:, -1 - few.shape[1] // 16] - few[:, few.shape[1] // 16]
    unit = np.where((extent > 0) & (extent < 0.5 * bandwidth), extent, bandwidth)
    fit = LocalFit(
        *samples,
        view,
        options.degree or 0,
        bandwidth,
        unit,
        options.kernel,
        options.trim,
        None,
        options.workers,
    )
    return replace(fit, degree=_choose_degree(fit)) if options.degree is None else fit


def _choose_degree(fit: LocalFit) -> int:
    """By held-out loss on the rows themselves: the window may be finer than any lattice."""
    x, y = fit.numerator.of_pilot(), fit.denominator.of_pilot()
    view = replace(fit.view, odds=x.size / y.size)
    [[rows]] = bin_samples((x, y), [Lattice([view], [])], fit.workers)
    rows = Cells(rows.sums, fit.view.metric)
    order = np.argsort(np.einsum("a,ar->r", view.metric, rows.places), kind="stable")
    scored = []
    for sample, is_own in (x, order < x.rows), (y, order >= x.rows):
        step = sample.rows // policy.SCORED_ROWS + 1
        scored.append(step * rows.sums[:, :, order[is_own][::step]])
    sample_cells = Cells(np.concatenate(scored, axis=2), fit.view.metric)
    loss = HeldOutLoss(rows, x.copies, fit.kernel, 0.0, fit.workers, sample_cells)
    top = max(g for g in range(5) if count_terms(len(fit.unit), g) <= policy.MOST_GIVEN_TERMS)
    radii = np.ones((1, len(sample_cells)))
    return int(loss.of_windows(fit.bandwidth, fit.unit, radii, tuple(range(top + 1)))[0].argmin())
