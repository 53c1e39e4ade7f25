"""Defines the twelve problems on which other packages' errors were measured.

Those errors belong to particular samples, so each problem here must keep drawing the same rows
from the same seed. That is why they have samplers of their own.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import ndtri

from .checks import Array, Function, as_points
from .designs import Design, Disc, Gaussian, Steps, Uniform
from .domains import Annulus, Box
from .problems import Problem
from .shapes import CustomShape


class Normal(Gaussian):
    """The standard normal law, drawn by NumPy's sampler."""

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        return rng.standard_normal((rows, self.d))


class LogNormal(Design):
    """The law on the positive half-line whose logarithm is standard normal."""

    @property
    def support(self) -> Box:
        return Box(0, np.inf)

    def transform(self, unit: Array) -> Array:
        return np.exp(ndtri(unit))

    def density(self, points: ArrayLike) -> Array:
        return stats.lognorm.pdf(as_points(points, 1)[:, 0], 1.0)

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        return np.exp(rng.standard_normal((rows, 1)))


class Comb(Steps):
    """A density on the unit interval that jumps 23 times, by a factor of five."""

    _HEIGHTS = (5 / 3, 1 / 3) * 12

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        slab = rng.choice(24, rows, p=np.tile([5, 1], 12) / 72)
        return ((slab + rng.random(rows)) / 24)[:, None]


class WideRing(Disc):
    """The uniform law between radii 0.4 and 1 about the origin."""

    @property
    def support(self) -> Annulus:
        return Annulus(inner=0.4, outer=1.0)

    @property
    def interior_point(self) -> tuple[float, ...]:
        return (-0.7, 0.0)

    @property
    def boundary_point(self) -> tuple[float, ...]:
        return (-1.0, 0.0)

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        angle, radius = 2 * np.pi * rng.random(rows), np.sqrt(0.16 + 0.84 * rng.random(rows))
        return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


class Towns(Gaussian):
    """Four dense towns in a thin countryside: a mixture of round normal laws in the plane."""

    _CENTRES = np.array([[0, 0], [3, 1], [1, 3], [-2, 2], [1, 1]])
    _SPREADS = np.array([0.3, 0.5, 0.2, 0.4, 2.0])
    _SHARES = np.array([0.3, 0.2, 0.15, 0.1, 0.25])

    def transform(self, unit: Array) -> Array:
        # The first coordinate picks a town, and is then rescaled to be uniform within that town.
        starts = self._SHARES.cumsum() - self._SHARES
        town = np.searchsorted(starts, unit[:, 0], "right") - 1
        within = np.clip((unit[:, 0] - starts[town]) / self._SHARES[town], 2**-53, 1 - 2**-53)
        return self._around(town, ndtri(np.column_stack([within, unit[:, 1]])))

    def density(self, points: ArrayLike) -> Array:
        offsets = as_points(points, 2)[:, None] - self._CENTRES
        return stats.norm.pdf(offsets, scale=self._SPREADS[:, None]).prod(axis=2) @ self._SHARES

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        return self._around(rng.choice(5, rows, p=self._SHARES), rng.standard_normal((rows, 2)))

    def _around(self, town: np.ndarray, scores: Array) -> Array:
        return self._CENTRES[town] + self._SPREADS[town, None] * scores


class RejectionProblem(Problem):
    """A problem whose numerator is drawn by rejection, from twice its rows at a time."""

    def _proposals(self, missing: int, rows: int) -> int:
        return 2 * rows


@dataclass(frozen=True)
class PairProblem(Problem):
    """A problem whose numerator is drawn from the SciPy distribution `law`."""

    law: Any = field(kw_only=True, repr=False)

    @cached_property
    def _mass(self) -> float:
        return 1.0

    def _numerator(self, n: int, rng: np.random.Generator) -> Array:
        return self.law.rvs(size=n, random_state=rng).reshape(n, self.d)


def _quotient(f: Any, g: Any, points: Array) -> Array:
    return np.exp(f.logpdf(points) - g.logpdf(points)).ravel()


def _pair(name: str, design: Design, f: Any, g: Any) -> Problem:
    shape = CustomShape(partial(_quotient, f, g), np.inf)
    return PairProblem(name, design, shape, point=design.interior_point, law=f)


def _by_rejection(name: str, design: Design, top: float, shape: Function) -> Problem:
    return RejectionProblem(name, design, CustomShape(shape, top), point=design.interior_point)


def _bump(z: Array, centre: list[float], width: float) -> Array:
    return np.exp(-((z - centre) ** 2).sum(1) / width)


_normal = stats.multivariate_normal

REFERENCE = (
    _pair("normal1", Normal(1), stats.norm(0.5), stats.norm()),
    _by_rejection("sine1", Uniform(1), 1.6, lambda z: 1 + 0.6 * np.sin(3 * np.pi * z[:, 0])),
    _by_rejection("comb1", Comb(1), 1.7, lambda z: 1 + 0.7 * np.cos(2 * np.pi * z[:, 0])),
    _pair("lognormal1", LogNormal(1), stats.lognorm(0.8, scale=1.5), stats.lognorm(1.0)),
    _by_rejection(
        "annulus2", WideRing(2), 2.2, lambda z: 1.2 + np.sin(2.5 * z[:, 0]) * np.cos(1.5 * z[:, 1])
    ),
    _by_rejection("bump2", Normal(2), 4, lambda z: 1 + 3 * _bump(z, [0.7, 0.3], 0.4)),
    _by_rejection("towns2", Towns(2), 3, lambda z: 1 + 2 * _bump(z, [2.5, 1], 2)),
    _pair("narrow2", Normal(2), _normal([0.3, 0], [[0.5, 0.2], [0.2, 0.6]]), _normal([0, 0])),
    _by_rejection("equal2", Normal(2), 1, lambda z: 1),
    _by_rejection(
        "saddle3", Uniform(3), 1.8, lambda z: 1 + 0.8 * np.sin(4 * z[:, 0] * z[:, 1] + 2 * z[:, 2])
    ),
    _pair("normal5", Normal(5), _normal(np.full(5, 0.3)), _normal(np.zeros(5))),
    _by_rejection(
        "sparse5", Normal(5), 1.8, lambda z: 1 + 0.8 * np.tanh(2 * z[:, 0]) * np.cos(z[:, 1])
    ),
)
