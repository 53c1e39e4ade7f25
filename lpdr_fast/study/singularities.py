"""Decide whether a non-negative function on the unit cube is bounded, and integrable.

Both depend only on how fast the level t grows as the volume of {F > t} shrinks. Multilevel
splitting measures that without knowing where the singular set is, or its shape: particles
are spread evenly over {F > t}, t rises to their upper quartile, and the survivors are copied
and spread again. Each level thus has a quarter of the volume of the one before.
"""

import numpy as np

from .checks import Array
from .cubature import FINEST, Integrand, Nodes

_SHRINK = 4


def growth_index(function: Integrand, nodes: Nodes) -> float:
    """The a in t ~ volume^-a at the highest levels. The integral is finite when a < 1."""
    # Most functions are bounded, and a few particles are enough to show it.
    for particles in (128, 4096):
        levels, _, flat = _climb(function, nodes, particles=particles, max_levels=16, rtol=0.05)
        if flat:
            return 0.0
    span = min(8, len(levels) - 1)
    return float(np.log(levels[-1] / levels[-1 - span]) / (span * np.log(_SHRINK)))


def supremum(function: Integrand, nodes: Nodes, *, rtol: float) -> float:
    """The largest value found, or infinity if the levels show no sign of settling."""
    d = nodes.unit.shape[1]
    levels, peak, flat = _climb(function, nodes, particles=512, max_levels=20 * d, rtol=rtol)
    if flat:
        return peak
    # Steps shrink geometrically below a finite peak, and keep their size even for a logarithm.
    span = max(len(levels) // 4, min(3, (len(levels) - 1) // 2))
    earlier, later = np.diff(levels[[-1 - 2 * span, -1 - span, -1]])
    return np.inf if later > 0.7 * earlier else peak


def _climb(
    function: Integrand, nodes: Nodes, *, particles: int, max_levels: int, rtol: float
) -> tuple[Array, float, bool]:
    """The levels, the largest finite value seen, and whether the top proved flat to `rtol`."""
    rng = np.random.default_rng(0)
    order = np.flatnonzero(np.isfinite(nodes.value))
    order = order[np.argsort(-nodes.value[order])]
    # Start high, so that a tall bounded hill does not draw the particles off a thin spike,
    # but leave room to climb before doubles run out.
    top = order[: max(64, int(np.searchsorted(nodes.volume[order].cumsum(), FINEST**0.5)))]
    chosen = rng.choice(top, particles, p=nodes.volume[top] / nodes.volume[top].sum())
    unit, value = nodes.unit[chosen], nodes.value[chosen]
    level, peak = nodes.value[top[-1]], nodes.value[top[0]]
    reach = np.ones(unit.shape[1])
    levels = []
    poles = 0
    for _ in range(max_levels):
        for axis in 2 * list(range(len(reach))):
            moved, hits = _slice_step(function, unit, value, level, axis, reach[axis], rng)
            poles += hits
            reach[axis] = min(1, 12 * np.median(moved))
        peak = max(peak, value.max())
        best = np.argsort(-value)[: particles // _SHRINK]
        level = value[best[-1]]
        levels.append(level)
        if peak - level <= rtol * peak:
            return np.array(levels), float(peak), True
        # Doubles are running out once steps are this short, or land exactly on a pole.
        if (reach.min() < FINEST or poles > particles / 100) and len(levels) >= 3:
            break
        unit, value = unit[best].repeat(_SHRINK, axis=0), value[best].repeat(_SHRINK)
    return np.array(levels), float(peak), False


def _slice_step(
    function: Integrand,
    unit: Array,
    value: Array,
    level: float,
    axis: int,
    reach: float,
    rng: np.random.Generator,
) -> tuple[Array, int]:
    """Move each particle along `axis` within {F >= level}, in place.

    Gives the distances moved, and how many trials met an infinite value.
    """
    start = unit[:, axis].copy()
    low = start - reach * rng.random(len(start))
    low, high = np.clip([low, low + reach], 2.0**-53, 1 - 2.0**-53)
    waiting, poles = np.arange(len(start)), 0
    for _ in range(100):
        trial = unit[waiting]
        trial[:, axis] = position = rng.uniform(low[waiting], high[waiting])
        found = function(trial)
        poles += int(np.isinf(found).sum())
        inside = np.isfinite(found) & (found >= level)
        unit[waiting[inside]], value[waiting[inside]] = trial[inside], found[inside]
        below = position < start[waiting]
        low[waiting[below]], high[waiting[~below]] = position[below], position[~below]
        waiting = waiting[~inside]
        if not waiting.size:
            break
    return np.abs(unit[:, axis] - start), poles
