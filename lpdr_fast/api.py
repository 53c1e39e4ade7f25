"""The public calls that fit or load one model, or estimate a divergence from two samples."""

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

    Nothing needs tuning, scaling or encoding, and no random numbers are drawn. The model is a
    global estimate of r, called the *start*, times a local polynomial fit that corrects it.

    Parameters
    ----------
    numerator, denominator : table
        The samples of f and of g. Each is an array of shape (rows, d), a flat array when d = 1, a
        list, a mapping of columns, or a pandas, Polars or Arrow frame. Named columns are matched by
        name. Text and categorical columns are categories, whose rare levels are pooled; but text
        that spells dates, durations or amounts is read as those. Dates and durations are counted in
        days. Missing values (NaN, None, NaT) need no imputing, but infinity is refused.
    periodic : mapping, optional
        The period of each cyclic column, by name or position, such as `{"wind": 360}`. With one
        column, the number alone will do. For dates and durations, give a duration or a number of
        days. r and its derivatives then join up where the cycle's ends meet. A time of day gets a
        period of one day automatically; map it to None to prevent that.
    degree : int or "auto", default "auto"
        The degree of the local polynomial, from 0 to 10.
    bandwidth : float, array_like of shape (d,), mapping or "auto", default "auto"
        The radius of the window around each point, in each column's unit (days for dates). `inf`
        ignores a column. A bandwidth that you give is used as it is, with no start and no blending
        unless you ask for them. Each category is then fitted separately, and missing values in
        other columns are refused.
    kernel : {"epanechnikov", "biweight", "triweight", "triangular"}, default "epanechnikov"
        How a row's weight falls from the window's centre to its rim.
    trim : float, default 0.0
        A window drops to a lower degree if its moment matrix has an eigenvalue below this.
    numerator_weights, denominator_weights : array_like of shape (rows,), optional
        A weight for each row, matched by position. A series that has the sample's index in another
        order is refused. Some weights may be negative, as when a background is subtracted, but each
        sample's total must be positive.
    counts : bool or "auto", default "auto"
        True means that each weight counts independent rows, so larger weights give smaller errors.
        False means that they are sampling weights, whose scale does not matter. "auto" means True
        only for a table of counts: a sample with whole weights, whose rows are the other sample's
        too, or are the cells that the other sample's rows fall in.
    numerator_clusters, denominator_clusters : array_like of shape (rows,), optional
        A label for each row, which is shared by rows that depend on each other, such as one
        person's visits. Tuning and standard errors allow for them. A label that both samples use is
        one cluster. Without labels, a fit with `bandwidth="auto"` still recognises rows that are
        repeated wholesale or shared by both samples.
    start : {"auto", None, "linear", "quadratic"} or callable, default "auto"
        The global model that the local fit multiplies. "auto" chooses a sum of terms for log r from
        the data, None is r = 1, and "linear" and "quadratic" are polynomials for log r. A callable
        is your own model, which takes points of shape (rows, d) and returns a ratio for each.
    method : {"auto", "exact", "blended"}, default "auto"
        "exact" solves the local fit at every point. "blended" solves it at fixed anchors and
        interpolates between them, which takes linear time. "auto" blends if the bandwidth is tuned
        and the samples have over 20,000 rows together.
    workers : int, default -1
        The number of threads, or -1 for all. With 1, Numba's thread pool is never touched. Results
        do not depend on it.
    progress : bool, default False
        Whether to show a progress bar during long work. It needs tqdm.

    Returns
    -------
    DensityRatio
        The fitted model. Use its `predict` for r, `estimate` for intervals and derivatives,
        `weights` to make the denominator resemble the numerator, `explain` to see what differs, and
        `summary` to check the fit.

    Raises
    ------
    ValueError, TypeError
        If the input is bad. The message names the sample, the column and the cause.

    Warns
    -----
    OverlapWarning
        If part of the numerator lies where the denominator has no rows.
    ColumnWarning
        If a column is not used because its labels are too rare, or if it may have been misread.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> model = lp.fit(rng.normal(0.5, 1, 5000), rng.normal(0, 1, 5000))
    >>> model.predict([0.25, 1.65]).round(1)
    array([1., 2.])

    A table of counts, with a missing value among its categories:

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
        The file to read. No code in it is run.
    workers : int, default -1
        The number of threads, or -1 for all.

    Returns
    -------
    DensityRatio
        The model. It gives weights, means and divergences only if it was saved with `rows=True`.

    Raises
    ------
    ValueError
        If the file is not a model, or is truncated, damaged, edited or of a newer format.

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
    """Warns if the overlap is poor, at the user's line that called this function's caller."""
    if overlap.is_poor:
        warnings.warn(overlap.message, OverlapWarning, stacklevel=3)


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """Estimate the Kullback-Leibler divergence KL(f || g), in nats.

    Parameters
    ----------
    numerator, denominator : table
        The samples of f and of g, as for `fit`.
    rng : int or numpy.random.Generator, default 0
        The seed of the cross-fitting folds. With a tuned bandwidth, each row is scored by a fit to
        other rows, which takes two to five fits. With a given bandwidth nothing is random.
    **options
        Any options of `fit`, such as row weights and clusters.

    Returns
    -------
    Divergence
        The estimate, with `value`, `standard_error` and `confidence_interval()`. The value is
        finite even if the samples overlap poorly; see `is_lower_bound`.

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
        The samples of f and of g, as for `fit`.
    kind : {"kl", "hellinger", "chi2", "jensen_shannon"}
        Which divergence to estimate. "kl" and "jensen_shannon" are in nats. "hellinger" is the
        squared distance, with no factor of 1/2.
    rng : int or numpy.random.Generator, default 0
        The seed of the cross-fitting folds. With a tuned bandwidth, each row is scored by a fit to
        other rows, which takes two to five fits. With a given bandwidth nothing is random.
    **options
        Any options of `fit`, such as row weights and clusters.

    Returns
    -------
    Divergence
        The estimate, with `value`, `standard_error` and `confidence_interval()`. The value is
        finite even if the samples overlap poorly; see `is_lower_bound`.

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
