"""Defines density ratios before normalisation, most of them with closed-form derivatives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import eval_hermitenorm

from .checks import Array, Function, evaluate

MultiIndex = tuple[int, ...]


class Shape(Protocol):
    """A non-negative function that is proportional to a problem's ratio."""

    @property
    def top(self) -> float:
        """An upper bound of the function over the design's support, for rejection sampling."""
        ...

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        """Returns a partial derivative at each point. Orders of zero give the function itself."""
        ...


@dataclass(frozen=True)
class CustomShape:
    """A shape that is given as any function of points, so that its derivatives are unknown."""

    function: Function
    top: float

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        if any(derivative):
            raise ValueError("this problem's ratio is a formula whose derivatives are not known")
        return evaluate(self.function, points, "shape")


@dataclass(frozen=True)
class Exponential:
    """The shape exp(slope . x - |slope|^2 / 2), which is the ratio of N(slope, I) to N(0, I)."""

    slope: tuple[float, ...]

    @property
    def top(self) -> float:
        return np.inf

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        slope = np.array(self.slope)
        return np.prod(slope**derivative) * np.exp(points @ slope - slope @ slope / 2)


@dataclass(frozen=True)
class Bump:
    """The shape 1 + height exp(-|x - centre|^2 / (2 width^2))."""

    centre: tuple[float, ...]
    width: float
    height: float

    @property
    def top(self) -> float:
        return 1 + self.height

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        z = (points - self.centre) / self.width
        bump = self.height * np.exp(-(z**2).sum(axis=1) / 2)
        if not any(derivative):
            return 1 + bump
        hermite = eval_hermitenorm(derivative, z).prod(axis=1)
        return bump * hermite / (-self.width) ** sum(derivative)


@dataclass(frozen=True)
class Waves:
    """The shape 1 + sum_j amplitude_j sin(2 pi frequency_j x + j), averaged over the axes."""

    frequencies: tuple[float, ...]
    amplitudes: tuple[float, ...]
    smoothness: float = np.inf

    @property
    def top(self) -> float:
        return 1 + sum(self.amplitudes)

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        order = sum(derivative)
        if order >= self.smoothness:
            raise ValueError(f"smoothness {self.smoothness} allows no derivative of order {order}")
        # Each term depends on one axis alone, so mixed derivatives select no column.
        columns = points[:, np.equal(derivative, order)]
        total = np.zeros_like(columns)
        for j, (cycles, size) in enumerate(zip(self.frequencies, self.amplitudes, strict=True)):
            speed = 2 * np.pi * cycles
            total += size * speed**order * np.sin(speed * columns + (j + order * np.pi / 2))
        constant = 1 if order == 0 else 0
        return constant + total.sum(axis=1) / points.shape[1]


@dataclass(frozen=True)
class Cusp:
    """The shape 1/2 + x_1 + height |x - centre|^power, on the unit cube.

    Without the slope, a local constant fit would have no first-order bias at the centre and
    would look as good as a local polynomial at a boundary or a jump.
    """

    centre: tuple[float, ...]
    power: float
    height: float

    @property
    def top(self) -> float:
        farthest = np.linalg.norm(np.maximum(self.centre, np.subtract(1, self.centre)))
        return 1.5 + self.height * float(farthest) ** self.power

    def __call__(self, points: Array, derivative: MultiIndex) -> Array:
        order = sum(derivative)
        offsets = points - self.centre
        radius = np.linalg.norm(offsets, axis=1)
        if order == 0:
            return 0.5 + points[:, 0] + self.height * radius**self.power
        # Derivatives are sums of terms c u^k radius^(power - order), u being the direction.
        terms = [(self.height, np.zeros(len(derivative), dtype=int))]
        for done, axis in enumerate(np.repeat(np.arange(len(derivative)), derivative)):
            step = np.eye(len(derivative), dtype=int)[axis]
            raised = [(c * (self.power - done - k.sum()), k + step) for c, k in terms]
            terms = raised + [(c * k[axis], k - step) for c, k in terms if k[axis]]
        away = radius > 0
        direction = offsets[away] / radius[away, None]
        angular = sum(c * (direction**k).prod(axis=1) for c, k in terms)
        value = np.full(len(points), 0.0 if order < self.power else np.nan)
        value[away] = angular * radius[away] ** (self.power - order)
        if order == derivative[0] == 1:
            value += 1  # This is the slope of the term x_1.
        return value
