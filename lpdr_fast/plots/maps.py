"""Draws maps of log relative risk, alone or as small multiples. Needs Matplotlib."""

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
_PANEL_SIDE, _PANELS_ACROSS = 2.6, 4  # of small multiples; the side is in inches


class Contour(NamedTuple):
    """The outline of the places where `margins`, of the map's shape, is positive."""

    margins: np.ndarray
    side: str  # "excess" or "deficit"
    is_simultaneous: bool
    alpha: float


class Picture(NamedTuple):
    """All that is drawn of one map."""

    axes: tuple[np.ndarray, np.ndarray]  # the cells' centres
    log_risk: np.ndarray  # (len(y), len(x)), with NaN where masked
    contours: list[Contour]
    outline: list[np.ndarray]  # rings of shape (vertices, 2), each with the region on its left
    limit: float
    labels: tuple[str, str]
    aspect: float
    notes: list[str]
    title: str  # the period, on a map over time

    @property
    def height_over_width(self) -> float:
        return self.aspect * np.ptp(self.axes[1]) / np.ptp(self.axes[0])


def draw_map(ax: Any, picture: Picture) -> Any:
    """Draw one map with its legend and colour bar. Returns the axes."""
    if ax is None:
        ax = _new_axes(picture.height_over_width, len(picture.notes) + 3 + bool(picture.title))
    image = _draw_surface(ax, picture)
    if picture.title:
        ax.set_title(picture.title)
    ax.set_xlabel(picture.labels[0], parse_math=False)
    ax.set_ylabel(picture.labels[1], parse_math=False)
    below = ax.transAxes + ScaledTranslation(0, -_AXIS_ROOM, ax.figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below, "borderaxespad": 0}
    ax.legend(loc="upper center", **place, **_legend([picture]))
    ax.figure.colorbar(image, ax=ax, **_colour_bar([picture]), **_make_room(ax))
    return ax


def draw_maps(figure: Any, pictures: list[Picture]) -> Any:
    """Draw a panel for each, with one legend and one scale of colours. Returns the figure."""
    first, limit = pictures[0], max(own.limit for own in pictures)
    pictures = [own._replace(limit=limit) for own in pictures]
    rows = -(-len(pictures) // max(_PANELS_ACROSS, int(len(pictures) ** 0.5 + 2)))
    columns = -(-len(pictures) // rows)
    width, height = _sides(_PANEL_SIDE, first.height_over_width)
    figure = plt.figure() if figure is None else figure
    figure.clear()
    figure.set_layout_engine("constrained")
    figure.set_size_inches(max(columns * max(width, 1.8) + 2, 6), rows * (height + 0.4) + 1.5)
    panels = []
    for i, picture in enumerate(pictures):
        panels.append(ax := figure.add_subplot(rows, columns, i + 1))
        image = _draw_surface(ax, picture)
        ax.set_title(picture.title, fontsize="small")
        is_lowest, is_leftmost = i + columns >= len(pictures), i % columns == 0
        ax.tick_params(labelsize="small", labelbottom=is_lowest, labelleft=is_leftmost)
        ax.set_xlabel(first.labels[0] * is_lowest, parse_math=False)
        ax.set_ylabel(first.labels[1] * is_leftmost, parse_math=False)
    figure.legend(loc="outside lower center", **_legend(pictures))
    figure.colorbar(image, ax=panels, shrink=0.8, **_colour_bar(pictures))
    return figure


def _draw_surface(ax: Any, picture: Picture) -> Any:
    """Returns the image of the colours.

    They and the contours run on past the last cells and are cut at the outline, so the edge is as
    sharp as the region's.
    """
    log_risk, outline, limit = picture.log_risk, picture.outline, picture.limit
    x, y = (np.r_[1.5 * a[0] - 0.5 * a[1], a, 1.5 * a[-1] - 0.5 * a[-2]] for a in picture.axes)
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
        aspect=picture.aspect,
    )
    layers = [image]
    for contour in picture.contours:
        if (contour.margins > 0).any():
            color, style, width = _pen(contour)
            margins = framed(contour.margins[*nearest])
            layers.append(
                ax.contour(x, y, margins, [0], colors=color, linestyles=style, linewidths=width)
            )
            # A pale rim keeps a line visible on the darkest colours.
            layers[-1].set_path_effects(
                [withStroke(linewidth=width + 1, foreground="w", alpha=0.6)]
            )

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
    ax.ticklabel_format(useOffset=False, style="plain")
    inches = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi)
    ax.locator_params(axis="x", nbins=inches + 1, min_n_ticks=2 if inches else 1)
    return image


def _pen(contour: Contour) -> tuple[str, str, float]:
    """The colour, style and width of its line."""
    style, width = ("solid", 1.5) if contour.is_simultaneous else ("dashed", 0.7)
    return _INKS[contour.side], style, width


def _legend(pictures: list[Picture]) -> dict[str, Any]:
    """The keywords of a legend for them all. A note is given if it holds for every one."""
    first, handles = pictures[0], list[Any]()
    for i, contour in enumerate(first.contours):
        whole = "whole map, all times" if first.title else "whole map"
        scope = whole if contour.is_simultaneous else "pointwise"
        label = f"{contour.side}, p \u2264 {contour.alpha:g} {scope}"
        label += (
            "" if any((own.contours[i].margins > 0).any() for own in pictures) else " (nowhere)"
        )
        color, style, width = _pen(contour)
        handles.append(Line2D([], [], color=color, ls=style, lw=width, label=label))
    if not first.outline and any(np.isnan(own.log_risk).any() for own in pictures):
        handles.append(Patch(color=_MASKED, label="too few controls"))
    notes = [note for note in first.notes if all(note in own.notes for own in pictures)]
    style_of_text = {"frameon": False, "fontsize": "small", "title_fontsize": "small"}
    return {"handles": handles, "title": "\n".join(notes) or None, "ncols": 2} | style_of_text


def _colour_bar(pictures: list[Picture]) -> dict[str, Any]:
    """The keywords of a colour bar, with an arrow at each end that the surfaces pass."""
    above = any((own.log_risk > own.limit).any() for own in pictures)
    below = any((own.log_risk < -own.limit).any() for own in pictures)
    return {"label": "log relative risk", "extend": _EXTEND[above][below]}


def _sides(longer: float, height_over_width: float) -> tuple[float, float]:
    return longer * min(1 / height_over_width, 1), longer * min(height_over_width, 1)


def _new_axes(height_over_width: float, legend_lines: int) -> Any:
    """In a figure of the map's shape, with space below for the legend."""
    width, height = _sides(_LONG_SIDE, height_over_width)
    size = max(width + 2, 5.5), max(height, 1.5) + _AXIS_ROOM + _LINE_ROOM * (legend_lines + 1)
    return plt.subplots(figsize=size, layout="compressed")[1]


def _make_room(ax: Any) -> dict[str, Any]:
    """Keeps the legend on the page where no layout engine does. Returns the colour bar's place."""
    if ax.figure.get_layout_engine() is not None:
        return {}
    slot, legend = ax.get_position(original=True), ax.get_legend().get_window_extent()
    room = min(legend.height / ax.figure.bbox.height + 0.02, slot.height / 2)
    ax.set_position([slot.x0, slot.y0 + room, slot.width, slot.height - room])
    shrink = max(ax.get_position().height / (slot.height - room), 0.5)
    return {"use_gridspec": False, "panchor": "S", "anchor": "SW", "shrink": shrink}
