"""Draws how much of the variation in log r each of its parts accounts for."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter

from .axes import axes_or_new


def plot_shares(labels: Sequence[str], shares: Sequence[float], ax: Any) -> Any:
    """Draws a bar for each part, from the top down, and returns the axes."""
    ax = axes_or_new(ax, figsize=(8, 1.2 + 0.45 * max(len(labels), 1)))
    ax.barh(range(len(labels)), shares, color="C0")
    wrapped = [textwrap.fill(label, 48, max_lines=2, placeholder=" ...") for label in labels]
    ax.set_yticks(range(len(labels)), wrapped, parse_math=False)
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("share of the variation in log r")
    if not labels:
        ax.text(0.5, 0.5, "No difference was found: r = 1", ha="center", transform=ax.transAxes)
    return ax
