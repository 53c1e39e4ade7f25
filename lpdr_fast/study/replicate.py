"""One replicate: draw the data, call the estimator, and score its answer."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from . import losses
from .checkpoint import Key, Name, Task
from .checks import Array, Function, as_values, evaluate
from .designs import Design
from .domains import Domain
from .rates import normal_quantile
from .records import FIELDS

Loss = Callable[[Function, Function], float]
Outcome = tuple[Task, Array, str | None]  # the array has axes (targets, FIELDS); then any failure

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

    estimators: Mapping[Name, Callable[..., Any]]
    targets: tuple[str, ...]
    problem: Source
    truth: Function | float
    points: Array
    exact: Array
    losses: Mapping[str, str | Loss]
    domain: Domain
    grid: Grid | None
    confidence_level: float
    seed: int

    def __call__(self, task: Task) -> Outcome:
        data, rng = self._draw(task[1])  # a problem that cannot be drawn ends the study
        try:
            return task, self._apply(task[0], data, rng), None
        except Exception as error:
            blank = np.full((len(self.targets), len(FIELDS)), np.nan)
            return task, blank, f"{type(error).__name__}: {error}"

    def attempt(self, task: Task) -> Array:
        """As a call, but a failure is raised."""
        try:
            return self._apply(task[0], *self._draw(task[1]))
        except Exception as error:
            error.add_note(f"in {self.place(task)}")
            raise

    @staticmethod
    def place(task: Task) -> str:
        name, (n, m, replicate) = task
        return f"replicate {replicate} at n = {n}, m = {m}" + (f" of {name!r}" if name else "")

    def _draw(self, key: Key) -> tuple[tuple[Any, ...], np.random.Generator]:
        """Each estimator gets its own copy of the data, so none can alter another's."""
        # The streams depend on the key alone, so not on workers, order, or the other sizes.
        streams = np.random.SeedSequence(self.seed, spawn_key=key).spawn(2)
        data_rng, own_rng = map(np.random.default_rng, streams)
        return self.problem.sample(key[0], key[1], rng=data_rng), own_rng

    def _apply(self, name: Name, data: tuple[Any, ...], rng: np.random.Generator) -> Array:
        estimator = self.estimators[name]
        parameter = inspect.signature(estimator).parameters.get("rng")
        needs_rng = parameter is not None and parameter.default is parameter.empty
        return self._score(estimator(*data, **({"rng": rng} if needs_rng else {})))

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
