"""Draws a map of log relative risk. Needs Matplotlib."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.transforms import ScaledTranslation, TransformedPath
from scipy.ndimage import distance_transform_edt, gaussian_filter

_MASKED = "0.85"  # white would read as an average risk
_INKS = {"excess": "black", "deficit": "#004d40"}
_EXTEND = ("neither", "min"), ("max", "both")
_LONG_SIDE = 5.0  # of a new map, in inches
_AXIS_ROOM, _LINE_ROOM = 0.5, 0.2  # inches for the x axis's labels, and for a line of the legend


class Contour(NamedTuple):
    """The outline of the places where `margins`, of the map's shape, is positive."""

    margins: np.ndarray
    side: str  # "excess" or "deficit"
    is_simultaneous: bool
    alpha: float


def draw_map(
    ax: Any,
    axes: tuple[np.ndarray, np.ndarray],
    log_risk: np.ndarray,
    contours: list[Contour],
    *,
    outline: list[np.ndarray],
    limit: float,
    labels: tuple[str, str],
    aspect: float,
    notes: list[str],
) -> Any:
    """Draw a surface of shape (len(y), len(x)), with NaN where masked. Returns the axes.

    `outline` holds rings of shape (vertices, 2), each with the region on its left. Colours and
    contours run on past the last cells and are cut at it, so the edge is as sharp as the region's.
    """
    x, y = (np.r_[1.5 * a[0] - 0.5 * a[1], a, 1.5 * a[-1] - 0.5 * a[-2]] for a in axes)
    if ax is None:
        ax = _new_axes(aspect * np.ptp(y) / np.ptp(x), len(notes) + 3)
    shown = ~np.isnan(log_risk)
    steps, nearest = distance_transform_edt(~shown, return_indices=True)

    def framed(surface: np.ndarray) -> np.ndarray:
        return np.pad(surface, 1, mode="edge")

    image = ax.imshow(
        log_risk[*nearest],
        origin="lower",
        extent=(x[0], x[-1], y[0], y[-1]),
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        interpolation="bilinear",
        interpolation_stage="data",
        aspect=aspect,
    )
    layers = [image]
    handles: list[Any] = []
    for contour in contours:
        color = _INKS[contour.side]
        style, width = ("solid", 1.5) if contour.is_simultaneous else ("dashed", 0.7)
        is_found = bool((contour.margins > 0).any())
        if is_found:
            margins = framed(contour.margins[*nearest])
            layers.append(
                ax.contour(x, y, margins, [0], colors=color, linestyles=style, linewidths=width)
            )
            # A pale rim keeps a line visible on the darkest colours.
            layers[-1].set_path_effects(
                [withStroke(linewidth=width + 1, foreground="w", alpha=0.6)]
            )
        scope = "whole map" if contour.is_simultaneous else "pointwise"
        label = f"{contour.side}, p \u2264 {contour.alpha:g} {scope}"
        label += "" if is_found else " (nowhere)"
        handles.append(Line2D([], [], color=color, ls=style, lw=width, label=label))

    # Next to a border, a cell may be masked only because its centre is outside.
    known = steps < 2 if outline else shown
    border = Path.make_compound_path(*(Path([*r, r[0]], closed=True) for r in outline))
    if not known.all():
        blurred = gaussian_filter(known * 1.0, 1.5)
        cover = framed(np.where(known, blurred.clip(0.52), blurred.clip(0, 0.48)))
        layers.append(ax.contourf(x, y, cover, [-1, 0.5], colors=_MASKED, zorder=2.1))
    if outline:
        for layer in layers:
            layer.set_clip_path(TransformedPath(border, ax.transData))
        width = 0.7 if len(outline) < 50 else 0.2
        ax.add_artist(PathPatch(border, fill=False, color="0.3", lw=width, zorder=2.2))
    else:
        handles += [Patch(color=_MASKED, label="too few controls")] * (not known.all())

    beyond = _EXTEND[bool((log_risk > limit).any())][bool((log_risk < -limit).any())]
    _label(ax, labels, handles, notes)
    ax.figure.colorbar(image, ax=ax, label="log relative risk", extend=beyond, **_make_room(ax))
    return ax


def _new_axes(height_over_width: float, legend_lines: int) -> Any:
    """In a figure of the map's shape, with space below for the legend."""
    width, height = (_LONG_SIDE * min(height_over_width**power, 1) for power in (-1, 1))
    size = max(width + 2, 5.5), max(height, 1.5) + _AXIS_ROOM + _LINE_ROOM * (legend_lines + 1)
    return plt.subplots(figsize=size, layout="compressed")[1]


def _label(ax: Any, labels: tuple[str, str], handles: list[Any], notes: list[str]) -> None:
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    ax.ticklabel_format(useOffset=False, style="plain")
    inches = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi)
    ax.locator_params(axis="x", nbins=inches + 1, min_n_ticks=2 if inches else 1)
    below = ax.transAxes + ScaledTranslation(0, -_AXIS_ROOM, ax.figure.dpi_scale_trans)
    ax.legend(
        handles=handles,
        title="\n".join(notes) or None,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=2,
        borderaxespad=0,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )


def _make_room(ax: Any) -> dict[str, Any]:
    """Keeps the legend on the page where no layout engine does. Returns the colour bar's place."""
    if ax.figure.get_layout_engine() is not None:
        return {}
    slot, legend = ax.get_position(original=True), ax.get_legend().get_window_extent()
    room = min(legend.height / ax.figure.bbox.height + 0.02, slot.height / 2)
    ax.set_position([slot.x0, slot.y0 + room, slot.width, slot.height - room])
    shrink = max(ax.get_position().height / (slot.height - room), 0.5)
    return {"use_gridspec": False, "panchor": "S", "anchor": "SW", "shrink": shrink}
