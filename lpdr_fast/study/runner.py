"""Checks the arguments of a Monte Carlo study, and runs it."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..engine.options import check_level, whole_number
from .catalogue import get_problem
from .checkpoint import Checkpoint, Name
from .checks import Array, Function, as_points, evaluate
from .cubature import sobol
from .domains import Domain, as_domain
from .execution import execute
from .local import as_local_polynomial, families_of, grid_family
from .losses import Region
from .paired import PairedStudy
from .replicate import NAMED_LOSSES, Experiment, Loss, LossNodes, ProblemLike
from .results import Size, Study

Estimator = Callable[..., Any]


@overload
def run(
    estimator: Mapping[str, Estimator], problem: ProblemLike | str, **options: Any
) -> PairedStudy: ...
@overload
def run(estimator: Estimator, problem: ProblemLike | str, **options: Any) -> Any: ...
def run(  # type: ignore[misc]
    estimator: Estimator | Mapping[str, Estimator],
    problem: ProblemLike | str,
    *,
    sizes: Iterable[Size],
    replicates: int = 100,
    bandwidths: Iterable[Any] | None = None,
    degrees: Iterable[int] | None = None,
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
) -> Study | PairedStudy:
    """Measures estimators' risk, bias and coverage on repeated samples.

    Parameters
    ----------
    estimator : callable, or mapping of str to callable
        Called with what `problem.sample` gives, and with a generator if it has a required
        parameter `rng`. Returns a function of points or, if `truth` is a number, the answer
        itself. An answer is numbers, or an object with `value` and, for coverage,
        `confidence_interval(level)` or `standard_error`. A mapping names several estimators,
        which all see the same samples. For this package's estimator, give `lpdr_fast.fit`, or a
        `LocalPolynomial` for other options. Its replicates are fitted in batches, unless a loss is
        a function or is integrated adaptively.
    problem : Problem, Regression or str
        A string is a name in `PROBLEMS`. Any object with `design`, `truth` and
        `sample(n, m, rng=...)` will also do.
    sizes : iterable of int or (int, int)
        Each is n, or a pair (n, m) for unequal samples.
    replicates : int, default 100
        How many samples to draw at each size.
    bandwidths, degrees : sequence, optional
        For this package's estimator, study every combination, on the same samples and in one
        pass over them. A bandwidth may be a function of n and m. The result has an estimator for
        each, with a name such as "bandwidth=0.2, degree=1", and its table a column for each.
    truth : callable or float, optional
        What is estimated, if not the ratio, such as `problem.derivative((1,))` or `problem.kl`.
    points : array-like of shape (k, d), or mapping of str to point, optional
        Where to measure pointwise risk, bias and coverage. A mapping names them.
    losses : iterable of str, or mapping, optional
        Any of "ise", "iae", "hellinger" and "sup", or a mapping from names to these or to
        functions `loss(estimate, truth)`. The default is "ise" unless `points` are given.
    domain : (low, high), Box, Annulus or Design, optional
        The measure for the named losses: by default the design, so weighted by its density.
    nodes : int, optional
        Score the named losses on this many fixed Sobol points, with one call of the estimate.
        That is much faster than adaptive integration, but cannot see a loss diverge.
    confidence_level : float, default 0.95
        The level of the intervals whose coverage is measured.
    rng : int, default 0
        The seed. Studies with the same seed and problem see the same data.
    workers : int, default 1
        Any number but 1 goes to joblib as `n_jobs`, under the backend that is active.
    checkpoint : path, optional
        A file that receives the replicates as they finish. A later call computes only what is
        missing, and may add sizes, replicates or named estimators. Failures are tried again.
    progress : bool, default False
        Show a tqdm bar on standard error.

    Returns
    -------
    Study or PairedStudy
        It is a `PairedStudy` if `estimator` is a mapping, or with `bandwidths` or `degrees`.

    Warns
    -----
    RuntimeWarning
        If some replicates raised an exception; `Study.failures` lists them. If every one did,
        the first exception is raised.

    Examples
    --------
    The mean estimates a normal shift better than the median does.

    >>> estimators = {"mean": lambda x, y: x.mean(), "median": lambda x, y: np.median(x)}
    >>> result = run(estimators, "shift1", sizes=[50], replicates=400, truth=0.5)
    >>> low, high = result.difference("median", "mean").confidence_interval()
    >>> low > 0
    True
    """
    estimators = _named_estimators(estimator)
    families, settings = families_of(estimators), None
    if bandwidths is not None or degrees is not None:
        family, settings = grid_family(as_local_polynomial(estimator), bandwidths, degrees)
        estimators, families = dict(family.members), [family]
    problem = get_problem(problem) if isinstance(problem, str) else problem
    pairs = _size_pairs(sizes)
    replicates = whole_number("replicates", replicates)
    confidence_level = check_level(confidence_level)
    truth = problem.truth if truth is None else truth
    region = problem.design if domain is None else as_domain(domain)
    if region.d != problem.design.d:
        raise ValueError(f"domain has d = {region.d}, but the problem has d = {problem.design.d}")

    names, locations = _named_points(points, region.d)
    if callable(truth):
        if losses is None and not names:
            losses = ["ise"]
        named_losses = _named_losses(losses or ())
        exact = evaluate(truth, locations, "truth") if names else np.empty(0)
        grid = None if nodes is None else _loss_nodes(region, truth, whole_number("nodes", nodes))
    elif names or losses:
        raise ValueError("points and losses need a truth that is a function, not a number")
    else:
        names, named_losses = ["value"], {}
        exact = np.array([float(truth)])
        grid = None
    targets = [*names, *named_losses]
    if not targets or len(set(targets)) < len(targets):
        raise ValueError(f"points and losses must name distinct targets, one at least: {targets}")
    if not np.isfinite(exact).all():
        raise ValueError(f"the truth must be finite, but is {exact} for {names}")

    experiment = Experiment(
        estimators=estimators,
        targets=tuple(targets),
        problem=problem,
        truth=truth,
        points=locations,
        exact=exact,
        losses=named_losses,
        domain=region,
        grid=grid,
        confidence_level=confidence_level,
        seed=whole_number("rng", rng, least=0),
        families=families,
    )
    store = None if checkpoint is None else Checkpoint(Path(checkpoint), _settings(experiment))
    studies = execute(experiment, pairs, replicates, workers, store, progress)
    if None in studies:
        return studies[None]
    return PairedStudy({str(name): result for name, result in studies.items()}, settings)


def _named_estimators(given: Estimator | Mapping[str, Estimator]) -> dict[Name, Estimator]:
    if isinstance(given, Mapping) and not (given and all(isinstance(n, str) for n in given)):
        raise ValueError(f"estimators need names that are text, one at least, not {list(given)}")
    named: dict[Any, Estimator] = dict(given) if isinstance(given, Mapping) else {None: given}
    for name, estimator in named.items():
        if not callable(estimator):
            title = "estimator" if name is None else f"estimator {name!r}"
            raise TypeError(f"{title} must be callable, not {type(estimator).__name__}")
    return {name: as_local_polynomial(estimator) for name, estimator in named.items()}


def _settings(experiment: Experiment) -> dict[str, Any]:
    """Returns the settings that a checkpoint must share with the study that resumes it."""
    return {
        "rng": experiment.seed,
        "targets": list(experiment.targets),
        "points": experiment.points.tolist(),
        "nodes": None if experiment.grid is None else len(experiment.grid.points),
        "confidence_level": experiment.confidence_level,
    }


def _size_pairs(sizes: Iterable[Size]) -> tuple[tuple[int, int], ...]:
    if not isinstance(sizes, Iterable):
        raise TypeError(f"sizes must be a list, such as [{sizes!r}]")
    pairs = []
    for size in sizes:
        if np.shape(size) not in {(), (2,)}:
            raise ValueError(f"each size must be n or (n, m), not {size!r}")
        n, m = np.broadcast_to(size, 2).tolist()
        pairs.append((whole_number("a sample size", n), whole_number("a sample size", m)))
    if not pairs or len(set(pairs)) < len(pairs):
        raise ValueError(f"sizes must be distinct, and one at least, not {pairs}")
    return tuple(pairs)


def _named_points(
    points: ArrayLike | Mapping[str, ArrayLike] | None, d: int
) -> tuple[list[str], Array]:
    """Returns the points' names, and their coordinates with shape (points, d)."""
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


def _loss_nodes(domain: Domain, truth: Function, nodes: int) -> LossNodes:
    points, measure = domain.place(sobol(domain.d, nodes))
    return LossNodes(points, measure / nodes, evaluate(truth, points, "truth"))
