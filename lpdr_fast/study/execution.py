"""Runs the replicates that are missing, in any order, and gathers them into studies."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from ..engine.progress import progress_bar
from .checkpoint import Checkpoint, Name, Task
from .checks import Array
from .records import FIELDS, Failure
from .replicate import Experiment, Job, JobResult
from .results import Study

Sizes = tuple[tuple[int, int], ...]

_PARALLEL_JOBS = 16  # In parallel, each size is cut into about this many batches at least.


def execute(
    experiment: Experiment,
    sizes: Sizes,
    replicates: int,
    workers: int,
    store: Checkpoint | None,
    progress: bool,
) -> dict[Name, Study]:
    """Returns each estimator's study, from the checkpoint's replicates and from new ones."""
    scores = _Scoreboard(experiment, sizes, replicates)
    if store is not None:
        saved = store.resume()
        _check_same_study(experiment, store, saved)
        scores.restore(saved)
    names = list(experiment.estimators)
    total = len(names) * len(sizes) * replicates
    with progress_bar(progress, total, "study", counted=True) as advance:
        advance(total - sum(map(np.count_nonzero, scores.missing.values())))
        jobs = _jobs(experiment, sizes, scores.missing, workers)
        for result in _run_jobs(experiment, jobs, workers):
            advance(scores.add(result, store))
    if len(scores.messages) == total:
        # Nothing was measured, so the first replicate is repeated to raise its exception.
        experiment.attempt((names[0], (*sizes[0], 0)))
    studies = {name: scores.study(name) for name in names}
    for name, study in studies.items():
        if study.failures:
            report = _report(name, study.failures, len(sizes) * replicates)
            warnings.warn(report, RuntimeWarning, stacklevel=3)
    return studies


class _Scoreboard:
    """Every estimator's scores, which are filled in as the replicates arrive."""

    def __init__(self, experiment: Experiment, sizes: Sizes, replicates: int) -> None:
        self.sizes, self.replicates, self.targets = sizes, replicates, experiment.targets
        shape = len(sizes), replicates, len(self.targets), len(FIELDS)
        self.values = {name: np.full(shape, np.nan) for name in experiment.estimators}
        # These mark the replicates that the checkpoint lacked.
        self.missing = {name: np.ones(shape[:2], dtype=bool) for name in experiment.estimators}
        self.messages: dict[Task, str] = {}

    def restore(self, saved: Mapping[Task, Array]) -> None:
        """Takes those of a checkpoint's replicates that this study asks for."""
        for (name, (n, m, replicate)), values in saved.items():
            if name in self.values and (n, m) in self.sizes and replicate < self.replicates:
                at = self.sizes.index((n, m)), replicate
                self.values[name][at] = values
                self.missing[name][at] = False

    def add(self, result: JobResult, store: Checkpoint | None) -> int:
        """Records and saves a job's new replicates, and returns how many there were."""
        job, count = result.job, 0
        self.messages |= result.failures
        size, numbers = self.sizes.index(job.size), np.array(job.replicates)
        for name, values in zip(job.names, result.values, strict=True):
            is_new = self.missing[name][size, numbers]
            self.values[name][size, numbers[is_new]] = values[is_new]
            count += int(is_new.sum())
            if store is not None:
                tasks = [(name, (*job.size, number)) for number in numbers[is_new].tolist()]
                rows = zip(tasks, values[is_new], strict=True)
                # A failure is not saved, so that a later call tries it again.
                store.append({task: row for task, row in rows if task not in result.failures})
        return count

    def study(self, name: Name) -> Study:
        failures = [
            Failure(*key, message)
            for (owner, key), message in self.messages.items()
            if owner == name
        ]
        failures.sort(key=lambda f: (self.sizes.index((f.n, f.m)), f.replicate))
        self.values[name].flags.writeable = False
        return Study(self.sizes, self.targets, self.values[name], tuple(failures))


def _jobs(
    experiment: Experiment, sizes: Sizes, missing: dict[Name, np.ndarray], workers: int
) -> list[Job]:
    """Returns the jobs. Batched estimators share one for many replicates; others get one each."""
    batched = experiment.batched
    unbatched = [name for name in missing if name not in batched]
    jobs = []
    for i, size in enumerate(sizes):
        for name in unbatched:
            numbers = np.flatnonzero(missing[name][i]).tolist()
            jobs += [Job((name,), size, [number]) for number in numbers]
        if batched:
            lacking = np.any([missing[name][i] for name in batched], axis=0)
            numbers = np.flatnonzero(lacking).tolist()
            step = experiment.batch_size(size)
            if workers != 1:
                step = min(step, len(numbers) // _PARALLEL_JOBS + 1)
            jobs += [
                Job(batched, size, numbers[k : k + step]) for k in range(0, len(numbers), step)
            ]
    # Sizes take turns, so that the bar's forecast holds and a partial run has some of each.
    return sorted(jobs, key=lambda job: job.replicates[0])


def _run_jobs(experiment: Experiment, jobs: list[Job], workers: int) -> Iterator[JobResult]:
    if workers == 1:
        return map(experiment, jobs)
    from joblib import Parallel, delayed

    # Jobs return singly and in any order, so that none waits behind a slow one to be saved.
    parallel = Parallel(n_jobs=workers, batch_size=1, return_as="generator_unordered")
    return parallel(delayed(experiment)(job) for job in jobs)


def _report(name: Name, failures: tuple[Failure, ...], total: int) -> str:
    [(message, _)] = Counter(failure.message for failure in failures).most_common(1)
    return (
        f"{'the estimator' if name is None else repr(name)} failed in {len(failures)} of {total} "
        f"replicates, which are left out of its risks; most often with {message}"
    )


def _check_same_study(
    experiment: Experiment, store: Checkpoint, finished: Mapping[Task, Array]
) -> None:
    """Raises ValueError unless each estimator's cheapest saved replicate comes out the same again.

    Repeating a replicate is the only test there is, because functions cannot be compared.
    """
    is_unnamed = None in experiment.estimators
    if any((name is None) != is_unnamed for name, _ in finished):
        raise store.mismatch("one has named estimators, and the other has not")
    for name in experiment.estimators:
        saved = {key: values for (owner, key), values in finished.items() if owner == name}
        if not saved:
            continue
        # A replicate whose losses are all NaN would prove little, so it is the last choice.
        key = min(saved, key=lambda key: (bool(np.isnan(saved[key][:, 0]).all()), sum(key)))
        again = experiment.attempt((name, key))
        if not np.allclose(again, saved[key], rtol=1e-6, atol=1e-14, equal_nan=True):
            raise store.mismatch(
                f"{experiment.describe((name, key))} now comes out differently, so the estimator, "
                "problem, truth or domain has changed, or the estimator draws random numbers from "
                "somewhere other than its rng parameter"
            )
