"""Run a Monte Carlo study of any estimator."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._checks import Array, Function, as_points, evaluate, whole_number
from .catalogue import get_problem
from .checkpoint import Checkpoint, Key
from .cubature import sobol
from .domains import Domain, as_domain
from .losses import Region
from .rates import normal_quantile
from .replicate import NAMED_LOSSES, Experiment, Grid, Loss, Source
from .results import Size, Study


def run(
    estimator: Callable[..., Any],
    problem: Source | str,
    *,
    sizes: Iterable[Size],
    replicates: int = 100,
    truth: Function | float | None = None,
    points: ArrayLike | Mapping[str, ArrayLike] | None = None,
    losses: Iterable[str] | Mapping[str, str | Loss] | None = None,
    domain: Region | None = None,
    nodes: int | None = None,
    confidence_level: float = 0.95,
    rng: int = 0,
    workers: int = 1,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = False,
) -> Study:
    """Measure an estimator's risk, bias and coverage on repeated samples.

    Parameters
    ----------
    estimator
        Called with what `problem.sample` gives, and with a generator if it has a required
        parameter `rng`. Returns a function of points or, if `truth` is a number, the answer
        itself. An answer is numbers, or an object with `value` and, for coverage,
        `confidence_interval(level)` or `standard_error`.
    problem
        A `Problem`, a `Regression`, a name from `PROBLEMS`, or any object with `design`,
        `truth` and `sample(n, m, rng=...)`.
    sizes
        Each is n, or a pair (n, m) for unequal samples.
    truth
        Replaces the problem's own, with `problem.derivative((1,))` or `problem.kl`, say.
    points
        Where to measure pointwise risk, bias and coverage. A mapping names them.
    losses
        Any of "ise", "iae", "hellinger" and "sup", or a mapping from names to these or to
        functions `loss(estimate, truth)`. The default is "ise" unless `points` are given.
    domain
        The measure for the named losses: by default the design, so weighted by its density.
    nodes
        Score the named losses on this many fixed Sobol points, with one call of the estimate.
        That is much faster than adaptive integration, but cannot see a loss diverge.
    rng
        An integer seed. Studies with the same seed and problem see the same data.
    workers
        Any number but 1 goes to joblib as `n_jobs`, under the backend that is active.
    checkpoint
        A file that receives each replicate as it finishes. A later call computes only what is
        missing, and may add sizes or replicates.
    progress
        Show a tqdm bar on standard error.
    """
    if not callable(estimator):
        raise TypeError(f"estimator must be callable, not {type(estimator).__name__}")
    problem = get_problem(problem) if isinstance(problem, str) else problem
    pairs = _size_pairs(sizes)
    replicates = whole_number(replicates, "replicates")
    normal_quantile(confidence_level)
    truth = problem.truth if truth is None else truth
    region = problem.design if domain is None else as_domain(domain)
    if region.d != problem.design.d:
        raise ValueError(f"domain has d = {region.d}, but the problem has d = {problem.design.d}")

    names, locations = _named_points(points, region.d)
    if callable(truth):
        scores = _named_losses(("ise",) if losses is None and not names else losses or ())
        exact = evaluate(truth, locations, "truth") if names else np.empty(0)
        grid = None if nodes is None else _grid(region, truth, whole_number(nodes, "nodes"))
    elif names or losses:
        raise ValueError("points and losses need a truth that is a function, not a number")
    else:
        names, scores, exact, grid = ["value"], {}, np.array([float(truth)]), None
    targets = [*names, *scores]
    if not targets or len(set(targets)) < len(targets):
        raise ValueError(f"points and losses must name distinct targets, one at least: {targets}")
    if not np.isfinite(exact).all():
        raise ValueError(f"the truth must be finite, but is {exact} for {names}")

    experiment = Experiment(
        estimator=estimator,
        needs_rng=_needs_rng(estimator),
        problem=problem,
        truth=truth,
        points=locations,
        exact=exact,
        losses=scores,
        domain=region,
        grid=grid,
        confidence_level=float(confidence_level),
        seed=whole_number(rng, "rng", least=0),
    )
    store, finished = None, {}
    if checkpoint is not None:
        store = Checkpoint(Path(checkpoint), _settings(experiment, targets))
        finished = store.resume()
        _check_same_study(experiment, store, finished)

    keys = [(n, m, replicate) for n, m in pairs for replicate in range(replicates)]
    # Sizes take turns, so that the bar's forecast holds and a partial run has some of each.
    pending = sorted((key for key in keys if key not in finished), key=lambda key: key[2])
    results = _execute(experiment, pending, workers)
    if progress:
        from tqdm.auto import tqdm

        results = tqdm(results, total=len(keys), initial=len(keys) - len(pending), unit="fit")
    for key, scored in results:
        if store is not None:
            store.append(key, scored)
        finished[key] = scored

    values = np.array([finished[key] for key in keys])
    values = values.reshape(len(pairs), replicates, len(targets), -1)
    values.flags.writeable = False
    return Study(pairs, tuple(targets), values)


def _execute(experiment: Experiment, keys: list[Key], workers: int) -> Iterator[tuple[Key, Array]]:
    if workers == 1:
        return map(experiment, keys)
    from joblib import Parallel, delayed

    # Unbatched and unordered: no finished replicate waits behind a slow one to be saved.
    parallel = Parallel(n_jobs=workers, batch_size=1, return_as="generator_unordered")
    return parallel(delayed(experiment)(key) for key in keys)


def _settings(experiment: Experiment, targets: list[str]) -> dict[str, Any]:
    return {
        "rng": experiment.seed,
        "targets": targets,
        "points": experiment.points.tolist(),
        "nodes": None if experiment.grid is None else len(experiment.grid.points),
        "confidence_level": experiment.confidence_level,
    }


def _check_same_study(
    experiment: Experiment, store: Checkpoint, finished: dict[Key, Array]
) -> None:
    """Repeat the cheapest saved replicate: no name or hash can tell two functions apart."""
    if not finished:
        return
    key = min(finished, key=lambda key: (bool(np.isnan(finished[key][:, 0]).all()), sum(key)))
    if not np.allclose(experiment(key)[1], finished[key], rtol=1e-6, atol=1e-14, equal_nan=True):
        raise store.mismatch(
            f"replicate {key[2]} at n = {key[0]}, m = {key[1]} now comes out differently, so the "
            "estimator, problem, truth or domain has changed, or the estimator draws random "
            "numbers from somewhere other than its rng parameter"
        )


def _needs_rng(estimator: Callable[..., Any]) -> bool:
    parameter = inspect.signature(estimator).parameters.get("rng")
    return parameter is not None and parameter.default is parameter.empty


def _size_pairs(sizes: Iterable[Size]) -> tuple[tuple[int, int], ...]:
    if not isinstance(sizes, Iterable):
        raise TypeError(f"sizes must be a list, such as [{sizes!r}]")
    pairs = []
    for size in sizes:
        if np.shape(size) not in {(), (2,)}:
            raise ValueError(f"each size must be n or (n, m), not {size!r}")
        n, m = np.broadcast_to(size, 2).tolist()
        pairs.append((whole_number(n, "a sample size"), whole_number(m, "a sample size")))
    if not pairs or len(set(pairs)) < len(pairs):
        raise ValueError(f"sizes must be distinct, and one at least, not {pairs}")
    return tuple(pairs)


def _named_points(
    points: ArrayLike | Mapping[str, ArrayLike] | None, d: int
) -> tuple[list[str], Array]:
    if points is None:
        return [], np.empty((0, d))
    if isinstance(points, Mapping):
        rows = [np.ravel(point) for point in points.values()]
        if not rows or any(len(row) != d for row in rows):
            raise ValueError(f"each name in points needs one point with d = {d}: {points!r}")
        return list(map(str, points)), as_points(rows, d)
    locations = as_points(points, d)
    return ["x=" + ",".join(map("{:g}".format, row)) for row in locations.tolist()], locations


def _named_losses(losses: Iterable[str] | Mapping[str, str | Loss]) -> dict[str, str | Loss]:
    if not isinstance(losses, Mapping):
        names = [losses] if isinstance(losses, str) else list(losses)
        losses = dict(zip(names, names, strict=True))
    for name, loss in losses.items():
        if not isinstance(name, str) or not (callable(loss) or loss in NAMED_LOSSES):
            raise ValueError(
                f"each loss must be one of {', '.join(NAMED_LOSSES)}, or a function named in a "
                f"mapping, not {loss!r}"
            )
    return dict(losses)


def _grid(domain: Domain, truth: Function, nodes: int) -> Grid:
    points, measure = domain.place(sobol(domain.d, nodes))
    return Grid(points, measure / nodes, evaluate(truth, points, "truth"))
