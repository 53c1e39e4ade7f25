"""Draws maps of log relative risk, alone or as small multiples."""

import math
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.transforms import ScaledTranslation, TransformedPath
from scipy.ndimage import distance_transform_edt, gaussian_filter

from .grids import with_edges

_MASK_COLOUR = "0.85"  # White would read as an average risk.
_CONTOUR_COLOURS = {"excess": "black", "deficit": "#004d40"}
_MANY_RINGS = 50  # An outline of this many rings, such as districts, is drawn with a thin line.
# The colour bar's arrows depend on whether a surface passes its lower end, and its upper end.
_ARROWS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}
_PANELS_ACROSS = 4
# These lengths are in inches.
_MAP_SIDE, _PANEL_SIDE = 5.0, 2.6
_AXIS_LABEL_HEIGHT, _LEGEND_LINE_HEIGHT = 0.5, 0.2


class Contour(NamedTuple):
    """The outline of the places where `margins`, which has the map's shape, is positive."""

    margins: np.ndarray
    side: str  # It is "excess" or "deficit".
    is_simultaneous: bool
    alpha: float


class Picture(NamedTuple):
    """Everything that is drawn of one map."""

    axes: tuple[np.ndarray, np.ndarray]  # These are the cells' centres along x and y.
    log_risk: np.ndarray  # It has the shape (len(y), len(x)), and is NaN where masked.
    contours: list[Contour]
    outline: list[np.ndarray]  # Each ring has the shape (vertices, 2), and the region on its left.
    limit: float  # The colours run from minus this to this.
    labels: tuple[str, str]
    aspect: float
    notes: list[str]
    title: str  # It names the time slice, and is empty on a map without times.

    @property
    def height_over_width(self) -> float:
        return self.aspect * np.ptp(self.axes[1]) / np.ptp(self.axes[0])


def draw_map(ax: Any, picture: Picture) -> Any:
    """Draws one map with its legend and colour bar, and returns the axes."""
    if ax is None:
        ax = _new_axes(picture)
    image = _draw_surface(ax, picture)
    if picture.title:
        ax.set_title(picture.title)
    ax.set_xlabel(picture.labels[0], parse_math=False)
    ax.set_ylabel(picture.labels[1], parse_math=False)
    below = ax.transAxes + ScaledTranslation(0, -_AXIS_LABEL_HEIGHT, ax.figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below, "borderaxespad": 0}
    ax.legend(loc="upper center", **place, **_legend([picture]))
    ax.figure.colorbar(image, ax=ax, **_colour_bar([picture]), **_make_room(ax))
    return ax


def draw_maps(figure: Any, pictures: list[Picture]) -> Any:
    """Draws a panel for each map, with one legend and one colour scale, and returns the figure."""
    count, limit = len(pictures), max(picture.limit for picture in pictures)
    pictures = [picture._replace(limit=limit) for picture in pictures]
    rows = math.ceil(count / max(_PANELS_ACROSS, math.isqrt(count) + 2))
    columns = math.ceil(count / rows)
    width, height = _sides(_PANEL_SIDE, pictures[0].height_over_width)
    figure = plt.figure() if figure is None else figure
    figure.clear()
    figure.set_layout_engine("constrained")
    # The extra inches are for the titles, the colour bar and the legend.
    figure.set_size_inches(max(columns * max(width, 1.8) + 2, 6), rows * (height + 0.4) + 1.5)
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for i, (ax, picture) in enumerate(zip(panels, pictures, strict=True)):
        image = _draw_surface(ax, picture)
        ax.set_title(picture.title, fontsize="small")
        is_lowest, is_leftmost = i + columns >= count, i % columns == 0
        ax.tick_params(labelsize="small", labelbottom=is_lowest, labelleft=is_leftmost)
        if is_lowest:
            ax.set_xlabel(picture.labels[0], parse_math=False)
        if is_leftmost:
            ax.set_ylabel(picture.labels[1], parse_math=False)
    figure.legend(loc="outside lower center", **_legend(pictures))
    figure.colorbar(image, ax=panels, shrink=0.8, **_colour_bar(pictures))
    return figure


def _draw_surface(ax: Any, picture: Picture) -> Any:
    """Draws the colours, contours, mask and outline, and returns the image of the colours.

    Each masked cell takes the values of the nearest cell that is shown. The layers are then cut at
    the outline, so their edge is as sharp as the region's however coarse the grid is.
    """
    x, y = map(with_edges, picture.axes)
    is_shown = ~np.isnan(picture.log_risk)
    steps_away, nearest = distance_transform_edt(~is_shown, return_indices=True)
    image = ax.imshow(
        picture.log_risk[*nearest],
        origin="lower",
        extent=(x[0], x[-1], y[0], y[-1]),
        cmap="RdBu_r",
        vmin=-picture.limit,
        vmax=picture.limit,
        interpolation="bilinear",
        interpolation_stage="data",
        aspect=picture.aspect,
    )
    layers = [image]
    for contour in picture.contours:
        if (contour.margins > 0).any():
            layers.append(_draw_contour(ax, x, y, contour.margins[*nearest], contour))
    # Next to a border, a cell may be masked only because its centre is outside.
    is_known = steps_away < 2 if picture.outline else is_shown
    if not is_known.all():
        layers.append(_draw_mask(ax, x, y, is_known))
    if picture.outline:
        _draw_outline(ax, picture.outline, layers)
    ax.ticklabel_format(useOffset=False, style="plain")
    inches = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi)
    ax.locator_params(axis="x", nbins=inches + 1, min_n_ticks=2 if inches else 1)
    return image


