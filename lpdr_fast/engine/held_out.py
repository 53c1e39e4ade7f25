"""The ratio at a sample's own rows, with and without each row, in closed form."""

import numpy as np

from ..kernels.solve import LEVERAGE, MASS
from .jets import jets_for
from .local import LocalFit, solve_design
from .ratio import Ratio
from .start import LogisticStart
from .sums import WeightedTree
from .trees import build_tree
from .widening import make_windows

_FLOOR = 0.05  # on r / r0, so that one numerator row in a noisy window cannot decide a logarithm


def held_out_ratios(
    ratio: Ratio, columns: np.ndarray, weights: np.ndarray, is_numerator: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """r fitted with each row, r fitted without it, and the row's degrees of freedom."""
    fit, local = ratio.local, ratio.fit.evaluate(columns, 0, errors=False)
    x, y = fit.numerator, fit.denominator
    sample = x if is_numerator else y
    share = np.minimum(weights * (sample.copies / sample.weight), 0.5)
    start = ratio.start_ratio(columns)
    odds = start * x.size / y.size
    other_class = (1 if is_numerator else odds) / (1 + odds)
    leverage = share * np.where(local.details[MASS] > 0, local.details[LEVERAGE], 0)
    if fit.view.tilt is not None:
        leverage *= fit.view.tilt.of_ratio(np.asarray(start), is_numerator)
    # A row with no denominator rows near it, within what chance explains, keeps the start.
    value = np.where(local.details[MASS] > 0, local.coefficients[0], 1)
    if is_numerator:
        without = (value - leverage) / (1 - share)
    else:
        without = value * (1 - share) / np.maximum(1 - leverage, 0.1)
    floor = _FLOOR if is_numerator else 0
    without = np.maximum(without, floor) * start
    if isinstance(ratio.start, LogisticStart):
        [features] = ratio.start.features(columns, jets_for((0,) * len(columns)))
        covariance = ratio.start.covariance_beyond(fit.view.axes, fit.degree, shrunk=True)
        spread = np.einsum("ip,ip->p", np.einsum("ij,jp->ip", covariance, features), features)
        spread[ratio.start.is_held(columns)] = 0
        pull = np.clip(spread * other_class * share * sample.size, 0, 1)
        without *= np.exp(-pull if is_numerator else pull)
        leverage += pull
    return np.maximum(value, floor) * start, without, np.minimum(leverage, 1) * other_class


def degrees_of_freedom(fit: LocalFit) -> float:
    """Of a tuned fit, from the cells that it widens its windows by; 0 for any other."""
    if fit.widening is None or not len(fit.bandwidth):
        return 0.0
    cells = fit.widening.cells[:, fit.widening.cells[-1] > 0]
    tree, order = build_tree(cells[: len(fit.bandwidth)], fit.view.metric, 16, 1)
    windows = make_windows(tree, fit.bandwidth, fit.unit, fit.widening, fit.workers)
    rows = cells[-1, order]
    design = WeightedTree(tree, rows, summarise=False)
    solved = solve_design(design, windows, fit.terms, fit.kernel, fit.workers)
    return float(np.minimum(rows * solved.out[LEVERAGE, : len(rows)], 1).sum())
