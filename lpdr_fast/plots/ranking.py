"""Draws the columns of a drift report by their shares in the change."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter

from .axes import axes_or_new
from .text import shortened

_COLOURS = {"moved": "#c8500a", "combined": "#e3944f", "follows": "#1f5fa8"}
_COLOURS |= dict.fromkeys(["appeared", "vanished", "retyped"], _COLOURS["moved"])
_LONGEST_LABEL = 36


def plot_ranking(
    labels: Sequence[str],
    shares: Sequence[float],
    roles: Sequence[str],
    notes: Sequence[str],
    title: str,
    ax: Any,
) -> Any:
    """Draws a bar for each column, in its role's colour and with its note, and returns the axes."""
    labels = [shortened(label, _LONGEST_LABEL) for label in labels]
    notes = [shortened(note, _LONGEST_LABEL) for note in notes]
    ax = axes_or_new(ax, figsize=(7, 1.3 + 0.32 * len(labels)))
    colours = [_COLOURS.get(role, "0.55") for role in roles]
    bars = ax.barh(range(len(labels)), shares, color=colours)
    texts = ax.bar_label(bars, notes, padding=4, parse_math=False)
    for text, colour in zip(texts, colours, strict=True):
        text.set_color(colour)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(xlim=(0, 1.2 * max(shares, default=0) or 1), ylim=(len(labels) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="part in the change", title=title)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
