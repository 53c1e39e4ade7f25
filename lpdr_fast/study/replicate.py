"""Replicates: draw the data, call the estimator, and score its answer."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import losses
from .checkpoint import Key, Name, Task
from .checks import Array, Function, as_values, evaluate
from .designs import Design
from .domains import Domain
from .own import Family, answer
from .rates import normal_quantile
from .records import FIELDS

Loss = Callable[[Function, Function], float]

_BATCH_VALUES = 2**20  # of the samples and the estimates in one job
_TUNED_BATCH = 16  # replicates, which are fitted one after another


class Job(NamedTuple):
    names: tuple[Name, ...]
    size: tuple[int, int]
    replicates: list[int]


# The array has the axes (names, replicates, targets, FIELDS). Each failure's message follows.
Outcome = tuple[Job, Array, dict[Task, str]]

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

    def loss(self, name: str, values: Array) -> Array:
        """Of estimates whose last axis is that of the nodes."""
        gaps = NAMED_LOSSES[name][1](values, self.truth)
        return gaps.max(axis=-1) if name == "sup" else gaps @ self.weights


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
    families: list[Family]

    @cached_property
    def batched(self) -> tuple[Name, ...]:
        """The estimators that are run in batches. That needs every target at fixed points."""
        is_fixed = all(
            isinstance(loss, str) and self.grid is not None for loss in self.losses.values()
        )
        families = self.families if is_fixed and callable(self.truth) else []
        return tuple(name for family in families for name in family.members)

    def batch_size(self, size: tuple[int, int]) -> int:
        """Replicates in a job, which should be small in memory and soon finished."""
        nodes = len(self.grid.points) if self.losses and self.grid is not None else 0
        each = sum(size) * self.domain.d + (len(self.points) + nodes) * len(self.batched)
        most = _TUNED_BATCH if any(family.is_tuned for family in self.families) else _BATCH_VALUES
        return max(min(_BATCH_VALUES // each, most), 1)

    def __call__(self, job: Job) -> Outcome:
        shape = len(job.names), len(job.replicates), len(self.targets), len(FIELDS)
        scored, failed = np.full(shape, np.nan), {}
        left = self._score_batch(job, scored) if job.names == self.batched else [(0, 0)]
        for i, j in left:
            task = job.names[i], (*job.size, job.replicates[j])
            data = self._draw(task[1])  # a problem that cannot be drawn ends the study
            try:
                scored[i, j] = self._apply(task, data)
            except Exception as error:
                scored[i, j], failed[task] = np.nan, f"{type(error).__name__}: {error}"
        return job, scored, failed

    def _score_batch(self, job: Job, scored: Array) -> list[tuple[int, int]]:
        """Fills `scored`, and lists what failed. That is tried alone, for its own exception."""
        drawn = [self._draw((*job.size, number)) for number in job.replicates]
        first, left, count = 0, list[tuple[int, int]](), len(self.points)
        for family in self.families:
            names, failed = (
                range(first, first := first + len(family.members)),
                list(range(len(drawn))),
            )
            own = scored[names.start : names.stop].swapaxes(0, 1)
            with suppress(Exception):
                fits = family.fit(*map(list, zip(*drawn, strict=True)))
                if count:
                    own[:, :, :count] = self._compare(
                        answer(family.first, fits, self.points), own.shape[:2]
                    )
                if self.losses and self.grid is not None:
                    on_grid = answer(family.first, fits, self.grid.points, errors=False)
                    for i, loss in enumerate(self.losses.values(), count):
                        own[:, :, i, 0] = self.grid.loss(str(loss), on_grid).reshape(own.shape[:2])
                failed = list(map(fits.labels.index, fits.failures))
            left += itertools.product(names, failed)
        return left

    def attempt(self, task: Task) -> Array:
        """As a call, but a failure is raised."""
        try:
            return self._apply(task, self._draw(task[1]))
        except Exception as error:
            error.add_note(f"in {self.place(task)}")
            raise

    @staticmethod
    def place(task: Task) -> str:
        name, (n, m, replicate) = task
        return f"replicate {replicate} at n = {n}, m = {m}" + (f" of {name!r}" if name else "")

    def _stream(self, key: Key, number: int) -> np.random.Generator:
        # It depends on the key alone, so not on workers, batches, order, or the other sizes.
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*key, number)))

    def _draw(self, key: Key) -> tuple[Any, ...]:
        """Each call draws anew, so that no estimator can alter another's data."""
        return self.problem.sample(key[0], key[1], rng=self._stream(key, 0))

    def _apply(self, task: Task, data: tuple[Any, ...]) -> Array:
        estimator = self.estimators[task[0]]
        parameter = inspect.signature(estimator).parameters.get("rng")
        needs_rng = parameter is not None and parameter.default is parameter.empty
        return self._score(
            estimator(*data, **({"rng": self._stream(task[1], 1)} if needs_rng else {}))
        )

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

    def _compare(self, found: Any, batch: tuple[int, ...] = ()) -> Array:
        """The FIELDS of each point, after any axes of a `batch`."""
        shape = *batch, len(self.exact)

        def read(values: Any, name: str) -> Array:
            if batch and np.ndim(values := getattr(values, "value", values)):
                return np.reshape(values, shape)
            return as_values(values, len(self.exact), name)

        value = read(found, "the estimator")
        error = read(getattr(found, "standard_error", np.nan), "standard_error")
        if hasattr(found, "confidence_interval"):
            low, high = (
                read(end, "confidence_interval")
                for end in found.confidence_interval(self.confidence_level)
            )
        else:
            half = normal_quantile(self.confidence_level) * error
            low, high = value - half, value + half
        fields = (value - self.exact) ** 2, value, self.exact, error, low, high
        return np.stack(np.broadcast_arrays(*fields), axis=-1)

    def _losses(self, fitted: Function, truth: Function) -> list[float]:
        grid, on_grid = self.grid, None
        scores = []
        for loss in self.losses.values():
            if callable(loss):
                scores.append(float(loss(fitted, truth)))
                continue
            adaptive, _ = NAMED_LOSSES[loss]
            if grid is None:
                # Monte Carlo error dwarfs anything that a tighter tolerance would buy.
                scores.append(
                    adaptive(fitted, truth, self.domain, rtol=1e-3, max_evaluations=2**14)
                )
                continue
            if on_grid is None:
                on_grid = evaluate(fitted, grid.points.copy(), "the estimator")
            scores.append(float(grid.loss(loss, on_grid)))
        return scores
