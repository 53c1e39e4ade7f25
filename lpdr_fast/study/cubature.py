"""Integrates over the unit cube, by adaptive Gauss rules up to d = 2 and Sobol points beyond.

SciPy's `cubature` will not serve: it misses a jump beside a cell's face, gives infinity when a node
meets an integrable pole, and keeps no nodes for the search for singularities to start from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.stats import qmc

from .checks import Array

Integrand = Callable[[Array], Array]

# No cell is narrower than FINEST, and a probe lies _PROBE cell widths from its face. Their product
# is the spacing of doubles at 1, so no probe ever rounds onto a face.
FINEST = 2.0**-40
_PROBE = 2.0**-12

# In each dimension, a cell has this many Gauss nodes along each axis. The numbers differ so that no
# node falls on a diagonal, where the integrand may be singular.
_ORDERS = {1: (6,), 2: (4, 5)}
_FIRST_CELLS = {1: 64, 2: 8}  # Each axis starts with this many cells.
_SPLIT_FACTOR = 8  # Each round halves the cells whose error is within this factor of the worst.
_NEGLIGIBLE_VOLUME = 1e-9


@dataclass(frozen=True)
class Nodes:
    """The points at which a function was evaluated, the volume each stands for, and its values."""

    unit: Array
    volume: Array
    value: Array
    converged: bool = False

    @property
    def integral(self) -> float:
        """The integral. NaN and infinity count only if they fill more than a negligible volume."""
        finite = np.isfinite(self.value)
        if self.volume[~finite].sum() > _NEGLIGIBLE_VOLUME:
            return float(self.value[~finite].sum())
        return float(self.volume[finite] @ self.value[finite])


def sobol(d: int, count: int) -> Array:
    """Returns the first `count` points of one fixed scrambled Sobol sequence."""
    points = qmc.Sobol(d, seed=0).random_base2((count - 1).bit_length())
    # The points are multiples of 2^-30, so half a step keeps them inside the open cube.
    return points[:count] + 2.0**-31


class _Panels(NamedTuple):
    """The rectangular cells of an adaptive rule, and what the function gave in each."""

    low: Array  # (cells, d)
    width: Array  # (cells, d)
    value: Array  # (cells, nodes)
    integral: Array  # (cells,)
    error: Array  # (cells, d)


def explore(function: Integrand, d: int, *, rtol: float, max_evaluations: int) -> Nodes:
    """Places nodes until the integral is within `rtol` or the evaluations are spent."""
    if d not in _ORDERS:
        unit = sobol(d, 2 ** (max_evaluations.bit_length() - 1))
        return Nodes(unit, np.full(len(unit), 1 / len(unit)), function(unit))

    offsets, weights, _ = _rule(d)
    first = _FIRST_CELLS[d]
    low = np.indices((first,) * d).reshape(d, -1).T / first
    cells = _integrate(function, low, np.full_like(low, 1 / first))
    cells_left = max_evaluations // len(offsets) - len(low)
    while True:
        allowed = rtol * abs(cells.integral.sum())
        reducible = np.where(cells.width > FINEST, cells.error, 0)
        if reducible.sum() <= allowed or cells_left < 2:
            break
        worst = reducible.max(axis=1)
        count = min(int((worst >= worst.max() / _SPLIT_FACTOR).sum()), cells_left // 2)
        split, kept = np.split(np.argsort(-worst), [count])
        # Each cell is halved along the axis that has its largest error.
        low, width = cells.low[split], cells.width[split]
        step = width * np.eye(d)[reducible[split].argmax(axis=1)] / 2
        halves = _integrate(function, np.vstack([low, low + step]), np.tile(width - step, (2, 1)))
        fields = zip(cells, halves, strict=True)
        cells = _Panels(*(np.concatenate([old[kept], new]) for old, new in fields))
        cells_left -= 2 * count

    is_gauss = weights > 0  # The other nodes are probes.
    return Nodes(
        unit=(cells.low[:, None] + cells.width[:, None] * offsets[is_gauss]).reshape(-1, d),
        volume=np.outer(cells.width.prod(axis=1), weights[is_gauss]).ravel(),
        value=cells.value[:, is_gauss].ravel(),
        converged=bool(cells.error.sum() <= allowed),
    )


def _integrate(function: Integrand, low: Array, width: Array) -> _Panels:
    """Applies the rule to each cell, and estimates its error along each axis."""
    count, d = low.shape
    offsets, weights, error_rules = _rule(d)
    unit = low[:, None] + width[:, None] * offsets
    value = function(unit.reshape(-1, d)).reshape(count, -1)
    finite = np.where(np.isfinite(value), value, 0) * width.prod(axis=1, keepdims=True)
    error = np.column_stack([np.abs(finite @ rule).sum(axis=1) for rule in error_rules])
    return _Panels(low, width, value, finite @ weights, error)


@cache
def _rule(d: int) -> tuple[Array, Array, list[Array]]:
    """Returns a cell's nodes (k, d), their weights (k,), and each axis's error functionals."""
    lines, weights, along = zip(*map(_line_rule, _ORDERS[d]), strict=True)
    across = [np.diag(w)[:, :-2] for w in weights]
    errors = [reduce(np.kron, [*across[:a], along[a], *across[a + 1 :]]) for a in range(d)]
    offsets = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, d)
    return offsets, reduce(np.kron, weights), errors


def _line_rule(order: int) -> tuple[Array, Array, Array]:
    """Returns Gauss nodes and two probes on (0, 1), their weights, and two error functionals.

    Comparing two Gauss rules misses a jump between a face and the nearest node. So a probe
    sits beside either face, and the error is how far it lies from the nodes' polynomial.
    """
    roots, gauss = legendre.leggauss(order)
    probes = np.array([-1, 1]) * (1 - 2 * _PROBE)
    weights = np.concatenate([gauss / 2, [0, 0]])
    extrapolate = np.linalg.solve(
        legendre.legvander(roots, order - 1).T, legendre.legvander(probes, order - 1).T
    )
    residuals = np.vstack([-extrapolate, np.eye(2)]) * weights[0]
    return (np.concatenate([roots, probes]) + 1) / 2, weights, residuals
