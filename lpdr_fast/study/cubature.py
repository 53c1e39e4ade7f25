"""Integration over the unit cube: adaptive Gauss cells up to d = 2, Sobol points beyond.

SciPy's `cubature` will not serve: it misses a jump beside a cell's face, gives infinity when a node
meets an integrable pole, and keeps no nodes for the search for singularities to start from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.polynomial import legendre
from scipy.stats import qmc

from .checks import Array

Integrand = Callable[[Array], Array]

# The narrowest cell, and a probe's distance from its face in cell widths. Their product is
# the spacing of doubles at 1, so no probe ever rounds onto a face.
FINEST = 2.0**-40
_PROBE = 2.0**-12

# For each d: Gauss nodes on each axis, and first cells along an axis. The orders differ so
# that no node falls on a diagonal, where the integrand may be singular.
_LAYOUT = {1: ((6,), 64), 2: ((4, 5), 8)}


@dataclass(frozen=True)
class Nodes:
    """Where a function was evaluated, the volume each node stands for, and the values."""

    unit: Array
    volume: Array
    value: Array
    converged: bool = False

    @property
    def integral(self) -> float:
        """NaN or infinite only if the function is so on more than a negligible set."""
        finite = np.isfinite(self.value)
        if self.volume[~finite].sum() > 1e-9:
            return float(self.value[~finite].sum())
        return float(self.volume[finite] @ self.value[finite])


def sobol(d: int, count: int) -> Array:
    """The first `count` points of one fixed scrambled Sobol sequence, inside the open cube."""
    points = qmc.Sobol(d, seed=0).random_base2((count - 1).bit_length())
    return points[:count] + 2.0**-31


def explore(function: Integrand, d: int, *, rtol: float, max_evaluations: int) -> Nodes:
    """Place nodes until the integral is within `rtol` or the evaluations are spent."""
    if d not in _LAYOUT:
        unit = sobol(d, 2 ** (max_evaluations.bit_length() - 1))
        return Nodes(unit, np.full(len(unit), 1 / len(unit)), function(unit))

    offsets, weights, checks = _rule(d)
    first = _LAYOUT[d][1]
    low = np.indices((first,) * d).reshape(d, -1).T / first
    width = np.full_like(low, 1 / first)

    def visit(low: Array, width: Array) -> tuple[Array, Array, Array]:
        unit = low[:, None] + width[:, None] * offsets
        value = function(unit.reshape(-1, d)).reshape(len(low), -1)
        finite = np.where(np.isfinite(value), value, 0) * width.prod(axis=1, keepdims=True)
        error = np.column_stack([np.abs(finite @ check).sum(axis=1) for check in checks])
        return value, finite @ weights, error

    value, share, error = visit(low, width)
    cells_left = max_evaluations // len(offsets) - len(low)
    while True:
        allowed = rtol * abs(share.sum())
        reducible = np.where(width > FINEST, error, 0)
        worst = reducible.max(axis=1)
        if reducible.sum() <= allowed or cells_left < 2:
            break
        count = min(int((worst >= worst.max() / 8).sum()), cells_left // 2)
        split, kept = np.split(np.argsort(-worst), [count])
        step = width[split] * np.eye(d)[reducible[split].argmax(axis=1)] / 2
        halves = np.vstack([low[split], low[split] + step]), np.tile(width[split] - step, (2, 1))
        low, width, value, share, error = (
            np.concatenate([old[kept], new])
            for old, new in zip(
                (low, width, value, share, error), (*halves, *visit(*halves)), strict=True
            )
        )
        cells_left -= 2 * count

    gauss = weights > 0
    return Nodes(
        unit=(low[:, None] + width[:, None] * offsets[gauss]).reshape(-1, d),
        volume=np.outer(width.prod(axis=1), weights[gauss]).ravel(),
        value=value[:, gauss].ravel(),
        converged=bool(error.sum() <= allowed),
    )


@cache
def _rule(d: int) -> tuple[Array, Array, list[Array]]:
    """A cell's nodes (k, d), their weights (k,), and for each axis its error functionals."""
    lines, weights, along = zip(*map(_line_rule, _LAYOUT[d][0]), strict=True)
    across = [np.diag(w)[:, :-2] for w in weights]
    checks = [reduce(np.kron, [*across[:a], along[a], *across[a + 1 :]]) for a in range(d)]
    offsets = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, d)
    return offsets, reduce(np.kron, weights), checks


def _line_rule(order: int) -> tuple[Array, Array, Array]:
    """Gauss nodes on (0, 1) followed by two probes, their weights, and two error functionals.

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
