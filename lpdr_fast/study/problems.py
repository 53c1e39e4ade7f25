"""Defines problems of two samples whose density ratio is known."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ..engine.options import whole_number
from .checks import Array, Function, Seed, as_points
from .cubature import explore
from .designs import Design
from .regression import Regression
from .shapes import Exponential, Shape

_MOST_PROPOSALS = 2**18  # The rejection sampler draws at most this many rows at a time.


@dataclass(frozen=True)
class Problem:
    """A pair of laws: g is `design`, and f is proportional to `shape` times g.

    Take one from `PROBLEMS` or a factory, or make your own with `tilted`.

    Attributes
    ----------
    name : str
        What messages call the problem.
    design : Design
        The denominator's law, g.
    shape : callable
        The ratio before it is normalised.
    point : tuple of float
        Where the pointwise risk is of most interest: the cusp or the peak, if there is one.
    smoothness : float
        The ratio's Hölder exponent, which is infinite if it is smooth.
    """

    name: str
    design: Design
    shape: Shape = field(repr=False)
    _: KW_ONLY
    point: tuple[float, ...]
    smoothness: float = np.inf

    @property
    def d(self) -> int:
        """The dimension."""
        return self.design.d

    @property
    def truth(self) -> Function:
        """The ratio, which `run` compares an estimator with unless it is given another `truth`."""
        return self.ratio

    def ratio(self, points: ArrayLike) -> Array:
        """Returns r = f/g at each point. Outside the support, its formula is continued.

        Parameters
        ----------
        points : array-like of shape (rows, d)
            A flat array is many points when d = 1, and otherwise one.

        Returns
        -------
        ndarray of shape (rows,)
            The true ratio.
        """
        return self._differentiate((0,) * self.d, points)

    def derivative(self, multi_index: Sequence[int]) -> Callable[[ArrayLike], Array]:
        """Returns a partial derivative of r, such as that of order `(1, 0)`, as a function.

        Parameters
        ----------
        multi_index : sequence of d int
            The order along each axis.

        Returns
        -------
        callable
            Takes points of shape (rows, d), and gives an array of shape (rows,).
        """
        if np.shape(multi_index) != (self.d,):
            raise ValueError(f"a multi-index needs {self.d} entries, not {multi_index!r}")
        orders = tuple(whole_number("a derivative's order", k, least=0) for k in multi_index)
        return partial(self._differentiate, orders)

    def numerator_density(self, points: ArrayLike) -> Array:
        """Returns the density f at each point.

        Parameters
        ----------
        points : array-like of shape (rows, d)
            A flat array is many points when d = 1, and otherwise one.

        Returns
        -------
        ndarray of shape (rows,)
            The density, which is zero outside the support.
        """
        density = self.design.density(points)
        inside = density > 0
        density[inside] *= self.ratio(as_points(points, self.d)[inside])
        return density

    def denominator_density(self, points: ArrayLike) -> Array:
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
        return self.design.density(points)

    def sample(self, n: int, m: int | None = None, *, rng: Seed = None) -> tuple[Array, Array]:
        """Draws both samples.

        Parameters
        ----------
        n : int
            The numerator's rows.
        m : int, optional
            The denominator's rows; by default `n`.
        rng : int or numpy.random.Generator, optional
            A seed or generator.

        Returns
        -------
        numerator : ndarray of shape (n, d)
            Independent rows from f.
        denominator : ndarray of shape (m, d)
            Independent rows from g.
        """
        n = whole_number("n", n)
        m = n if m is None else whole_number("m", m)
        rng = np.random.default_rng(rng)
        return self._numerator(n, rng), self.design.sample(m, rng=rng)

    @cached_property
    def kl(self) -> float:
        """The divergence KL(f || g), in nats."""
        return self._expect(lambda r: r * np.log(r) - r + 1)

    def kl_bound(self, n: int, m: int | None = None) -> float:
        """Returns the standard error of an efficient estimate of `kl`.

        That is sqrt(Var log r(X) / n + Var r(Y) / m), where X is drawn from f and Y from g.

        Parameters
        ----------
        n : int
            The numerator's rows.
        m : int, optional
            The denominator's rows; by default `n`.

        Returns
        -------
        float
            The standard error, in nats.
        """
        n = whole_number("n", n)
        m = n if m is None else whole_number("m", m)
        numerator, denominator = self._kl_variances
        return float(np.sqrt(numerator / n + denominator / m))

    def rate(self, *, derivative_order: int = 0) -> float:
        """Returns the minimax exponent 2(b - |k|)/(2b + d) of the squared error, or 1 if smooth.

        Parameters
        ----------
        derivative_order : int, default 0
            The derivative's total order |k|, which must be below the smoothness b.

        Returns
        -------
        float
            The exponent a in risk ~ n^-a.
        """
        order = whole_number("derivative_order", derivative_order, least=0)
        if order >= self.smoothness:
            raise ValueError(f"smoothness {self.smoothness} allows no derivative of order {order}")
        return 1 - (self.d + 2 * order) / (2 * self.smoothness + self.d)

    def regression(self, *, noise: float = 1.0) -> Regression:
        """Returns the regression problem that has this design, and this ratio as its mean.

        Parameters
        ----------
        noise : float, default 1.0
            The standard deviation of the errors.

        Returns
        -------
        Regression
            Its estimators take rows and responses.
        """
        return Regression(self.design, self.ratio, noise=noise)

    def _differentiate(self, orders: tuple[int, ...], points: ArrayLike) -> Array:
        return self.shape(as_points(points, self.d), orders) / self._mass

    def _numerator(self, n: int, rng: np.random.Generator) -> Array:
        """Draws from f by rejection, with proposals from g."""
        accepted, missing = [], n
        while missing:
            rows = self._proposals(missing, n)
            proposals = self.design.sample(rows, rng=rng)
            heights = self.shape(proposals, (0,) * self.d)
            if not ((heights >= 0) & (heights <= self.shape.top)).all():
                raise ValueError(f"the shape of {self.name} leaves [0, top = {self.shape.top}]")
            accepted.append(proposals[self.shape.top * rng.random(rows) < heights][:missing])
            missing -= len(accepted[-1])
        return np.concatenate(accepted)

    def _proposals(self, missing: int, rows: int) -> int:
        """Returns how many proposals to draw: a few more than should give the `missing` rows."""
        return min(int(1.05 * missing * self.shape.top / self._mass) + 32, _MOST_PROPOSALS)

    @cached_property
    def _mass(self) -> float:
        """The mean of the shape under g, which normalises it."""
        volume, heights = self._heights()
        # Dividing by the rule's own total makes a constant shape's ratio exactly 1.
        mass = float(np.average(heights, weights=volume))
        if not (0 < mass < np.inf and heights.min() >= 0):
            raise ValueError(
                f"the shape of {self.name} must be finite, non-negative and not always zero"
            )
        return mass

    @cached_property
    def _kl_variances(self) -> tuple[float, float]:
        return (
            self._expect(lambda r: r * (np.log(r) - self.kl) ** 2),
            self._expect(lambda r: (r - 1) ** 2),
        )

    def _expect(self, function: Callable[[Array], Array]) -> float:
        """Returns the mean of function(r) under g."""
        volume, heights = self._heights()
        return float(volume @ function(np.maximum(heights / self._mass, np.finfo(float).tiny)))

    def _heights(self) -> tuple[Array, Array]:
        """Returns the weights of a quadrature rule for g, and the shape at its nodes."""

        def height(unit: Array) -> Array:
            return self.shape(self.design.transform(unit), (0,) * self.d)

        nodes = explore(height, self.d, rtol=1e-9, max_evaluations=2**19)
        return nodes.volume, nodes.value


@dataclass(frozen=True)
class ShiftProblem(Problem):
    """The problem of N(shift, I) against N(0, I), where everything has a closed form."""

    shape: Exponential = field(repr=False)

    @cached_property
    def kl(self) -> float:
        return float(np.dot(self.shape.slope, self.shape.slope) / 2)

    @cached_property
    def _mass(self) -> float:
        return 1.0

    @cached_property
    def _kl_variances(self) -> tuple[float, float]:
        return 2 * self.kl, float(np.expm1(2 * self.kl))

    def _numerator(self, n: int, rng: np.random.Generator) -> Array:
        return self.design.sample(n, rng=rng) + self.shape.slope
