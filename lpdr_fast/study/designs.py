"""Defines denominator densities g, each with an exact sampler. Each is also a domain for losses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..engine.options import whole_number
from .checks import Array, Seed, as_points
from .domains import Annulus, Box, Domain


@dataclass(frozen=True)
class Design(ABC):
    """A probability law on R^d, given as the image of the uniform law on the unit cube.

    A subclass defines `transform` and `density`. Off the unit cube, it also overrides `support`,
    `interior_point` and `boundary_point`.

    Parameters
    ----------
    d : int
        The dimension.
    """

    d: int

    def __post_init__(self) -> None:
        whole_number("d", self.d)

    @abstractmethod
    def transform(self, unit: Array) -> Array:
        """Turns uniform rows into rows with this law.

        Parameters
        ----------
        unit : ndarray of shape (rows, d)
            Points inside the unit cube.

        Returns
        -------
        ndarray of shape (rows, d)
            Their images.
        """

    @abstractmethod
    def density(self, points: ArrayLike) -> Array:
        """Returns the density g at each point.

        Parameters
        ----------
        points : array-like of shape (rows, d)
            A flat array is many points when d = 1, and otherwise one.

        Returns
        -------
        ndarray of shape (rows,)
            The density, which is zero outside the support.
        """

    @property
    def support(self) -> Domain:
        """Lebesgue measure on the set where the density is positive."""
        return Box(np.zeros(self.d), np.ones(self.d))

    @property
    def interior_point(self) -> tuple[float, ...]:
        """A point well inside the support."""
        return (0.5,) * self.d

    @property
    def boundary_point(self) -> tuple[float, ...]:
        """A point of the boundary where the normal lies along the first axis."""
        return (0.0, *self.interior_point[1:])

    def sample(self, rows: int, *, rng: Seed = None) -> Array:
        """Draws independent rows.

        Parameters
        ----------
        rows : int
            The number of rows.
        rng : int or numpy.random.Generator, optional
            A seed or generator.

        Returns
        -------
        ndarray of shape (rows, d)
            The sample.
        """
        return self._draw(np.random.default_rng(rng), whole_number("the sample size", rows))

    def place(self, unit: Array) -> tuple[Array, Array]:
        """Maps the unit cube onto this domain, for integration.

        Parameters
        ----------
        unit : ndarray of shape (rows, d)
            Points inside the unit cube.

        Returns
        -------
        points : ndarray of shape (rows, d)
            Their images.
        measure : ndarray of shape (rows,)
            All ones, since uniform points map to points that have this law.
        """
        return self.transform(unit), np.ones(len(unit))

    def _draw(self, rng: np.random.Generator, rows: int) -> Array:
        return self.transform(rng.random((rows, self.d)))


class Uniform(Design):
    """The uniform law on the unit cube.

    Parameters
    ----------
    d : int
        The dimension.
    """

    def transform(self, unit: Array) -> Array:
        return unit

    def density(self, points: ArrayLike) -> Array:
        points = as_points(points, self.d)
        return ((points >= 0) & (points <= 1)).all(axis=1).astype(float)


class Steps(Design):
    """A density on the unit cube that is 1.6 and 0.4 in turn, on ten slabs along the first axis.

    One of its jumps is at the interior point.

    Parameters
    ----------
    d : int
        The dimension.
    """

    _HEIGHTS: ClassVar[tuple[float, ...]] = (1.6, 0.4) * 5

    def transform(self, unit: Array) -> Array:
        slabs = len(self._HEIGHTS)
        masses = np.cumsum((0, *self._HEIGHTS)) / slabs
        first = np.interp(unit[:, 0], masses, np.linspace(0, 1, slabs + 1))
        return np.column_stack([first, unit[:, 1:]])

    def density(self, points: ArrayLike) -> Array:
        points = as_points(points, self.d)
        slab = np.digitize(points[:, 0], np.linspace(0, 1, len(self._HEIGHTS) + 1)[1:-1])
        return np.take(self._HEIGHTS, slab) * Uniform(self.d).density(points)


class Disc(Design):
    """The uniform law on the disc inscribed in the unit square, which has a curved boundary.

    Parameters
    ----------
    d : int
        Must be 2.
    """

    _INNER = 0.0

    def __post_init__(self) -> None:
        if self.d != 2:
            raise ValueError(f"a {type(self).__name__.lower()} needs d = 2, not {self.d!r}")

    @property
    def support(self) -> Annulus:
        return Annulus(inner=self._INNER, outer=0.5, centre=(0.5, 0.5))

    @property
    def boundary_point(self) -> tuple[float, ...]:
        return (0.0, 0.5)

    def transform(self, unit: Array) -> Array:
        return self.support.place(unit)[0]

    def density(self, points: ArrayLike) -> Array:
        region = self.support
        radius = np.linalg.norm(as_points(points, 2) - region.centre, axis=1)
        return ((radius >= region.inner) & (radius <= region.outer)) / region.area


class Ring(Disc):
    """A `Disc` with a hole of radius 0.2, so that the support is not convex.

    Parameters
    ----------
    d : int
        Must be 2.
    """

    _INNER = 0.2

    @property
    def interior_point(self) -> tuple[float, ...]:
        return (0.15, 0.5)


class Gaussian(Design):
    """The standard normal law, whose density is not bounded away from zero.

    Parameters
    ----------
    d : int
        The dimension.
    """

    @property
    def support(self) -> Box:
        return Box(np.full(self.d, -np.inf), np.full(self.d, np.inf))

    @property
    def interior_point(self) -> tuple[float, ...]:
        return (0.0,) * self.d

    @property
    def boundary_point(self) -> tuple[float, ...]:
        raise ValueError("a Gaussian design has no boundary")

    def transform(self, unit: Array) -> Array:
        return ndtri(unit)

    def density(self, points: ArrayLike) -> Array:
        squares = (as_points(points, self.d) ** 2).sum(axis=1)
        return np.exp(-squares / 2) / (2 * np.pi) ** (self.d / 2)
