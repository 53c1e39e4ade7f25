"""Places the blend's anchors, closely enough that it stays near the exact fit."""

from dataclasses import replace

import numpy as np

from ..engine.blended import BlendedFit
from ..engine.held_out import least_variance
from ..engine.local import LocalFit
from ..engine.ratio import VALUE, Ratio
from ..engine.trees import build_tree, is_leaf, row_starts, topmost
from ..engine.view import Points
from ..engine.widening import window_radii
from . import policy


def place_anchors(fit: LocalFit, spacing: float | None = None) -> BlendedFit:
    """An anchor at the centre of each group of cells, or of rows, `spacing` windows in radius."""
    spacing = spacing or _first_spacing(fit)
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


def _first_spacing(fit: LocalFit) -> float:
    return (0.17 - 0.008 * fit.degree) * len(fit.bandwidth) ** 0.5


def refined(blend: BlendedFit, columns: np.ndarray) -> tuple[BlendedFit, float]:
    """Refined from the first spacing; and its gap to the exact fit among `columns`, in errors."""
    fit, found = blend.exact, list[tuple[BlendedFit, float]]()
    spacing, points = _first_spacing(fit), _check_points(fit, columns)
    details = fit.evaluate(points, 0, errors=False).details
    variance, allowed = least_variance(fit, points, details), policy.BLEND_GAP[fit.degree > 2]
    for _ in range(policy.BLEND_ROUNDS):
        blend = place_anchors(fit, spacing) if found else blend
        squares = np.nan_to_num(blend.values(points) - details[VALUE], nan=1e6) ** 2
        gap = float(max(np.mean(squares / variance), squares.sum() / variance.sum()) ** 0.5)
        # A fit on cells has a ripple as fine as they are, which is better left out.
        if fit.cells is not None and found and gap > policy.STALLED * found[-1][1]:
            break
        found.append((blend, gap))
        if gap <= allowed:
            break
        # The gap falls about as the spacing to the power 1.5.
        spacing *= min(max((0.85 * allowed / gap) ** (1 / 1.5), 0.5), 0.75)
    return found[-1]


def blended(
    ratio: Ratio, rougher: Ratio, columns: np.ndarray, first: BlendedFit | None = None
) -> tuple[Ratio, Ratio, float]:
    """Both fits, blended; and the gap, as `refined` gives it. The `first` anchors may be known."""
    fit, rough = ratio.local, rougher.local
    if fit is None or rough is None:
        return ratio, replace(rougher, fit=rough and place_anchors(rough)), 0.0
    blend, gap = refined(first or place_anchors(fit), columns)
    if gap > policy.WORST_BLEND_GAP and fit.cells is not None:
        return ratio, rougher, 0.0  # the fits are made on their cells at each point instead
    radii = blend.cell_radii * (fit.bandwidth / rough.bandwidth).max()
    return (
        replace(ratio, fit=blend),
        replace(rougher, fit=BlendedFit(rough, blend.anchors, radii)),
        gap * ratio.share**0.5,  # the gap shrinks with the share, and the error with its root
    )
