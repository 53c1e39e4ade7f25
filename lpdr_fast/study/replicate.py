"""Runs replicates: draws their data, calls the estimators, and scores the answers."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import losses
from .checkpoint import Key, Name, Task
from .checks import Array, Function, as_values, evaluate
from .designs import Design
from .domains import Domain
from .local import Family, estimate_at
from .rates import normal_quantile
from .records import FIELDS

Loss = Callable[[Function, Function], float]

_BATCH_VALUES = 2**20  # A job holds about this many numbers, in its samples and estimates.
_TUNED_BATCH = 16  # A job has at most this many tuned replicates, which are slower.
_DATA_STREAM, _ESTIMATOR_STREAM = 0, 1  # Each replicate has these two streams of random numbers.


class Job(NamedTuple):
    """Some replicates of one size, for one estimator or for all the batched ones."""

    names: tuple[Name, ...]
    size: tuple[int, int]
    replicates: list[int]


class JobResult(NamedTuple):
    job: Job
    values: Array  # (names, replicates, targets, FIELDS)
    failures: dict[Task, str]  # Each has its exception's message.


# Each named loss has a function that finds it adaptively, and an integrand for fixed nodes.
NAMED_LOSSES = {
    "ise": (losses.integrated_squared_error, losses.squared_error),
    "iae": (losses.integrated_absolute_error, losses.absolute_error),
    "hellinger": (losses.squared_hellinger, losses.hellinger_error),
    "sup": (losses.supremum_error, losses.absolute_error),
}


class ProblemLike(Protocol):
    """The parts of a problem that `run` uses."""

    @property
    def design(self) -> Design: ...

    @property
    def truth(self) -> Function: ...

    def sample(self, n: int, m: int, *, rng: np.random.Generator) -> tuple[Any, ...]: ...


@dataclass(frozen=True)
class LossNodes:
    """Fixed nodes for the named losses, with their weights and the truth there."""

    points: Array
    weights: Array
    truth: Array

    def loss(self, name: str, values: Array) -> Array:
        """Returns the named loss of estimates whose last axis runs over the nodes."""
        _, integrand = NAMED_LOSSES[name]
        errors = integrand(values, self.truth)
        return errors.max(axis=-1) if name == "sup" else errors @ self.weights


# It is compared by identity, since joblib's Dask backend hangs on a callable that it cannot hash.
@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """Everything that a worker needs to run a `Job`, which it does by calling this."""

    estimators: Mapping[Name, Callable[..., Any]]
    targets: tuple[str, ...]
    problem: ProblemLike
    truth: Function | float
    points: Array
    exact: Array  # This is the truth at `points`, or the true number.
    losses: Mapping[str, str | Loss]
    domain: Domain
    grid: LossNodes | None
    confidence_level: float
    seed: int
    families: list[Family]

    @cached_property
    def batched(self) -> tuple[Name, ...]:
        """The estimators that are run in batches, which needs every target at fixed points."""
        is_fixed = all(
            isinstance(loss, str) and self.grid is not None for loss in self.losses.values()
        )
        families = self.families if is_fixed and callable(self.truth) else []
        return tuple(name for family in families for name in family.members)

    def batch_size(self, size: tuple[int, int]) -> int:
        """Returns how many replicates make a job that is small in memory and soon finished."""
        nodes = len(self.grid.points) if self.losses and self.grid is not None else 0
        each = sum(size) * self.domain.d + (len(self.points) + nodes) * len(self.batched)
        most = _TUNED_BATCH if any(family.is_tuned for family in self.families) else _BATCH_VALUES
        return max(min(_BATCH_VALUES // each, most), 1)

    def __call__(self, job: Job) -> JobResult:
        shape = len(job.names), len(job.replicates), len(self.targets), len(FIELDS)
        scored = np.full(shape, np.nan)
        failures = {}
        # A job that is not batched has just one estimator and one replicate.
        unscored = self._score_batch(job, scored) if job.names == self.batched else [(0, 0)]
        for i, j in unscored:
            key = (*job.size, job.replicates[j])
            task = job.names[i], key
            data = self._draw(key)  # A problem that cannot be drawn ends the study.
            try:
                scored[i, j] = self._apply(task, data)
            except Exception as error:
                scored[i, j] = np.nan
                failures[task] = f"{type(error).__name__}: {error}"
        return JobResult(job, scored, failures)

    def _score_batch(self, job: Job, scored: Array) -> list[tuple[int, int]]:
        """Fills `scored`, and returns the indices of the estimators and replicates that failed.

        The caller tries those one at a time, so that each has its own exception.
        """
        drawn = [self._draw((*job.size, number)) for number in job.replicates]
        failed: list[tuple[int, int]] = []
        first = 0
        for family in self.families:
            last = first + len(family.members)
            try:
                replicates = self._score_family(family, drawn, scored[first:last].swapaxes(0, 1))
            except Exception:
                replicates = list(range(len(drawn)))
            failed += itertools.product(range(first, last), replicates)
            first = last
        return failed

    def _score_family(self, family: Family, drawn: list[tuple[Any, ...]], out: Array) -> list[int]:
        """Fills `out` (replicates, members, targets, FIELDS), and lists failed replicates."""
        numerators, denominators = map(list, zip(*drawn, strict=True))
        fits = family.fit(numerators, denominators)
        batch, count = out.shape[:2], len(self.points)
        if count:
            out[:, :, :count] = self._compare(estimate_at(family.first, fits, self.points), batch)
        if self.losses and self.grid is not None:
            on_grid = estimate_at(family.first, fits, self.grid.points, errors=False)
            for i, loss in enumerate(self.losses.values(), count):
                out[:, :, i, 0] = self.grid.loss(str(loss), on_grid).reshape(batch)
        return list(map(fits.labels.index, fits.failures))

    def attempt(self, task: Task) -> Array:
        """Returns the scores of one replicate. Unlike a job, it lets an exception through."""
        try:
            return self._apply(task, self._draw(task[1]))
        except Exception as error:
            error.add_note(f"in {self.describe(task)}")
            raise

    @staticmethod
    def describe(task: Task) -> str:
        name, (n, m, replicate) = task
        return f"replicate {replicate} at n = {n}, m = {m}" + (f" of {name!r}" if name else "")

    def _stream(self, key: Key, number: int) -> np.random.Generator:
        # It depends on the key alone, so not on workers, batches, order, or the other sizes.
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*key, number)))

    def _draw(self, key: Key) -> tuple[Any, ...]:
        """Returns a replicate's data. It is drawn anew, so no estimator can alter another's."""
        return self.problem.sample(key[0], key[1], rng=self._stream(key, _DATA_STREAM))

    def _apply(self, task: Task, data: tuple[Any, ...]) -> Array:
        name, key = task
        estimator = self.estimators[name]
        parameter = inspect.signature(estimator).parameters.get("rng")
        if parameter is not None and parameter.default is parameter.empty:
            return self._score(estimator(*data, rng=self._stream(key, _ESTIMATOR_STREAM)))
        return self._score(estimator(*data))

    def _score(self, fitted: Any) -> Array:
        """Returns the FIELDS of each target, for what an estimator returned."""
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

    def _compare(self, answer: Any, batch: tuple[int, ...] = ()) -> Array:
        """Returns the FIELDS of each point, with shape (*batch, points, FIELDS)."""
        shape = *batch, len(self.exact)

        def read(values: Any, name: str) -> Array:
            if batch:
                values = getattr(values, "value", values)
                if np.ndim(values):
                    return np.reshape(values, shape)
            return as_values(values, len(self.exact), name)

        value = read(answer, "the estimator")
        error = read(getattr(answer, "standard_error", np.nan), "standard_error")
        if hasattr(answer, "confidence_interval"):
            low, high = (
                read(end, "confidence_interval")
                for end in answer.confidence_interval(self.confidence_level)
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
