"""Supplies the axes that a plot is drawn on."""

from typing import Any

import matplotlib.pyplot as plt


def axes_or_new(ax: Any, **figure: Any) -> Any:
    """Returns `ax`, or if that is None the axes of a new figure made with these keywords."""
    return plt.subplots(layout="constrained", **figure)[1] if ax is None else ax
