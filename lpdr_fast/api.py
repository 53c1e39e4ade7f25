"""The calls that begin with two samples."""

import os
import warnings
from collections.abc import Callable
from typing import Any

from .data.notices import warn_of_columns
from .data.tables import index_of
from .engine.options import thread_count
from .inference.divergence import Divergence, check_kind
from .inference.fitted import fit_pair
from .inference.overlap import Overlap, OverlapWarning
from .model import DensityRatio
from .storage.saving import read_model


def fit(
    numerator: Any,
    denominator: Any,
    *,
    periodic: Any = None,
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

    Nothing needs tuning, scaling or encoding. The model is a *start*, a sum of terms for log r,
    times a local polynomial fit of what that leaves. No random numbers are drawn.

    Parameters
    ----------
    numerator, denominator : table
        Arrays of shape (rows, d), flat arrays when d = 1, lists, mappings of columns, or pandas,
        Polars or Arrow frames. Named columns are matched by name. Text and categorical columns are
        categories, whose rare levels are pooled; but text that spells dates, durations or amounts
        is read as those. Dates and durations are counted in days. Gaps (NaN, None, NaT) are fitted
        as they come, and infinity is refused.
    periodic : mapping, optional
        The period of each column that comes round again, by name or position: `{"wind": 360}`. One
        column needs only the number. Dates and durations take a duration, or days. r and its
        derivatives then join up where the ends meet. A time of day has a period of one day by
        itself; map it to None to forbid that.
    degree : int or "auto", default "auto"
        Of the local polynomial, from 0 to 10.
    bandwidth : float, array_like of shape (d,), mapping or "auto", default "auto"
        The window's radius, in each column's unit (days for dates); `inf` ignores a column. A
        given bandwidth is used as it is, with no start or blend unless they are asked for. Each
        category is then fitted apart, and gaps in other columns are refused.
    kernel : {"epanechnikov", "biweight", "triweight", "triangular"}, default "epanechnikov"
        How a row's weight falls from the window's centre to its rim.
    trim : float, default 0.0
        A window whose moment matrix has an eigenvalue below this drops to a lower degree.
    numerator_weights, denominator_weights : array_like of shape (rows,), optional
        Row weights, matched by position; a series with the sample's index in another order is
        refused. Some may be negative, as when a background is subtracted, but each sample's total
        must be positive.
    counts : bool or "auto", default "auto"
        True says that a weight counts independent rows, so larger ones give smaller errors. False
        says that they are sampling weights, whose scale means nothing. "auto" is True only for a
        table of counts by cell: a sample with whole weights whose rows are the other's too, or
        are the cells that the other's rows fall in.
    numerator_clusters, denominator_clusters : array_like of shape (rows,), optional
        Labels of rows that depend on each other, such as one person's visits. Tuning and errors
        allow for them. A label that both samples use is one cluster. Without labels, automatic
        mode still recognises rows that are repeated wholesale or shared by both samples.
    start : {"auto", None, "linear", "quadratic"} or callable, default "auto"
        The global model that the local fit multiplies. "auto" chooses its terms, None is r = 1,
        and "linear" and "quadratic" are the form of its logarithm. A callable takes points of
        shape (rows, d) and gives another model's ratio, of shape (rows,).
    method : {"auto", "exact", "blended"}, default "auto"
        "exact" fits at every point. "blended" fits at anchors and blends between them, in linear
        time. "auto" blends above 20,000 rows in all, if the bandwidth is tuned.
    workers : int, default -1
        Threads, or -1 for all. 1 never touches Numba's thread pool. Results do not depend on it.
    progress : bool, default False
        Show a progress bar on long work. Needs tqdm.

    Returns
    -------
    DensityRatio
        Use its `predict` for r, `estimate` for intervals and derivatives, `weights` to make the
        denominator resemble the numerator, `explain` for what differs, and `summary` as a check.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the sample, the column and the cause.

    Warns
    -----
    OverlapWarning
        If part of the numerator lies where the denominator has no rows.
    ColumnWarning
        If a column is not used, since its labels are too rare, or if its reading is in doubt.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> model = lp.fit(rng.normal(0.5, 1, 5000), rng.normal(0, 1, 5000))
    >>> model.predict([0.25, 1.65]).round(1)
    array([1., 2.])

    A table of counts, with a gap among its categories:

    >>> plans = {"plan": ["free", "paid", None]}
    >>> now, before = [3000, 6000, 1000], [6000, 3000, 1000]
    >>> model = lp.fit(plans, plans, numerator_weights=now, denominator_weights=before)
    >>> model.predict(plans).round(1)
    array([0.5, 2. , 1. ])
    """
    asked = {"degree": degree, "bandwidth": bandwidth, "kernel": kernel, "trim": trim}
    asked |= {"start": start, "method": method, "workers": workers, "progress": progress}
    weights = numerator_weights, denominator_weights
    clusters = numerator_clusters, denominator_clusters
    fitted, rows = fit_pair((numerator, denominator), weights, clusters, counts, asked, periodic)
    warn_of_columns([fitted.schema])
    warn_of(fitted.overlap)
    return DensityRatio(fitted, rows, index=index_of(denominator))


def load(path: str | os.PathLike[str], *, workers: int = -1) -> DensityRatio:
    """Read a model that `DensityRatio.save` wrote, in this version or an earlier one.

    Parameters
    ----------
    path : str or path
        No code in it is run.
    workers : int, default -1
        Threads, or -1 for all.

    Returns
    -------
    DensityRatio
        It has weights, means and divergences only if it was saved with `rows=True`.

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged or edited, or of a newer format.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000))
    >>> model = lp.fit(x + 0.5, y)
    >>> model.save("shift.lpdr")
    >>> np.array_equal(lp.load("shift.lpdr").predict(y), model.predict(y))
    True
    """
    return DensityRatio(*read_model(path, thread_count(workers)))


def warn_of(overlap: Overlap) -> None:
    """At the line that called the caller."""
    if overlap.is_poor:
        warnings.warn(overlap.message, OverlapWarning, stacklevel=3)


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """Estimate the Kullback-Leibler divergence KL(f || g), in nats.

    Parameters
    ----------
    numerator, denominator : table
        Samples of f and g, as for `fit`.
    rng : int or numpy.random.Generator, default 0
        Seeds the folds: in automatic mode each row is scored by a fit to other rows, which takes
        two to five fits. With a given bandwidth nothing is random.
    **options
        Those of `fit`, such as row weights and clusters.

    Returns
    -------
    Divergence
        With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value is
        still finite; see `is_lower_bound`.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    >>> round(lp.kl_divergence(x, y).value, 1)
    0.5
    """
    return f_divergence(numerator, denominator, "kl", rng=rng, **options)


def f_divergence(
    numerator: Any, denominator: Any, kind: str, *, rng: Any = 0, **options: Any
) -> Divergence:
    """Estimate an f-divergence of the numerator's distribution from the denominator's.

    Parameters
    ----------
    numerator, denominator : table
        Samples of f and g, as for `fit`.
    kind : {"kl", "hellinger", "chi2", "jensen_shannon"}
        "kl" and "jensen_shannon" are in nats. "hellinger" is squared, with no factor 1/2.
    rng : int or numpy.random.Generator, default 0
        Seeds the folds: in automatic mode each row is scored by a fit to other rows, which takes
        two to five fits. With a given bandwidth nothing is random.
    **options
        Those of `fit`, such as row weights and clusters.

    Returns
    -------
    Divergence
        With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value is
        still finite; see `is_lower_bound`.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    >>> round(lp.f_divergence(x, y, "jensen_shannon").value, 1)
    0.1
    """
    check_kind(kind)
    return fit(numerator, denominator, **options).divergence(kind, rng=rng)
