"""Draws columns by their part in a change."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter

from .axes import axes_or_new

_COLOURS = {"moved": "#c8500a", "combined": "#e3944f", "follows": "#1f5fa8"}
_COLOURS |= dict.fromkeys(["appeared", "vanished", "retyped"], _COLOURS["moved"])


def plot_ranking(
    labels: Sequence[str],
    shares: Sequence[float],
    roles: Sequence[str],
    notes: Sequence[str],
    title: str,
    ax: Any,
) -> Any:
    ax = axes_or_new(ax, figsize=(7, 1.3 + 0.32 * len(labels)))
    colours = [_COLOURS.get(role, "0.55") for role in roles]
    bars = ax.barh(range(len(labels)), shares, color=colours)
    texts = ax.bar_label(bars, list(map(_short, notes)), padding=4, parse_math=False)
    for text, colour in zip(texts, colours, strict=True):
        text.set_color(colour)
    ax.set_yticks(range(len(labels)), list(map(_short, labels)), parse_math=False)
    ax.set(xlim=(0, 1.2 * max(shares, default=0) or 1), ylim=(len(labels) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="part in the change", title=title)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _short(text: str) -> str:
    return text if len(text) <= 36 else text[:35] + "…"
