"""The fit at a given bandwidth, where at most the degree is left to choose."""

from dataclasses import replace

import numpy as np

from ..data.samples import Sample, Shard
from ..engine.basis import MAX_TERMS, count_terms
from ..engine.local import LocalFit
from ..engine.rows import View
from ..engine.scaling import Scaling
from ..engine.sums import LEAF_SIZE, WeightedTree
from ..engine.trees import build_tree
from ..engine.widening import make_windows
from ..kernels.binning import TILTED
from .automatic import richer_degree
from .ladders import solve_ladders, stack_of
from .lattice import as_probabilities
from .loss import HeldOutLoss

_SCORED_ROWS = 10_000  # of each sample
_MOST_TUNED_TERMS = 35
_TOP_DEGREE = 4
_MOST_STRATA = 10**6  # each power of ten costs the first axis a digit


def given_view(
    samples: tuple[Sample, Sample], bandwidth: np.ndarray, categories: list[np.ndarray]
) -> View:
    """Constant columns, and those of infinite bandwidth, play no part.

    Nor do `categories`, the level axes of each categorical column, get terms. Each combination of
    levels is moved to a stretch of the first axis that no other one's windows reach.
    """
    x, y = samples
    low, high = np.minimum(x.low, y.low), np.maximum(x.high, y.high)
    used = (low < high) & (bandwidth < np.inf)
    strata, combinations = np.zeros(len(used)), 1
    for levels in categories:
        if used[levels].any():
            strata[levels], combinations = (
                combinations * np.arange(len(levels)),
                combinations * len(levels),
            )
    if not used.any() or (combinations == 1 and (low < high).all()):
        return View(used.nonzero()[0], 1 / bandwidth[used])
    if combinations > _MOST_STRATA:
        raise ValueError(
            f"the categories have {combinations:,} combinations; with a given bandwidth the limit "
            f"is {_MOST_STRATA:,}"
        )
    numeric = np.setdiff1d(used.nonzero()[0], np.concatenate([[], *categories]))
    axes = numeric if len(numeric) else used.nonzero()[0][:1]
    # Past these limits, on a constant column too, a window is empty.
    limits = Scaling(low - 1.001 * bandwidth, high + 1.001 * bandwidth, low, bandwidth)
    return View(
        axes, 1 / bandwidth[axes], limits, None, strata * (limits.high - limits.low)[axes[0]]
    )


def fit_given(
    samples: tuple[Sample, Sample],
    view: View,
    bandwidth: np.ndarray,
    degree: int | None,
    kernel: str,
    trim: float,
    workers: int,
) -> tuple[LocalFit, LocalFit]:
    """The fit, and the rougher fit that its bias-corrected intervals come from."""
    axes, bandwidth = view.axes, bandwidth[view.axes]
    # Monomials on a far larger scale than the data's would lose digits.
    few = np.sort(samples[1].pilot.thinned(64).columns[axes], axis=1)
    extent = few[:, -1 - few.shape[1] // 16] - few[:, few.shape[1] // 16]
    unit = np.where((extent > 0) & (extent < 0.5 * bandwidth), extent, bandwidth)
    fit = LocalFit(*samples, view, degree or 0, bandwidth, unit, kernel, trim, None, workers)
    if degree is None:
        fit = replace(fit, degree=_choose_degree(fit))
    richer = richer_degree(len(axes), fit.degree, MAX_TERMS)
    return fit, replace(fit, degree=richer, bandwidth=0.8 * bandwidth, trim=0.0)


def _row_sums(shard: Shard, is_numerator: bool, fit: LocalFit) -> np.ndarray:
    """What binning would give if each row had a cell to itself."""
    weight = np.ones(len(shard)) if shard.weights is None else shard.weights
    tilt = fit.view.tilt.of_shard(shard, is_numerator, fit.workers) if fit.view.tilt else 1.0
    return np.array([weight, weight * tilt, weight * tilt**2, (weight * tilt) ** 2, weight])


def _choose_degree(fit: LocalFit) -> int:
    """By held-out loss on the rows themselves: the window may be finer than any lattice."""
    samples, view = (fit.numerator.of_pilot(), fit.denominator.of_pilot()), fit.view
    x, y = (_row_sums(sample.pilot, sample.is_numerator, fit) for sample in samples)
    rows, places, scored = [], [], []
    for sample, sums in zip(samples, as_probabilities(x, y, samples, view.tilt), strict=True):
        columns = view.coordinates(sample.pilot.columns)
        tree, order = build_tree(columns, view.metric, LEAF_SIZE, fit.workers)
        rows.append(WeightedTree(tree, sums[TILTED, order]))
        step = sample.rows // _SCORED_ROWS + 1
        chosen = np.argsort(np.einsum("a,ar->r", view.metric, columns), kind="stable")[::step]
        places.append(columns[:, chosen])
        scored.append(step * sums[:, chosen])
    tree, order = build_tree(np.hstack(places), view.metric, 8, fit.workers)
    x, y = np.hstack([scored[0], 0 * scored[1]]), np.hstack([0 * scored[0], scored[1]])
    windows = make_windows(tree, fit.bandwidth, fit.unit, None, fit.workers)
    top = max(
        g for g in range(_TOP_DEGREE + 1) if count_terms(len(view.axes), g) <= _MOST_TUNED_TERMS
    )
    loss = HeldOutLoss(x, y)
    ladders = solve_ladders(
        rows, stack_of(tree, order, loss), windows, top, fit.kernel, 0.0, fit.workers
    )
    return int(loss.of_degrees(ladders, tuple(range(top + 1)))[0].argmin())
