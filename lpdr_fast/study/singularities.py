"""Decides whether a non-negative function F on the unit cube is bounded, and integrable.

Both depend only on how fast the level t grows as the volume of {F > t} shrinks. Multilevel
splitting measures that without knowing where the singular set is, or its shape: particles
are spread evenly over {F > t}, t rises to their upper quartile, and the survivors are copied
and spread again. Each level thus has a quarter of the volume of the one before.
"""

from typing import NamedTuple

import numpy as np

from .checks import Array
from .cubature import FINEST, Integrand, Nodes

_VOLUME_FACTOR = 4  # Each level has this many times less volume than the one before.
_INDEX_LEVELS = 8  # The growth index is measured over this many of the highest levels.
_SETTLING = 0.7  # Below a finite peak, later rises are at most this share of earlier ones.
_FEWEST_NODES = 64  # The particles start from at least this many of the highest nodes.
_REACH_FACTOR = 12  # A slice's width is this many times the median of the last moves.
_MOST_TRIALS = 100  # After this many rejections, a particle stays where it is.
_EDGE = 2.0**-53  # Particles keep this far from the cube's faces.


class _Climb(NamedTuple):
    levels: Array
    peak: float  # This is the largest finite value that was seen.
    is_flat: bool  # The last level came within the tolerance of the peak.


def growth_index(function: Integrand, nodes: Nodes) -> float:
    """Returns the a in t ~ volume^-a at the highest levels. The integral is finite if a < 1."""
    # Most functions are bounded, and a few particles are enough to show it.
    for particles in (128, 4096):
        levels, _, flat = _climb(function, nodes, particles=particles, max_levels=16, rtol=0.05)
        if flat:
            return 0.0
    span = min(_INDEX_LEVELS, len(levels) - 1)
    return float(np.log(levels[-1] / levels[-1 - span]) / (span * np.log(_VOLUME_FACTOR)))


def supremum(function: Integrand, nodes: Nodes, *, rtol: float) -> float:
    """Returns the largest value found, or infinity if the levels show no sign of settling."""
    d = nodes.unit.shape[1]
    levels, peak, flat = _climb(function, nodes, particles=512, max_levels=20 * d, rtol=rtol)
    if flat:
        return peak
    # Steps shrink geometrically below a finite peak, and keep their size even for a logarithm.
    span = max(len(levels) // 4, min(3, (len(levels) - 1) // 2))
    earlier, later = np.diff(levels[[-1 - 2 * span, -1 - span, -1]])
    return np.inf if later > _SETTLING * earlier else peak


def _climb(
    function: Integrand, nodes: Nodes, *, particles: int, max_levels: int, rtol: float
) -> _Climb:
    """Raises the level until the top is flat to `rtol`, or levels or precision run out."""
    rng = np.random.default_rng(0)
    order = np.flatnonzero(np.isfinite(nodes.value))
    order = order[np.argsort(-nodes.value[order])]
    # Start high, so that a tall bounded hill does not draw the particles off a thin spike,
    # but leave room to climb before doubles run out.
    count = int(np.searchsorted(nodes.volume[order].cumsum(), FINEST**0.5))
    top = order[: max(_FEWEST_NODES, count)]
    chosen = rng.choice(top, particles, p=nodes.volume[top] / nodes.volume[top].sum())
    unit, value = nodes.unit[chosen], nodes.value[chosen]
    level, peak = nodes.value[top[-1]], nodes.value[top[0]]
    reach = np.ones(unit.shape[1])
    levels = []
    poles = 0
    for _ in range(max_levels):
        for axis in 2 * list(range(len(reach))):  # Two sweeps spread the copies apart.
            moved, hits = _slice_step(function, unit, value, level, axis, reach[axis], rng)
            poles += hits
            reach[axis] = min(1, _REACH_FACTOR * np.median(moved))
        peak = max(peak, value.max())
        best = np.argsort(-value)[: particles // _VOLUME_FACTOR]
        level = value[best[-1]]
        levels.append(level)
        if peak - level <= rtol * peak:
            return _Climb(np.array(levels), float(peak), is_flat=True)
        # Doubles are running out once steps are this short, or land exactly on a pole.
        if (reach.min() < FINEST or poles > particles / 100) and len(levels) >= 3:
            break
        unit, value = unit[best].repeat(_VOLUME_FACTOR, axis=0), value[best].repeat(_VOLUME_FACTOR)
    return _Climb(np.array(levels), float(peak), is_flat=False)


def _slice_step(
    function: Integrand,
    unit: Array,
    value: Array,
    level: float,
    axis: int,
    reach: float,
    rng: np.random.Generator,
) -> tuple[Array, int]:
    """Moves each particle along `axis` within {F >= level}, in place, by slice sampling.

    Returns the distances moved, and how many trials met an infinite value.
    """
    start = unit[:, axis].copy()
    low = start - reach * rng.random(len(start))
    low, high = np.clip([low, low + reach], _EDGE, 1 - _EDGE)
    waiting, poles = np.arange(len(start)), 0
    for _ in range(_MOST_TRIALS):
        trial = unit[waiting]
        position = rng.uniform(low[waiting], high[waiting])
        trial[:, axis] = position
        trial_value = function(trial)
        poles += int(np.isinf(trial_value).sum())
        inside = np.isfinite(trial_value) & (trial_value >= level)
        unit[waiting[inside]], value[waiting[inside]] = trial[inside], trial_value[inside]
        # A rejected trial becomes the new end of its slice.
        below = position < start[waiting]
        low[waiting[below]], high[waiting[~below]] = position[below], position[~below]
        waiting = waiting[~inside]
        if not waiting.size:
            break
    return np.abs(unit[:, axis] - start), poles
