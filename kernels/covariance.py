"""Forms the sandwich covariance of the local coefficients, with one query point to a lane.

The coefficients solve S theta = V. A row's influence on them is

    A = S^-1 K p            in the numerator
    A = S^-1 K p p'theta    in the denominator

where K is its kernel weight and p its monomials. With row weights w that sum to one in each sample,

    Cov theta = sum over both samples of w^2 (A - theta)(A - theta)'
              = S^-1 M S^-1 - c theta' - theta c'

The "bread" is S^-1, and the "meat" M sums w^2 K^2 p p', times (p'theta)^2 in the denominator. The
centring term c sums w^2 (A - theta / 2). All of these follow from moments, so no row is read here.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import LANES, entry, if_above, keep_rolled, larger, load, root, splat, store
from .launch import Kernel
from .scratch import scratch
from .solve import POINTS_PER_TASK, fetch_ahead

_MOST_CANCELLED = 1e6  # Cancelling by this factor leaves the variance about ten digits.


class CovarianceJob(NamedTuple):
    """The solved systems and their moments. Points lie along the last axis of the float arrays.

    If `products` has rows, the denominator was read only once, before theta was known. Its moments
    then go up to four times the degree. Otherwise they go to twice the degree, and include
    (p'theta)^2.
    """

    gram: np.ndarray  # gram[i, j] is the index of the moment of term i times term j.
    bread: np.ndarray  # These are the leading rows of S^-1, each `pitch` after the one before.
    pitch: int
    wanted: int  # The covariance is that of so many leading coefficients.
    theta: np.ndarray
    numerator_squares: np.ndarray  # These moments are under w^2 K^2.
    denominator_squares: np.ndarray
    products: np.ndarray  # This is like `gram`, for the monomials of twice the degree.
    design: np.ndarray  # These are the moments of S.
    numerator_means: np.ndarray  # These moments are under w^2 K. Equal weights need none.
    denominator_means: np.ndarray
    shares: np.ndarray  # (2, points): the rows are each sample's sum of w^2.
    out: np.ndarray  # (wanted^2 + 1, points): the last row is 1 where too many digits cancelled.


@routine
def _times(moments: Any, table: Any, row: int, vector: Any, at: int, point: int, lane: int) -> Any:
    """Returns one row of the matrix `moments[table]` times a vector.

    The vector begins at row `at` of `vector`, in the columns from `lane` on.
    """
    value = splat(0.0)
    for j in range(len(table)):
        keep_rolled()
        value += load(moments, entry(table, row, j), point) * load(vector, at + j, lane)
    return value


@inlined
def _fill_meat(job: Any, meat: Any, square: Any, point: int) -> None:
    """Fills `meat` with the moments of M.

    After one pass, `square` gets the coefficients of (p'theta)^2, which combine the higher moments.
    """
    terms = len(job.gram)
    for k in range(len(job.products)):
        keep_rolled()
        store(square, k, 0, splat(0.0))
    for i in range(terms if len(job.products) else 0):
        for j in range(terms):
            keep_rolled()
            k = entry(job.gram, i, j)
            product = load(job.theta, i, point) * load(job.theta, j, point)
            store(square, k, 0, load(square, k, 0) + product)
    for k in range(len(meat)):
        keep_rolled()
        from_denominator = load(job.denominator_squares, k, point)
        if len(job.products):
            from_denominator = _times(
                job.denominator_squares, job.products, k, square, int64(0), point, int64(0)
            )
        store(meat, k, 0, load(job.numerator_squares, k, point) + from_denominator)


@inlined
def _centre(job: Any, a: int, point: int) -> Any:
    """Returns the centring term c of coefficient `a`.

    With equal weights, the sum of w^2 A is theta times that of w^2, so it needs no moments.
    """
    theta, value = load(job.theta, a, point), splat(0.0)
    for side in range(2):
        keep_rolled()
        has_equal_weights = len(job.denominator_means if side else job.numerator_means) == 0
        value += load(job.shares, side, point) * theta * (has_equal_weights - 0.5)
    for i in range(len(job.gram)):
        keep_rolled()
        bread = load(job.bread, a * job.pitch + i, point)
        if len(job.numerator_means):
            value += bread * load(job.numerator_means, i, point)
        if len(job.denominator_means):
            value += bread * _times(
                job.denominator_means, job.gram, i, job.theta, int64(0), point, point
            )
    return value


@inlined
def _largest_part(job: Any, a: int, point: int) -> Any:
    """Returns the rough size of the summands in the denominator's part of a variance."""
    bread = theta = splat(0.0)
    mass = load(job.design, 0, point)
    for i in range(len(job.gram)):
        keep_rolled()
        size = load(job.design, entry(job.gram, i, i), point) / mass
        size = root(larger(size, 0.0 - size))
        b, t = load(job.bread, a * job.pitch + i, point), load(job.theta, i, point)
        bread, theta = bread + size * larger(b, 0.0 - b), theta + size * larger(t, 0.0 - t)
    return (bread * theta) * (bread * theta) * load(job.denominator_squares, 0, point)


@routine
def _add_points(job: Any, work: Any, start: int, stop: int) -> None:
    meat, square, half, centres = work
    terms, wanted, zero = len(job.gram), job.wanted, int64(0)
    for point in range(start, stop, LANES):
        keep_rolled()
        fetch_ahead(job.numerator_squares, len(meat), point)
        fetch_ahead(
            job.denominator_squares, 2 * len(meat) if len(job.products) else len(meat), point
        )
        for rows in job.theta, job.bread, job.design:
            fetch_ahead(rows, min(len(rows), len(meat)), point)
        _fill_meat(job, meat, square, point)
        cancelled = splat(0.0)
        for a in range(wanted):
            keep_rolled()
            store(centres, a, 0, _centre(job, a, point))
            for i in range(terms):
                keep_rolled()
                store(half, i, 0, _times(meat, job.gram, i, job.bread, a * job.pitch, zero, point))
            for b in range(a + 1):
                keep_rolled()
                value = splat(0.0)
                for i in range(terms):
                    keep_rolled()
                    value += load(half, i, 0) * load(job.bread, b * job.pitch + i, point)
                if a == b and len(job.products):
                    part = _largest_part(job, a, point)
                    cancelled = if_above(part, value * _MOST_CANCELLED, 1.0, cancelled)
                value -= load(job.theta, a, point) * load(centres, b, 0)
                value -= load(job.theta, b, point) * load(centres, a, 0)
                store(job.out, a * wanted + b, point, value)
                store(job.out, b * wanted + a, point, value)
        store(job.out, wanted * wanted, point, cancelled)


@Kernel
def sandwich(job: CovarianceJob, first: int, last: int) -> None:
    terms, width = len(job.gram), int64(LANES)
    moments = int64(entry(job.gram, terms - 1, terms - 1)) + 1
    work = (
        scratch(moments, width),
        scratch(moments, width),
        scratch(terms, width),
        scratch(job.wanted, width),
    )
    _add_points(job, work, first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.out.shape[1]))
