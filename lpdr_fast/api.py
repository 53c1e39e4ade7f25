"""The calls that begin with two samples."""

import os
import warnings
from collections.abc import Callable
from typing import Any

from .data.reading import read_samples
from .engine.options import is_auto, read_options, thread_count
from .inference.divergence import Divergence, check_kind
from .inference.fitted import fit_samples
from .inference.overlap import Overlap, OverlapWarning
from .model import DensityRatio
from .storage.saving import read_model


def fit(
    numerator: Any,
    denominator: Any,
    *,
    degree: int | str = "auto",
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    trim: float = 0.0,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    counts: bool | str = "auto",
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    start: str | Callable[[Any], Any] | None = "auto",
    method: str = "auto",
    workers: int = -1,
    progress: bool = False,
) -> DensityRatio:
    """Estimate the density ratio r = f/g from a sample of f and a sample of g.

    Parameters
    ----------
    numerator, denominator
        Arrays of shape (rows, d), flat arrays when d = 1, lists, or data frames. Frames are
        matched by column name, and their text and categorical columns are used as categories.
    degree
        Of the local polynomial, or "auto".
    bandwidth
        The window's radius in the data's units: "auto", one number, or one for each column.
        A given bandwidth is used as it is, with no start or blend unless they are asked for.
    kernel
        "epanechnikov", "biweight", "triweight" or "triangular".
    trim
        A window whose moment matrix has an eigenvalue below this is trimmed.
    numerator_weights, denominator_weights
        Non-negative row weights.
    start
        A global model of r that the local fit refines: "auto", None, "linear", "quadratic", or
        a callable that takes points of shape (rows, d) and gives any other model's ratio.
    method
        "exact" fits at every point. "blended" fits at anchors and blends between them, in
        linear time. "auto" blends when the bandwidth is tuned and the samples are large.
    workers
        Threads, or -1 for all. 1 never touches Numba's thread pool.
    progress
        Show a progress bar on long work. Needs tqdm.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> model = lp.fit(rng.normal(0.5, 1, 5000), rng.normal(0, 1, 5000))
    >>> model.predict([0.25, 1.65]).round(1)
    array([1., 2.])
    """
    schema, samples, rows = read_samples(
        numerator,
        denominator,
        (numerator_weights, denominator_weights),
        (numerator_clusters, denominator_clusters),
        counts,
        pools_levels=is_auto(bandwidth) and not callable(start),
        allows_gaps=is_auto(bandwidth),
    )
    options = read_options(
        schema,
        degree=degree,
        bandwidth=bandwidth,
        kernel=kernel,
        trim=trim,
        start=start,
        method=method,
        workers=workers,
        progress=progress,
    )
    fitted = fit_samples(schema, samples, options)
    warn_of(fitted.overlap)
    return DensityRatio(fitted, rows)


def load(path: str | os.PathLike[str], *, workers: int = -1) -> DensityRatio:
    """Read a model that `DensityRatio.save` wrote, in this version or an earlier one.

    Parameters
    ----------
    path : str or path
    workers : int, default -1
        As in `fit`.

    Returns
    -------
    DensityRatio

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged or edited, or of a newer format.
    """
    return DensityRatio(*read_model(path, thread_count(workers)))


def warn_of(overlap: Overlap) -> None:
    """At the line that called the caller."""
    if overlap.is_poor:
        warnings.warn(overlap.message, OverlapWarning, stacklevel=3)


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """KL(f || g) in nats."""
    return f_divergence(numerator, denominator, "kl", rng=rng, **options)


def f_divergence(
    numerator: Any, denominator: Any, kind: str, *, rng: Any = 0, **options: Any
) -> Divergence:
    """As `kl_divergence`, for "kl", "hellinger" (squared, no 1/2), "chi2" or "jensen_shannon"."""
    check_kind(kind)
    return fit(numerator, denominator, **options).divergence(kind, rng=rng)
