"""Runs the replicates that are missing, in any order, and gathers them into studies."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from ..engine.progress import progress_bar
from .checkpoint import Checkpoint, Name, Task
from .checks import Array
from .records import FIELDS, Failure
from .replicate import Experiment, Job, Outcome
from .results import Study

Sizes = tuple[tuple[int, int], ...]


def execute(
    experiment: Experiment,
    sizes: Sizes,
    replicates: int,
    workers: int,
    store: Checkpoint | None,
    progress: bool,
) -> dict[Name, Study]:
    names, shape = list(experiment.estimators), (len(sizes), replicates)
    values = {
        name: np.full((*shape, len(experiment.targets), len(FIELDS)), np.nan) for name in names
    }
    missing = {name: np.ones(shape, dtype=bool) for name in names}
    saved = {} if store is None else store.resume()
    if store is not None:
        _check_same_study(experiment, store, saved)
    for (name, (n, m, replicate)), scored in saved.items():
        if name in values and (n, m) in sizes and replicate < replicates:
            at = sizes.index((n, m)), replicate
            values[name][at], missing[name][at] = scored, False
    messages, total = dict[Task, str](), len(names) * len(sizes) * replicates
    with progress_bar(progress, total, "study", counted=True) as advance:
        advance(total - sum(map(np.count_nonzero, missing.values())))
        for job, scored, failed in _outcomes(
            experiment, _jobs(experiment, sizes, missing, workers), workers
        ):
            messages |= failed  # and they are not saved, so that a later call tries them again
            size, numbers = sizes.index(job.size), np.array(job.replicates)
            for name, own in zip(job.names, scored, strict=True):
                is_new = missing[name][size, numbers]
                values[name][size, numbers[is_new]] = own[is_new]
                if store is not None:
                    tasks = [(name, (*job.size, number)) for number in numbers[is_new].tolist()]
                    store.append(
                        {t: v for t, v in zip(tasks, own[is_new], strict=True) if t not in failed}
                    )
                advance(int(is_new.sum()))
    if len(messages) == total:
        experiment.attempt(
            (names[0], (*sizes[0], 0))
        )  # nothing was measured, so show the exception

    studies = {}
    for name in names:
        values[name].flags.writeable = False
        keys = sorted(
            (k for owner, k in messages if owner == name), key=lambda k: (sizes.index(k[:2]), k[2])
        )
        failures = tuple(Failure(*key, messages[name, key]) for key in keys)
        if failures:
            warnings.warn(
                _report(name, failures, len(sizes) * replicates), RuntimeWarning, stacklevel=3
            )
        studies[name] = Study(sizes, experiment.targets, values[name], failures)
    return studies


def _jobs(
    experiment: Experiment, sizes: Sizes, missing: dict[Name, np.ndarray], workers: int
) -> list[Job]:
    """Our own estimators share a job for many replicates. Any other has a job for each."""
    together, jobs = experiment.batched, []
    for i, size in enumerate(sizes):
        for name in (name for name in missing if name not in together):
            jobs += [
                Job((name,), size, [number]) for number in missing[name][i].nonzero()[0].tolist()
            ]
        if together:
            numbers = np.any([missing[name][i] for name in together], axis=0).nonzero()[0].tolist()
            step = experiment.batch_size(size)
            if workers != 1:  # so that every worker has some
                step = min(step, len(numbers) // 16 + 1)
            jobs += [
                Job(together, size, numbers[k : k + step]) for k in range(0, len(numbers), step)
            ]
    # Sizes take turns, so that the bar's forecast holds and a partial run has some of each.
    return sorted(jobs, key=lambda job: job.replicates[0])


def _outcomes(experiment: Experiment, jobs: list[Job], workers: int) -> Iterator[Outcome]:
    if workers == 1:
        return map(experiment, jobs)
    from joblib import Parallel, delayed

    # Unbatched and unordered: no finished replicate waits behind a slow one to be saved.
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
    """Repeat each estimator's cheapest saved replicate: no hash can tell two functions apart."""
    if finished and {name is None for name, _ in finished} != {None in experiment.estimators}:
        raise store.mismatch("one has named estimators, and the other has not")
    for name in experiment.estimators:
        saved = {key: values for (owner, key), values in finished.items() if owner == name}
        if not saved:
            continue
        key = min(saved, key=lambda key: (bool(np.isnan(saved[key][:, 0]).all()), sum(key)))
        again = experiment.attempt((name, key))
        if not np.allclose(again, saved[key], rtol=1e-6, atol=1e-14, equal_nan=True):
            raise store.mismatch(
                f"{experiment.place((name, key))} now comes out differently, so the estimator, "
                "problem, truth or domain has changed, or the estimator draws random numbers from "
                "somewhere other than its rng parameter"
            )
