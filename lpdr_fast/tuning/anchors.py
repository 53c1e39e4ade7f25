"""Places the blend's anchors, closely enough that it stays near the exact fit."""

import math

import numpy as np

from ..engine.blended import BlendedFit
from ..engine.local import KERNELS, LocalFit
from ..engine.ratio import LEVERAGE, VALUE
from ..engine.trees import build_tree, is_leaf, row_starts, topmost
from ..engine.view import Points
from ..engine.widening import window_radii
from . import policy


def place_anchors(fit: LocalFit, spacing: float) -> BlendedFit:
    """An anchor at the centre of each group of cells, or of rows, `spacing` windows in radius."""
    if fit.cells is None:
        points = fit.view.points(
            np.hstack([s.pilot.columns for s in (fit.numerator, fit.denominator)]), fit.workers
        )
    else:
        points = fit.cells.points(fit.view.odds)
    tree, order = build_tree(points.places, 1 / fit.bandwidth, 1, fit.workers, 2 * spacing)
    low, high = tree.boxes[:, ::2], tree.boxes[:, 1::2]
    centres = ((low + high) / 2).T.copy()
    sizes = np.linalg.norm((high - low) / fit.bandwidth, axis=1) / 2
    radii = window_radii(centres, len(sizes), fit.bandwidth, fit.widening, fit.workers)[0]
    nodes, start = topmost(tree, (sizes <= spacing * radii) | is_leaf(tree)), None
    if points.start is not None:
        starts = row_starts(tree)[nodes]
        start = np.exp(
            np.add.reduceat(np.log(points.start[order]), starts)
            / np.diff(starts, append=len(order))
        )
    reach = np.maximum(sizes, 0.5 * spacing * radii)[nodes]
    return BlendedFit(fit, Points(centres[:, nodes], start), policy.ANCHOR_OVERLAP * reach)


def _check_points(fit: LocalFit, columns: np.ndarray) -> Points:
    """Spread over all the rows given, whatever their order."""
    places = fit.view.axes.values(columns, fit.workers)
    keys = np.einsum("a,ar->r", np.exp(np.sin(np.arange(len(places)))) / fit.bandwidth, places)
    ranks = np.linspace(0, len(keys), 2 * policy.BLEND_CHECKS + 1)[1::2].astype(np.intp)
    return fit.view.points(columns[:, np.argsort(keys)[np.unique(ranks)]], fit.workers)


def _least_variance(fit: LocalFit, points: Points, details: np.ndarray) -> np.ndarray:
    """The variance, a little understated, from the leverage: that needs no second pass."""
    power, cone = KERNELS[fit.kernel]
    power, half = power + cone, len(fit.bandwidth) / 2
    # The kernel's mean under its own weight, over the ball.
    mean_kernel = math.prod(k / (k + half) for k in range(power + 1, 2 * power + 1))
    value, variance, centring = np.maximum(details[VALUE], 0.1), 0.0, 0.0
    for sample in fit.numerator, fit.denominator:
        tilt = fit.view.tilts(points.start, sample.is_numerator)
        variance += tilt * value ** (2 - sample.is_numerator) / sample.size
        centring += value**2 / sample.size
    variance *= mean_kernel * details[LEVERAGE]
    return np.maximum(variance - centring, 0.2 * variance)


def first_spacing(fit: LocalFit) -> float:
    return (0.17 - 0.008 * fit.degree) * len(fit.bandwidth) ** 0.5


def blend(fit: LocalFit, columns: np.ndarray) -> tuple[BlendedFit, float, float]:
    """The blend, its spacing, and its gap to the exact fit among `columns`, in standard errors."""
    spacing, points = first_spacing(fit), _check_points(fit, columns)
    details = fit.evaluate(points, 0, errors=False).details
    variance = _least_variance(fit, points, details)
    for _ in range(policy.BLEND_ROUNDS):
        blended = place_anchors(fit, spacing)
        squares = np.nan_to_num(blended.values(points) - details[VALUE], nan=1e6) ** 2
        gap = float(max(np.mean(squares / variance), squares.sum() / variance.sum()) ** 0.5)
        if gap <= policy.BLEND_GAP or (
            fit.cells is not None and len(blended.anchors) == len(fit.cells)
        ):
            break
        # The gap falls about as the spacing to the power 1.5.
        spacing *= min(max((0.85 * policy.BLEND_GAP / gap) ** (1 / 1.5), 0.4), 0.75)
    return blended, spacing, gap
