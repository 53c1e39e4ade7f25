"""Runs the replicates that are missing, in any order, and gathers them into studies."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from .checkpoint import Checkpoint, Name, Task
from .checks import Array
from .records import Failure
from .replicate import Experiment, Outcome
from .results import Study


def execute(
    experiment: Experiment,
    sizes: tuple[tuple[int, int], ...],
    replicates: int,
    workers: int,
    store: Checkpoint | None,
    progress: bool,
) -> dict[Name, Study]:
    finished, messages = {}, {}
    if store is not None:
        finished = store.resume()
        _check_same_study(experiment, store, finished)
    keys = [(n, m, replicate) for n, m in sizes for replicate in range(replicates)]
    tasks = [(name, key) for key in keys for name in experiment.estimators]
    # Sizes take turns, so that the bar's forecast holds and a partial run has some of each.
    pending = sorted((task for task in tasks if task not in finished), key=lambda task: task[1][2])
    outcomes = _outcomes(experiment, pending, workers)
    if progress:
        from tqdm.auto import tqdm

        outcomes = tqdm(outcomes, total=len(tasks), initial=len(tasks) - len(pending), unit="fit")
    for task, scored, message in outcomes:
        finished[task] = scored
        if message is not None:
            messages[task] = message  # and it is not saved, so that a later call tries it again
        elif store is not None:
            store.append(task, scored)
    if len(messages) == len(tasks):
        experiment.attempt(tasks[0])  # nothing was measured, so show the exception itself

    studies = {}
    for name in experiment.estimators:
        values = np.array([finished[name, key] for key in keys])
        values = values.reshape(len(sizes), replicates, *values.shape[1:])
        values.flags.writeable = False
        failures = tuple(Failure(*k, messages[name, k]) for k in keys if (name, k) in messages)
        if failures:
            warnings.warn(_report(name, failures, len(keys)), RuntimeWarning, stacklevel=3)
        studies[name] = Study(sizes, experiment.targets, values, failures)
    return studies


def _outcomes(experiment: Experiment, tasks: list[Task], workers: int) -> Iterator[Outcome]:
    if workers == 1:
        return map(experiment, tasks)
    from joblib import Parallel, delayed

    # Unbatched and unordered: no finished replicate waits behind a slow one to be saved.
    parallel = Parallel(n_jobs=workers, batch_size=1, return_as="generator_unordered")
    return parallel(delayed(experiment)(task) for task in tasks)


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
