"""The fit at a given bandwidth, where at most the degree is left to choose."""

from dataclasses import replace
from functools import cache

import numpy as np

from ..data.samples import Samples, Shard
from ..engine.basis import count_terms, is_feasible
from ..engine.held_out import held_out_losses
from ..engine.local import LocalFit
from ..engine.options import Options
from ..engine.view import OwnAxes, View
from . import policy


def fit_given(samples: Samples, view: View, options: Options, spreads: np.ndarray) -> LocalFit:
    """`spreads` are those of the denominator's columns."""
    assert isinstance(view.axes, OwnAxes) and options.bandwidth is not None
    bandwidth = options.bandwidth[view.axes.columns]
    fit = LocalFit(
        *samples,
        view,
        options.degree or 0,
        bandwidth,
        # Monomials on a far larger scale than the data's would lose digits.
        np.minimum(bandwidth, spreads[view.axes.columns]),
        options.kernel,
        options.trim,
        None,
        options.workers,
    )
    return replace(fit, degree=_choose_degree(fit)) if options.degree is None else fit


def rougher_fit(fit: LocalFit) -> LocalFit:
    """Richer and narrower, so that its bias is small beside its noise."""
    degree, bandwidth = (
        _richer_degree(len(fit.scale), fit.degree),
        policy.ROUGHER_WIDTH * fit.bandwidth,
    )
    samples = fit.numerator, fit.denominator
    return LocalFit(
        *samples, fit.view, degree, bandwidth, fit.scale, fit.kernel, 0.0, None, fit.workers
    )


@cache
def _richer_degree(axes: int, degree: int) -> int:
    return degree + is_feasible(axes, degree + 1) + is_feasible(axes, degree + 2)


def _scored_rows(fit: LocalFit, rows: Shard) -> Shard:
    """An even subsample that does not depend on the order of the rows."""
    step = len(rows) // policy.SCORED_ROWS + 1
    if step == 1:
        return rows
    keys = np.einsum("a,ar->r", fit.view.metric, fit.view.axes.values(rows.columns))
    return rows.take(np.argsort(keys, kind="stable")[::step])


def _choose_degree(fit: LocalFit) -> int:
    """By held-out loss on the rows themselves: the window may be finer than any lattice."""
    x, y = fit.numerator.of_pilot(), fit.denominator.of_pilot()
    degrees = [g for g in range(5) if count_terms(len(fit.scale), g) <= policy.MOST_TERMS]
    fits = [replace(fit, numerator=x, denominator=y, degree=g, trim=0.0) for g in degrees]
    losses = held_out_losses(fits, _scored_rows(fit, x.pilot), _scored_rows(fit, y.pilot))
    return int(losses.argmin())
