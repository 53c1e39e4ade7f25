"""Defines regions to integrate over, each as a map from the unit cube."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from .checks import Array


@runtime_checkable
class Domain(Protocol):
    """A measure on R^d: Lebesgue measure on a region, or the law of a design."""

    @property
    def d(self) -> int: ...

    def place(self, unit: Array) -> tuple[Array, Array]:
        """Maps rows of the open unit cube to points, and to the measure per unit of volume."""
        ...


@dataclass(frozen=True, init=False)
class Box:
    """Lebesgue measure between the corners `low` and `high`, which may be infinite.

    Parameters
    ----------
    low, high : float or array-like of shape (d,)
        The corners, with low < high on every axis.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        lows, highs = (np.atleast_1d(np.asarray(end, dtype=float)) for end in (low, high))
        if lows.ndim != 1 or lows.shape != highs.shape or not (lows.size and all(lows < highs)):
            raise ValueError(f"a box needs low < high on every axis, not {low!r} and {high!r}")
        object.__setattr__(self, "low", tuple(lows.tolist()))
        object.__setattr__(self, "high", tuple(highs.tolist()))

    @property
    def d(self) -> int:
        """The dimension."""
        return len(self.low)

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
            The map's Jacobian.
        """
        axes = [_stretch(*axis) for axis in zip(unit.T, self.low, self.high, strict=True)]
        coordinates, slopes = zip(*axes, strict=True)
        return np.column_stack(coordinates), np.prod(slopes, axis=0)


def _stretch(u: Array, low: float, high: float) -> tuple[Array, Array]:
    """Maps (0, 1) onto (low, high), and returns the images of `u` and the map's slope there."""
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * u, np.full(len(u), high - low)
    if np.isfinite(low):
        return low + u / (1 - u), 1 / (1 - u) ** 2
    if np.isfinite(high):
        return high - (1 - u) / u, 1 / u**2
    return 1 / (1 - u) - 1 / u, 1 / (1 - u) ** 2 + 1 / u**2


@dataclass(frozen=True, kw_only=True)
class Annulus:
    """Lebesgue measure between two circles in the plane, or on a disc if `inner` is 0.

    Parameters
    ----------
    inner, outer : float
        The radii.
    centre : (float, float), default (0, 0)
        The centre of both circles.
    """

    inner: float
    outer: float
    centre: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if not 0 <= self.inner < self.outer < np.inf:
            raise ValueError(f"radii need 0 <= inner < outer, not {self.inner} and {self.outer}")

    @property
    def d(self) -> int:
        """The dimension."""
        return 2

    @property
    def area(self) -> float:
        """The area between the circles."""
        return np.pi * (self.outer**2 - self.inner**2)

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
            The map's Jacobian.
        """
        radius = np.sqrt(self.inner**2 + unit[:, 0] * self.area / np.pi)
        angle = 2 * np.pi * unit[:, 1]
        offsets = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
        return offsets + self.centre, np.full(len(unit), self.area)


def as_domain(domain: Domain | tuple[ArrayLike, ArrayLike]) -> Domain:
    if isinstance(domain, Domain):
        return domain
    # A list is refused: [(0, 1), (2, 3)] reads equally well as corners or as ranges.
    if not isinstance(domain, tuple) or len(domain) != 2:
        raise TypeError(
            f"domain must be a tuple of corners (low, high), a region or a design, not {domain!r}"
        )
    return Box(*domain)
