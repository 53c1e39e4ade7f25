"""Solves the local systems S theta = V by Cholesky's method, with one query point to a lane.

S is the denominator's mean of K p p', and V is the numerator's mean of K p, where K is the kernel
and p the monomials about the point. The estimate is theta[0]. With S = L L',

    theta[0] = a.t    where a = L^-1 e0 and t = L^-1 V

and the leverage is a.a, the corner of S^-1. Terms come by rising degree, so partial sums of these
products give the fit of every lower degree from the same factor.

A term whose pivot is lost in rounding cannot be identified, and is skipped. RAW is the estimate
with all other terms. VALUE multiplies each degree's part of a.t by a share from 0 to 1, which falls
to 0 where the polynomial would be extrapolating.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    entry,
    if_above,
    keep_rolled,
    larger,
    load,
    prefetch,
    root,
    smaller,
    splat,
    store,
)
from .launch import Kernel
from .scratch import scratch

POINTS_PER_TASK = 64

# These are the rows of `SolveJob.out`. DEGREE is the degree used, which is fractional where one is
# fading out. SINGULAR is 1 if a term was skipped, and TRIMMED is 1 if the top degree failed the
# test of `trim`. MASS is S[0, 0], which is 0 for a window with no denominator rows.
VALUE, RAW, LEVERAGE, DEGREE, SINGULAR, TRIMMED, MASS = range(7)
OUTPUTS = 7

# Each degree has three rows in `_SolveScratch.parts`: its part of a.t, of a.a and of t.t.
GAIN, SPREAD, ENERGY = range(3)


class SolveJob(NamedTuple):
    """The moments of the systems, the degrees that are wanted, and room for their solutions."""

    denominator: np.ndarray  # (moments, points)
    numerator: np.ndarray  # (terms, points)
    gram: np.ndarray  # gram[i, j] is the index of the moment that is S[i, j].
    sizes: np.ndarray  # This is `Tables.sizes`.
    radii: np.ndarray  # (1, points)
    reach: float  # The moments may have been shifted this far, in radii, which sets their rounding.
    # Unless it is empty, S must stay positive definite with this taken from its diagonal.
    trim: np.ndarray
    row_weight: np.ndarray  # (1, points): this is the weight of one denominator row.
    degrees: np.ndarray  # They rise, and each has its own rows in the last four arrays.
    taper: float  # A degree fades out over this range of leverage below 1. With 0 it drops at 1.
    # (degrees up to the top, points), or no rows: they multiply each degree's part.
    shares: np.ndarray
    wanted: int  # So many leading rows of S^-1 are wanted.
    out: np.ndarray  # (degrees x OUTPUTS, points)
    coefficients: np.ndarray  # (degrees x terms, points), or no rows if `wanted` is 0
    raw: np.ndarray  # These are the coefficients of RAW. It has no rows unless `wanted` is above 1.
    bread: np.ndarray  # (degrees x wanted x terms, points): these are the leading rows of S^-1.


class _SolveScratch(NamedTuple):
    # The rows of L are followed by t, a, and L^-1 of the other wanted unit vectors.
    lower: np.ndarray
    inverse: np.ndarray  # This is 1 over each pivot, or 0 for a term that cannot be identified.
    unreachable: np.ndarray  # This is 1 where the value at the point depends on such a term.
    parts: np.ndarray
    # Each degree has three vectors: the share that leverage allows, whether it passes the trim, and
    # the share that is used.
    keep: np.ndarray


@routine
def fetch_ahead(matrix: Any, rows: int, point: int) -> None:
    """Prefetches later points, which lie in more rows than the processor can follow by itself."""
    for row in range(rows):
        keep_rolled()
        prefetch(matrix, row, point + 4 * LANES)


@routine
def _factor(job: Any, work: Any, point: int, trimming: bool) -> None:
    """Computes L, and in the same loop solves it for V and for the wanted unit vectors."""
    lower, terms = work.lower, len(job.numerator)
    mass, degree = load(job.denominator, 0, point), 0
    noise, shift = mass * 1e-13, load(job.radii, 0, point) * job.reach
    for j in range(terms):
        keep_rolled()
        if j == job.sizes[degree]:
            degree, noise = degree + 1, noise * (shift * shift)
        # A pivot below this is only rounding, from this elimination or from shifting moments.
        floor = load(job.denominator, entry(job.gram, j, j), point) * 1e-11 + noise
        inverse = splat(0.0)
        for i in range(j, len(lower)):
            keep_rolled()
            if i < terms:
                rest = load(job.denominator, entry(job.gram, i, j), point)
            elif i == terms:
                rest = load(job.numerator, j, point)
            else:
                rest = splat(i - terms - 1 == j)
            for k in range(0, j * LANES, LANES):
                keep_rolled()
                rest -= load(lower, i, k) * load(lower, j, k)
            if i == j:
                rest -= job.trim[j] if trimming else 0.0
                inverse = if_above(rest, floor, 1.0 / root(rest), 0.0)
            elif i == terms + 1:
                missed = if_above(rest * rest * mass, floor * 1e4, 1.0, 0.0)
                store(work.unreachable, j, 0, if_above(inverse, 0.0, 0.0, missed))
            store(lower, i, j * LANES, rest * inverse)
        store(work.inverse, j, 0, inverse)


@routine
def _split_by_degree(job: Any, work: Any) -> None:
    """Fills `work.parts`. A term that is needed but not identified makes the leverage huge."""
    terms, j = len(job.numerator), 0
    for degree in range(len(job.sizes)):
        keep_rolled()
        gain = spread = energy = splat(0.0)
        while j < job.sizes[degree]:
            t, a = load(work.lower, terms, j * LANES), load(work.lower, terms + 1, j * LANES)
            gain, energy = gain + a * t, energy + t * t
            spread += a * a + load(work.unreachable, j, 0) * 1e100
            j += 1
        store(work.parts, 3 * degree + GAIN, 0, gain)
        store(work.parts, 3 * degree + SPREAD, 0, spread)
        store(work.parts, 3 * degree + ENERGY, 0, energy)


@routine
def _mark_identified(job: Any, work: Any) -> None:
    """Marks as passing the trim each degree up to which all terms have a pivot."""
    identified, j = splat(1.0), 0
    for degree in range(len(job.sizes)):
        keep_rolled()
        while j < job.sizes[degree]:
            identified = if_above(load(work.inverse, j, 0), 0.0, identified, 0.0)
            j += 1
        store(work.keep, degree, LANES, identified)


@routine
def _limit_leverage(job: Any, work: Any, point: int) -> None:
    """Fades out degrees at which the point, or the numerator rows, lie outside the denominator.

    Both are measured by leverage, which is at most 1 for a denominator row itself. The constant
    term is only shrunk, where the window holds less than a quarter of one row's weight.
    """
    weight, top = load(job.row_weight, 0, point), load(job.numerator, 0, point)
    spread, energy = load(work.parts, SPREAD, 0), load(work.parts, ENERGY, 0)
    store(work.keep, 0, 0, smaller(4.0 / (weight * spread), 1.0))
    for degree in range(1, len(job.sizes)):
        keep_rolled()
        spread += load(work.parts, 3 * degree + SPREAD, 0)
        energy += load(work.parts, 3 * degree + ENERGY, 0)
        room = 1.000001 - weight * larger(energy / (top * top), spread)
        share = smaller(larger(room / job.taper, 0.0), 1.0)
        store(work.keep, degree, 0, smaller(share, load(work.keep, degree, LANES)))


@routine
def _back_substitute(
    job: Any, work: Any, top: int, row: int, out: Any, at: int, point: int, raw: bool
) -> None:
    """Solves L' x = `work.lower[row]` up to degree `top`, into the rows of `out` from `at` on.

    Unless `raw`, each degree's part of the right side is first multiplied by its share.
    """
    terms, degree = job.sizes[top], top
    for j in range(terms - 1, -1, -1):
        keep_rolled()
        while degree and j < job.sizes[degree - 1]:
            degree -= 1
        rest = load(work.lower, row, j * LANES)
        if not raw:
            rest *= load(work.keep, degree, 2 * LANES)
        for i in range(j + 1, terms):
            keep_rolled()
            rest -= load(work.lower, i, j * LANES) * load(out, at + i, point)
        store(out, at + j, point, rest * load(work.inverse, j, 0))


@inlined
def _write_degree(job: Any, work: Any, index: int, point: int) -> None:
    """Writes all the results of the fit of degree `job.degrees[index]`."""
    terms, top, at = len(job.numerator), job.degrees[index], index * OUTPUTS
    value = raw = leverage = kept = singular = splat(0.0)
    for degree in range(top + 1):
        keep_rolled()
        keep = load(work.keep, degree, 0)
        kept += keep
        if len(job.shares):
            keep *= load(job.shares, degree, point)
        store(work.keep, degree, 2 * LANES, keep)
        gain = load(work.parts, 3 * degree + GAIN, 0)
        value, raw = value + keep * gain, raw + gain
        leverage += keep * load(work.parts, 3 * degree + SPREAD, 0)
    for j in range(job.sizes[top]):
        keep_rolled()
        singular = if_above(load(work.inverse, j, 0), 0.0, singular, 1.0)
    store(job.out, at + VALUE, point, value)
    store(job.out, at + RAW, point, raw)
    store(job.out, at + LEVERAGE, point, leverage)
    store(job.out, at + DEGREE, point, kept - 1.0)
    store(job.out, at + SINGULAR, point, singular)
    store(job.out, at + TRIMMED, point, 1.0 - load(work.keep, top, LANES))
    store(job.out, at + MASS, point, load(job.denominator, 0, point))
    # Index -2 stands for the raw coefficients, -1 for the coefficients, and the rest for rows of
    # S^-1.
    for i in range(-1 - (len(job.raw) > 0), job.wanted) if job.wanted else range(0):
        keep_rolled()
        out, at = (job.raw if i == -2 else job.coefficients), index * terms
        if i >= 0:
            out, at = job.bread, (index * job.wanted + i) * terms
        _back_substitute(job, work, top, terms + max(i + 1, 0), out, at, point, i == -2)


@routine
def _solve_points(job: Any, work: Any, start: int, stop: int) -> None:
    for degree in range(len(job.sizes)):
        keep_rolled()
        store(work.keep, degree, LANES, splat(1.0))
    for point in range(start, stop, LANES):
        for rows in job.numerator, job.denominator, job.out, job.coefficients, job.bread:
            fetch_ahead(rows, len(rows), point)
        if len(job.trim):
            _factor(job, work, point, np.bool_(True))
            _mark_identified(job, work)
        _factor(job, work, point, np.bool_(False))
        _split_by_degree(job, work)
        _limit_leverage(job, work, point)
        for index in range(len(job.degrees)):
            keep_rolled()
            _write_degree(job, work, index, point)


@Kernel
def solve_systems(job: SolveJob, first: int, last: int) -> None:
    terms, degrees, width = len(job.numerator), len(job.sizes), int64(LANES)
    work = _SolveScratch(
        scratch(terms + 1 + max(1, job.wanted), terms * width),
        scratch(terms, width),
        scratch(terms, width),
        scratch(3 * degrees, width),
        scratch(degrees, 3 * width),
    )
    _solve_points(job, work, first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.out.shape[1]))
