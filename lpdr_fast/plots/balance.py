"""Draws balance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .axes import axes_or_new

_BALANCED = 0.1  # pooled standard deviations: the usual rule of thumb


def plot_balance(labels: Sequence[str], both: np.ndarray, cap: float | None, ax: Any) -> Any:
    """Each column's standardised difference in means, before and after. Returns the axes."""
    rows = np.arange(len(labels))
    ax = axes_or_new(ax, figsize=(6, 1.4 + 0.28 * len(rows)))
    ax.axvspan(-_BALANCED, _BALANCED, color="0.92", linewidth=0)
    ax.axvline(0, color="0.5", linewidth=0.8)
    # A column that parts the samples has no finite difference, and must not just vanish.
    edge = 1.15 * np.abs(both[np.isfinite(both)]).max(initial=1)
    before, after = both.clip(-edge, edge)
    ax.hlines(rows, before, after, color="0.75", linewidth=1)
    capped = "" if cap is None else f", capped at {cap:g}"
    ax.plot(before, rows, "o", color="C1", markerfacecolor="white", label="before")
    ax.plot(after, rows, "o", color="C0", label=f"after{capped}")
    names = np.char.add(labels, np.where(np.isinf(both).any(0), " (infinite)", ""))
    ax.set_yticks(rows, names, parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel("numerator minus denominator, in standard deviations")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax
