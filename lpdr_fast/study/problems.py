"""Problems whose answer is known: two samples with a given ratio, or a regression."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ._checks import Array, Function, Seed, as_points, evaluate, whole_number
from .cubature import explore
from .designs import Design
from .shapes import Exponential, Shape


@dataclass(frozen=True)
class Problem:
    """Two samples: the denominator from `design`, the numerator from `shape` times `design`.

    `smoothness` is the ratio's Hölder exponent, and `point` is where its pointwise risk is of
    most interest: the cusp or the peak, if there is one.
    """

    name: str
    design: Design
    shape: Shape = field(repr=False)
    _: KW_ONLY
    point: tuple[float, ...]
    smoothness: float = np.inf

    @property
    def d(self) -> int:
        return self.design.d

    @property
    def truth(self) -> Function:
        """What `run` compares an estimator with, unless told otherwise: the ratio."""
        return self.ratio

    def ratio(self, points: ArrayLike) -> Array:
        """r = f/g at each row. Beyond the support, its formula is continued."""
        return self._differentiate((0,) * self.d, points)

    def derivative(self, multi_index: Sequence[int]) -> Callable[[ArrayLike], Array]:
        """A partial derivative of r, such as `(1, 0)`, as a function of points."""
        if np.shape(multi_index) != (self.d,):
            raise ValueError(f"a multi-index needs {self.d} entries, not {multi_index!r}")
        orders = tuple(whole_number(k, "a derivative's order", least=0) for k in multi_index)
        return partial(self._differentiate, orders)

    def numerator_density(self, points: ArrayLike) -> Array:
        density = self.design.density(points)
        live = density > 0
        density[live] *= self.ratio(as_points(points, self.d)[live])
        return density

    def denominator_density(self, points: ArrayLike) -> Array:
        return self.design.density(points)

    def sample(self, n: int, m: int | None = None, *, rng: Seed = None) -> tuple[Array, Array]:
        """`n` numerator rows and `m` denominator rows (`n` by default), each (rows, d)."""
        n = whole_number(n, "n")
        m = n if m is None else whole_number(m, "m")
        rng = np.random.default_rng(rng)
        return self._numerator(n, rng), self.design.sample(m, rng=rng)

    @cached_property
    def kl(self) -> float:
        """KL(f || g) in nats."""
        return self._expect(lambda r: r * np.log(r) - r + 1)

    def kl_bound(self, n: int, m: int | None = None) -> float:
        """The efficiency bound as a standard error: sqrt(Var log r(X) / n + Var r(Y) / m)."""
        n = whole_number(n, "n")
        m = n if m is None else whole_number(m, "m")
        numerator, denominator = self._kl_variances
        return float(np.sqrt(numerator / n + denominator / m))

    def rate(self, *, derivative_order: int = 0) -> float:
        """The minimax exponent 2(b - |k|)/(2b + d) of the squared error; 1 if r is smooth."""
        order = whole_number(derivative_order, "derivative_order", least=0)
        if order >= self.smoothness:
            raise ValueError(f"smoothness {self.smoothness} allows no derivative of order {order}")
        return 1 - (self.d + 2 * order) / (2 * self.smoothness + self.d)

    def regression(self, *, noise: float = 1.0) -> "Regression":
        """The regression problem with this design, and this ratio as its mean function."""
        return Regression(self.design, self.ratio, noise=noise)

    def _differentiate(self, orders: tuple[int, ...], points: ArrayLike) -> Array:
        return self.shape(as_points(points, self.d), orders) / self._mass

    def _numerator(self, n: int, rng: np.random.Generator) -> Array:
        batches, missing = [], n
        while missing:
            rows = self._proposals(missing, n)
            proposals = self.design.sample(rows, rng=rng)
            heights = self.shape(proposals, (0,) * self.d)
            if not ((heights >= 0) & (heights <= self.shape.top)).all():
                raise ValueError(f"the shape of {self.name} leaves [0, top = {self.shape.top}]")
            batches.append(proposals[self.shape.top * rng.random(rows) < heights][:missing])
            missing -= len(batches[-1])
        return np.concatenate(batches)

    def _proposals(self, missing: int, rows: int) -> int:
        return min(int(1.05 * missing * self.shape.top / self._mass) + 32, 2**18)

    @cached_property
    def _mass(self) -> float:
        volume, heights = self._heights()
        # Dividing by the rule's own total makes a constant shape's ratio exactly 1.
        return float(np.average(heights, weights=volume))

    @cached_property
    def _kl_variances(self) -> tuple[float, float]:
        return (
            self._expect(lambda r: r * (np.log(r) - self.kl) ** 2),
            self._expect(lambda r: (r - 1) ** 2),
        )

    def _expect(self, function: Callable[[Array], Array]) -> float:
        """The mean of function(r) under g."""
        volume, heights = self._heights()
        return float(volume @ function(np.maximum(heights / self._mass, np.finfo(float).tiny)))

    def _heights(self) -> tuple[Array, Array]:
        def height(unit: Array) -> Array:
            return self.shape(self.design.transform(unit), (0,) * self.d)

        nodes = explore(height, self.d, rtol=1e-9, max_evaluations=2**19)
        return nodes.volume, nodes.value


@dataclass(frozen=True)
class ShiftProblem(Problem):
    """N(shift, I) against N(0, I), where everything has a closed form."""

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


@dataclass(frozen=True)
class Regression:
    """Rows x from `design`, with responses truth(x) plus normal errors of deviation `noise`."""

    design: Design
    truth: Function = field(repr=False)
    _: KW_ONLY
    noise: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.noise < np.inf:
            raise ValueError(f"noise must be finite and non-negative, not {self.noise!r}")

    def sample(self, n: int, m: int | None = None, *, rng: Seed = None) -> tuple[Array, Array]:
        """The rows, of shape (n, d), and their responses, of shape (n,)."""
        if m not in (None, n):
            raise ValueError(f"a regression has one sample size, not n = {n} and m = {m}")
        rng = np.random.default_rng(rng)
        rows = self.design.sample(n, rng=rng)
        return rows, evaluate(self.truth, rows, "truth") + self.noise * rng.standard_normal(n)