def _draw_contour(
    ax: Any, x: np.ndarray, y: np.ndarray, margins: np.ndarray, contour: Contour
) -> Any:
    colour, style, width = _pen(contour)
    padded = np.pad(margins, 1, mode="edge")
    lines = ax.contour(x, y, padded, [0], colors=colour, linestyles=style, linewidths=width)
    # A pale rim keeps a line visible on the darkest colours.
    lines.set_path_effects([withStroke(linewidth=width + 1, foreground="w", alpha=0.6)])
    return lines


def _draw_mask(ax: Any, x: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> Any:
    """Greys out the unknown cells. Blurring smooths the edge, but moves no cell across it."""
    blurred = gaussian_filter(is_known.astype(float), 1.5)
    cover = np.where(is_known, blurred.clip(0.52), blurred.clip(0, 0.48))
    padded = np.pad(cover, 1, mode="edge")
    return ax.contourf(x, y, padded, [-1, 0.5], colors=_MASK_COLOUR, zorder=2.1)


def _draw_outline(ax: Any, rings: list[np.ndarray], layers: list[Any]) -> None:
    """Draws the region's border, and cuts the `layers` off at it."""
    border = Path.make_compound_path(*(Path([*ring, ring[0]], closed=True) for ring in rings))
    for layer in layers:
        layer.set_clip_path(TransformedPath(border, ax.transData))
    width = 0.7 if len(rings) < _MANY_RINGS else 0.2
    ax.add_artist(PathPatch(border, fill=False, color="0.3", lw=width, zorder=2.2))


def _pen(contour: Contour) -> tuple[str, str, float]:
    """Returns the colour, style and width of a contour's line."""
    style, width = ("solid", 1.5) if contour.is_simultaneous else ("dashed", 0.7)
    return _CONTOUR_COLOURS[contour.side], style, width


def _legend(pictures: list[Picture]) -> dict[str, Any]:
    """Returns the keywords of one legend for all the maps, with the notes that they all have."""
    first = pictures[0]
    whole_map = "whole map, all times" if first.title else "whole map"
    handles: list[Any] = []
    for i, contour in enumerate(first.contours):
        scope = whole_map if contour.is_simultaneous else "pointwise"
        label = f"{contour.side}, p \u2264 {contour.alpha:g} {scope}"
        if not any((picture.contours[i].margins > 0).any() for picture in pictures):
            label += " (nowhere)"
        colour, style, width = _pen(contour)
        handles.append(Line2D([], [], color=colour, ls=style, lw=width, label=label))
    if not first.outline and any(np.isnan(picture.log_risk).any() for picture in pictures):
        handles.append(Patch(color=_MASK_COLOUR, label="too few controls"))
    notes = [note for note in first.notes if all(note in picture.notes for picture in pictures)]
    return {
        "handles": handles,
        "title": "\n".join(notes) or None,
        "ncols": 2,
        "frameon": False,
        "fontsize": "small",
        "title_fontsize": "small",
    }


def _colour_bar(pictures: list[Picture]) -> dict[str, Any]:
    """Returns the keywords of a colour bar, with an arrow at each end that a surface passes."""
    is_above = any((picture.log_risk > picture.limit).any() for picture in pictures)
    is_below = any((picture.log_risk < -picture.limit).any() for picture in pictures)
    return {"label": "log relative risk", "extend": _ARROWS[is_below, is_above]}


def _sides(longer: float, height_over_width: float) -> tuple[float, float]:
    """Returns the width and height of a map whose longer side is given."""
    return longer * min(1 / height_over_width, 1), longer * min(height_over_width, 1)


def _new_axes(picture: Picture) -> Any:
    """Returns axes in a new figure of the map's shape, with room for the legend and any title."""
    width, height = _sides(_MAP_SIDE, picture.height_over_width)
    text_lines = len(picture.notes) + (5 if picture.title else 4)
    height = max(height, 1.5) + _AXIS_LABEL_HEIGHT + _LEGEND_LINE_HEIGHT * text_lines
    return plt.subplots(figsize=(max(width + 2, 5.5), height), layout="compressed")[1]


def _make_room(ax: Any) -> dict[str, Any]:
    """Keeps the legend on the page if no layout engine does, and returns the colour bar's place."""
    if ax.figure.get_layout_engine() is not None:
        return {}
    slot, legend = ax.get_position(original=True), ax.get_legend().get_window_extent()
    room = min(legend.height / ax.figure.bbox.height + 0.02, slot.height / 2)
    ax.set_position([slot.x0, slot.y0 + room, slot.width, slot.height - room])
    shrink = max(ax.get_position().height / (slot.height - room), 0.5)
    return {"use_gridspec": False, "panchor": "S", "anchor": "SW", "shrink": shrink}
