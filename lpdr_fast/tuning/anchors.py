"""Places the blend's anchors, closely enough that it stays near the exact fit."""

import math

import numpy as np

from ..engine.blended import BlendedFit
from ..engine.local import KERNELS, LocalFit
from ..engine.trees import build_tree, is_leaf, topmost
from ..engine.widening import window_radii
from ..kernels.solve import LEVERAGE, VALUE

_OVERLAP = 1.35  # anchors on both sides of a point cancel much of each other's error
_CHECKS = 128
_ROUNDS = 6


def place_anchors(fit: LocalFit, spacing: float, fewest_rows: int) -> BlendedFit:
    """An anchor at the centre of each cell of the pooled rows, `spacing` windows in radius."""
    view, pilots = fit.view, (fit.numerator.pilot, fit.denominator.pilot)
    places = np.hstack([view.coordinates(pilot.columns) for pilot in pilots])
    tree, _ = build_tree(places, 1 / fit.bandwidth, fewest_rows, fit.workers, 2 * spacing)
    low, high = tree.boxes[:, ::2], tree.boxes[:, 1::2]
    centres = ((low + high) / 2).T.copy()
    sizes = np.linalg.norm((high - low) / fit.bandwidth, axis=1) / 2
    radii = window_radii(centres, len(sizes), fit.bandwidth, fit.widening, fit.workers)[0]
    cells = topmost(tree, (sizes <= spacing * radii) | is_leaf(tree))
    # The start is needed at each anchor, so the other axes are put at the middle of the data.
    middle = fit.denominator.low
    if view.tilt is not None:
        middle = view.tilt.start.scaling.centre
    anchors = np.tile(middle[:, None], len(cells))
    anchors[view.axes] = centres[:, cells]
    return BlendedFit(fit, anchors, _OVERLAP * np.maximum(sizes[cells], 0.5 * spacing))


def _check_points(fit: LocalFit) -> np.ndarray:
    """Denominator rows spread over the whole sample, whatever the order of its rows."""
    columns = fit.denominator.pilot.columns
    places = fit.view.coordinates(columns)
    keys = np.einsum("a,ar->r", np.exp(np.sin(fit.view.axes)) / fit.bandwidth, places)
    ranks = np.linspace(0, len(keys), 2 * _CHECKS + 1)[1::2].astype(np.intp)
    return columns[:, np.argsort(keys)[np.unique(ranks)]]


def _least_variance(fit: LocalFit, points: np.ndarray, details: np.ndarray) -> np.ndarray:
    """The variance, a little understated, from the leverage: that needs no second pass."""
    power, cone = KERNELS[fit.kernel]
    power, half = power + cone, len(fit.bandwidth) / 2
    # The kernel's mean under its own weight, over the ball.
    mean_kernel = math.prod(k / (k + half) for k in range(power + 1, 2 * power + 1))
    value, variance, centring = np.maximum(details[VALUE], 0.1), 0.0, 0.0
    for sample in fit.numerator, fit.denominator:
        tilt = fit.view.tilt.at(points, sample.is_numerator, fit.workers) if fit.view.tilt else 1
        variance += tilt * value ** (2 - sample.is_numerator) / sample.size
        centring += value**2 / sample.size
    variance *= mean_kernel * details[LEVERAGE]
    return np.maximum(variance - centring, 0.2 * variance)


def blend(fit: LocalFit) -> tuple[BlendedFit, float, float]:
    """The blend, its spacing, and its gap to the exact fit in standard errors."""
    spacing = (0.17 - 0.008 * fit.degree) * len(fit.bandwidth) ** 0.5 + 1e-9
    if not len(fit.bandwidth):
        return place_anchors(fit, spacing, 1), spacing, 0.0
    points = _check_points(fit)
    details = fit.evaluate(points, 0, errors=False).details
    variance = _least_variance(fit, points, details)
    # Margins below the promised quarter. From degree 3 the understated variance is one as well.
    allowed = 0.21 if fit.degree < 3 else 0.245
    for attempt in range(_ROUNDS):
        blended = place_anchors(fit, spacing, max(8 >> attempt, 1) if fit.widening else 1)
        squares = np.nan_to_num(blended.values(points) - details[VALUE], nan=1e6) ** 2
        gap = float(max(np.mean(squares / variance), squares.sum() / variance.sum()) ** 0.5)
        if gap <= allowed:
            break
        # The gap falls about as the spacing to the power 1.5.
        spacing *= min(max((0.85 * allowed / gap) ** (1 / 1.5), 0.4), 0.75)
    return blended, spacing, gap
