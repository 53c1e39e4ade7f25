"""Draws a risk map."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from .result import RiskMap

_LEAST_LIMIT = float(np.log(2))  # so that a flat map looks flat
_MANY_CONTROLS = 10
_EXTEND = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}


def colour_limit(risk: RiskMap) -> float:
    """Places count by their controls, so empty ones cannot stretch the scale."""
    limit = _LEAST_LIMIT
    # A clear excess is kept on the scale even if it covers little of the map.
    excess = (risk.p_value <= 0.01) & (risk.n_controls >= _MANY_CONTROLS)
    for places, share in (risk.n_controls > 0, 0.96), (excess, 0.98):
        if places.any():
            size, weights = np.abs(risk.log_risk[places]), risk.n_controls[places]
            limit = max(limit, np.quantile(size, share, weights=weights, method="inverted_cdf"))
    return float(limit)


def plot_risk_map(
    risk: RiskMap, ax: Any, alpha: float, simultaneous: bool, limit: float | None
) -> Any:
    contours = [("pointwise", risk.significant(alpha, simultaneous=False), "p_value", "--", 0.8)]
    if simultaneous:
        contours.append(("whole map", risk.significant(alpha), "adjusted_p_value", "-", 1.6))
    if limit is None:
        limit = colour_limit(risk)
    elif not 0 < limit < np.inf:
        raise ValueError(f"limit must be a positive number, got {limit!r}")
    if ax is None:
        _, ax = plt.subplots(layout="compressed")
    half_x, half_y = (risk.x[1] - risk.x[0]) / 2, (risk.y[1] - risk.y[0]) / 2
    extent = risk.x[0] - half_x, risk.x[-1] + half_x, risk.y[0] - half_y, risk.y[-1] + half_y
    image = ax.imshow(
        risk.log_risk,
        origin="lower",
        extent=extent,
        cmap=plt.get_cmap("RdBu_r").with_extremes(bad="0.85"),  # white would read as no excess
        vmin=-limit,
        vmax=limit,
        interpolation="nearest",
        aspect=1 / np.cos(np.radians(risk.y.mean())) if risk.degrees else 1,
    )
    beyond = bool((risk.log_risk < -limit).any()), bool((risk.log_risk > limit).any())
    ax.figure.colorbar(image, ax=ax, label="log relative risk", extend=_EXTEND[beyond])
    outline = [np.vstack([ring.T, ring.T[:1]]) for ring in risk._rings]
    ax.add_collection(LineCollection(outline, colors="0.35", linewidths=0.7), autolim=False)
    # A border of ones closes the contours that reach the mask or the frame.
    x, y = np.r_[extent[0], risk.x, extent[1]], np.r_[extent[2], risk.y, extent[3]]
    handles = []
    for name, significant, field, style, width in contours:
        if significant.any():
            p_value = np.pad(np.nan_to_num(getattr(risk, field), nan=1), 1, constant_values=1)
            level = [alpha * (1 + 1e-9)]
            ax.contour(x, y, p_value, level, colors="k", linestyles=style, linewidths=width)
        label = f"p \u2264 {alpha:g}, {name}" + " (nowhere)" * (not significant.any())
        handles.append(Line2D([], [], color="k", ls=style, lw=width, label=label))
    ax.legend(
        handles=handles, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize="small"
    )
    ax.set(xlabel=str(risk.columns[0]), ylabel=str(risk.columns[1]))
    return ax
