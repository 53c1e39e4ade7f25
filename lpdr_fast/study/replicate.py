"""One replicate: draw the data, call the estimator, and score its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from . import losses
from ._checks import Array, Function, as_values, evaluate
from .checkpoint import Key
from .designs import Design
from .domains import Domain
from .rates import normal_quantile
from .results import FIELDS

Loss = Callable[[Function, Function], float]

# For each named loss: its adaptive form, and its integrand for use on fixed nodes.
NAMED_LOSSES = {
    "ise": (losses.integrated_squared_error, losses.squared_gap),
    "iae": (losses.integrated_absolute_error, losses.absolute_gap),
    "hellinger": (losses.squared_hellinger, losses.hellinger_gap),
    "sup": (losses.supremum_error, losses.absolute_gap),
}


class Source(Protocol):
    """What `run` needs of a problem."""

    @property
    def design(self) -> Design: ...

    @property
    def truth(self) -> Function: ...

    def sample(self, n: int, m: int, *, rng: np.random.Generator) -> tuple[Any, ...]: ...


@dataclass(frozen=True)
class Grid:
    """Fixed nodes for the named losses, with their weights and the truth there."""

    points: Array
    weights: Array
    truth: Array


# Compared by identity: joblib's Dask backend hashes the callable, and hangs if it cannot.
@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """Everything that a worker needs. `exact` is the truth at `points`, or the true number."""

    estimator: Callable[..., Any]
    needs_rng: bool
    problem: Source
    truth: Function | float
    points: Array
    exact: Array
    losses: Mapping[str, str | Loss]
    domain: Domain
    grid: Grid | None
    confidence_level: float
    seed: int

    def __call__(self, key: Key) -> tuple[Key, Array]:
        """The key, and an array with the axes (targets, FIELDS)."""
        n, m, replicate = key
        # The streams depend on the key alone, so not on workers, order, or the other sizes.
        streams = np.random.SeedSequence(self.seed, spawn_key=key).spawn(2)
        data_rng, own_rng = map(np.random.default_rng, streams)
        try:
            data = self.problem.sample(n, m, rng=data_rng)
            fitted = self.estimator(*data, **({"rng": own_rng} if self.needs_rng else {}))
            return key, self._score(fitted)
        except Exception as error:
            error.add_note(f"in replicate {replicate} at n = {n}, m = {m}")
            raise

    def _score(self, fitted: Any) -> Array:
        if not callable(self.truth):
            return self._compare(fitted)
        if not callable(fitted):
            raise TypeError(
                f"the estimator must return a function of points, such as model.predict, not "
                f"{type(fitted).__name__}; to study a single number, pass its true value as truth"
            )
        rows = np.full((len(self.losses), len(FIELDS)), np.nan)
        rows[:, 0] = self._losses(fitted, self.truth)
        if not len(self.points):
            return rows
        return np.vstack([self._compare(fitted(self.points.copy())), rows])

    def _compare(self, answer: Any) -> Array:
        count = len(self.exact)
        value = as_values(answer, count, "the estimator")
        error = as_values(getattr(answer, "standard_error", np.nan), count, "standard_error")
        if hasattr(answer, "confidence_interval"):
            ends = answer.confidence_interval(self.confidence_level)
            low, high = (as_values(end, count, "confidence_interval") for end in ends)
        else:
            half = normal_quantile(self.confidence_level) * error
            low, high = value - half, value + half
        return np.column_stack([(value - self.exact) ** 2, value, self.exact, error, low, high])

    def _losses(self, fitted: Function, truth: Function) -> list[float]:
        grid, on_grid = self.grid, None
        scores = []
        for loss in self.losses.values():
            if callable(loss):
                scores.append(float(loss(fitted, truth)))
                continue
            adaptive, gap = NAMED_LOSSES[loss]
            if grid is None:
                # Monte Carlo error dwarfs anything that a tighter tolerance would buy.
                scores.append(
                    adaptive(fitted, truth, self.domain, rtol=1e-3, max_evaluations=2**14)
                )
                continue
            if on_grid is None:
                on_grid = evaluate(fitted, grid.points.copy(), "the estimator")
            gaps = gap(on_grid, grid.truth)
            scores.append(float(gaps.max() if loss == "sup" else grid.weights @ gaps))
        return scores
