"""Draws the balance of each column before and after weighting, which is known as a Love plot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np


class _Panel(NamedTuple):
    title: str
    ideal: float
    good: tuple[float, float]  # The usual rule is 0.1 standard deviations; the others match it.


_PANELS = (
    _Panel("difference in means,\nin standard deviations", 0, (-0.1, 0.1)),
    _Panel("ratio of spreads", 1, (0.9, 1.1)),
    _Panel("distance between\ndistributions", 0, (0, 0.04)),
)


def plot_balance(
    labels: Sequence[str], rows: np.ndarray, measures: np.ndarray, after: str, note: str, ax: Any
) -> Any:
    """Draws three panels, or only the first if `ax` is given, and returns the first one's axes.

    `measures` has the shape (panels, 2, entries), with the figures before weighting first. Each
    entry is drawn in the row that `rows` gives it. `after` is the legend's name for the weighting.
    """
    axes = [ax]
    if ax is None:
        size = 7 + 0.075 * max(map(len, labels)), 1.7 + 0.26 * len(rows)
        axes = plt.subplots(1, 3, figsize=size, layout="constrained", width_ratios=[3, 2, 2])[1]
    for ax, panel, values in zip(axes, _PANELS, measures, strict=False):
        ax.axvspan(*panel.good, color="0.92", linewidth=0)
        ax.axvline(panel.ideal, color="0.5", linewidth=0.8)
        # A column that separates the samples has no finite difference, and must not just vanish.
        edge = 1.15 * np.abs(values[np.isfinite(values)]).max(initial=1)
        ends = values.clip(-edge, edge)
        ax.hlines(rows, *ends, color="0.75", linewidth=1)
        ax.plot(ends[0], rows, "o", color="C1", markerfacecolor="white", label="before")
        ax.plot(ends[1], rows, "o", color="C0", label=after)
        ax.locator_params("x", nbins=6)
        ax.set(xlabel=panel.title, ylim=(len(rows) - 0.5, -0.5), yticks=[])
    names = np.char.add(labels, np.where(np.isinf(measures[0]).any(0), " (infinite)", ""))
    axes[0].set_yticks(rows, names, parse_math=False)
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    if note and len(axes) > 1:
        axes[-1].set_title(note, loc="right", fontsize="small")
    elif note:  # Above a single panel, the legend leaves no room for a title.
        axes[0].set_ylabel(note, fontsize="small")
    return axes[0]
