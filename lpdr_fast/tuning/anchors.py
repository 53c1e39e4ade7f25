"""Places the blend's anchors, closely enough that the blend stays near the exact fit.

A *spacing* is the radius of the region that one anchor serves, as a share of the window's radius.
"""

from dataclasses import replace

import numpy as np

from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.held_out import least_variance
from ..engine.fitting.local import LocalFit
from ..engine.fitting.ratio import VALUE, Ratio
from ..engine.moments.trees import build_tree, is_leaf, row_starts, topmost
from ..engine.moments.view import Points
from ..engine.moments.widening import window_radii
from . import policy

_ERROR_POWER = 1.5  # The blend's error falls about as the spacing to this power.
_AIM = 0.85  # A round aims at this share of the tolerance, so that it seldom just misses.
_SPACING_FACTORS = 0.5, 0.75  # A round multiplies the spacing by a factor between these.
_FAILED = 1e6  # This is the error at a point where either fit has no value.


def blended(
    ratio: Ratio, rougher: Ratio, rows: np.ndarray, first: BlendedFit | None
) -> tuple[Ratio, Ratio, float]:
    """Returns both ratios with blended local fits, and the blend's error in standard errors.

    That error is measured at some of the encoded `rows`. `first` is the blend at the first spacing,
    if it has been made already.
    """
    local, rougher_local = ratio.local, rougher.local
    if rougher_local is None:
        return ratio, rougher, 0.0
    if local is None:
        return ratio, replace(rougher, fit=place_anchors(rougher_local)), 0.0
    blend, error = _refined(first or place_anchors(local), rows)
    if error > policy.MOST_BLEND_ERROR and local.cells is not None:
        return ratio, rougher, 0.0  # Each point is then solved on the cells instead.
    radii = blend.cell_radii * (local.bandwidth / rougher_local.bandwidth).max()
    rougher_blend = BlendedFit(rougher_local, blend.anchors, radii)
    # In the model, the blend's error is multiplied by the share, and the noise by its root.
    return replace(ratio, fit=blend), replace(rougher, fit=rougher_blend), error * ratio.share**0.5


def place_anchors(fit: LocalFit, spacing: float | None = None) -> BlendedFit:
    """Returns the blend with an anchor at the centre of each small region of cells, or of rows."""
    spacing = spacing or _first_spacing(fit)
    if fit.cells is None:
        rows = np.hstack([fit.numerator.pilot.columns, fit.denominator.pilot.columns])
        points = fit.view.points(rows, fit.workers)
    else:
        points = fit.cells.points(fit.view.odds)
    tree, order = build_tree(points.places, 1 / fit.bandwidth, 1, fit.workers, 2 * spacing)
    low, high = tree.boxes[:, ::2], tree.boxes[:, 1::2]
    centres = ((low + high) / 2).T.copy()
    # Both kinds of radius are in bandwidths. A window is wider where the denominator is thin.
    node_radii = np.linalg.norm((high - low) / fit.bandwidth, axis=1) / 2
    radii = window_radii(centres, len(node_radii), fit.bandwidth, fit.widening, fit.workers)[0]
    nodes = topmost(tree, (node_radii <= spacing * radii) | is_leaf(tree))
    start = None
    if points.start is not None:  # An anchor takes the geometric mean of r0 over its region.
        firsts = row_starts(tree)[nodes]
        log_sums = np.add.reduceat(np.log(points.start[order]), firsts)
        start = np.exp(log_sums / np.diff(firsts, append=len(order)))
    reach = np.maximum(node_radii, 0.5 * spacing * radii)[nodes]
    return BlendedFit(fit, Points(centres[:, nodes], start), policy.ANCHOR_OVERLAP * reach)


def _first_spacing(fit: LocalFit) -> float:
    """Returns a first guess, which is closer for a higher degree. `_refined` corrects it."""
    return (0.17 - 0.008 * fit.degree) * len(fit.bandwidth) ** 0.5


def _check_points(fit: LocalFit, rows: np.ndarray) -> Points:
    """Returns a few of the rows, spread evenly over them whatever their order."""
    places = fit.view.axes.values(rows, fit.workers)
    # Rows are ranked along a direction with irrational slopes, so that few of them tie.
    direction = np.exp(np.sin(np.arange(len(places)))) / fit.bandwidth
    keys = np.einsum("a,ar->r", direction, places)
    ranks = np.linspace(0, len(keys), 2 * policy.BLEND_CHECKS + 1)[1::2].astype(np.intp)
    return fit.view.points(rows[:, np.argsort(keys)[np.unique(ranks)]], fit.workers)


def _refined(first: BlendedFit, rows: np.ndarray) -> tuple[BlendedFit, float]:
    """Returns a blend that is close enough to the exact fit, and its error in standard errors."""
    fit = first.exact
    points = _check_points(fit, rows)
    details = fit.evaluate(points, 0, errors=False).details
    variance = least_variance(fit, points, details)

    def error_of(blend: BlendedFit) -> float:
        squares = np.nan_to_num(blend.values(points) - details[VALUE], nan=_FAILED) ** 2
        return float(max(np.mean(squares / variance), squares.sum() / variance.sum()) ** 0.5)

    tolerance = policy.BLEND_TOLERANCE if fit.degree < 3 else policy.HIGH_DEGREE_BLEND_TOLERANCE
    blend, error = first, error_of(first)
    spacing = _first_spacing(fit)
    for _ in range(policy.MOST_BLEND_ROUNDS - 1):
        if error <= tolerance:
            break
        factor = (_AIM * tolerance / error) ** (1 / _ERROR_POWER)
        spacing *= float(np.clip(factor, *_SPACING_FACTORS))
        finer = place_anchors(fit, spacing)
        finer_error = error_of(finer)
        # A fit on cells has a ripple as fine as they are, which is better left out.
        if fit.cells is not None and finer_error > policy.STALLED_SHARE * error:
            break
        blend, error = finer, finer_error
    return blend, error
