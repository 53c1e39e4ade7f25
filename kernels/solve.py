"""Batched Cholesky solves of the local systems, one query point to a lane.

With S = L L', the estimate is the dot product of a = L^-1 e0 and t = L^-1 V. Terms come by rising
degree, so partial sums of that product are the estimates of every lower degree.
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

# Rows of SolveJob.out. DEGREE is the degree used: fractional where one is fading out.
VALUE, RAW, LEVERAGE, DEGREE, SINGULAR, TRIMMED, MASS = range(7)
OUTPUTS = 7

# Each degree has three rows in _Work.parts: its share of a.t, of a.a and of t.t.
GAIN, SPREAD, ENERGY = range(3)


class SolveJob(NamedTuple):
    denominator: np.ndarray  # (moments, points)
    numerator: np.ndarray  # (terms, points)
    gram: np.ndarray  # gram[i, j]: the moment that is S[i, j]
    sizes: np.ndarray  # terms up to each degree
    radii: np.ndarray  # (1, points)
    reach: float  # how far the moments may have been shifted, in radii
    trim: np.ndarray  # taken from S's diagonal to test its least eigenvalue; may be empty
    row_weight: np.ndarray  # (1, points): the weight of one denominator row
    degrees: np.ndarray  # those wanted, rising. Each has its own rows in the last four arrays
    taper: float  # degrees fade out over this range of leverage below 1; 0 drops them at 1
    shares: np.ndarray  # (each degree, points): how much of its contribution is used; or no rows
    wanted: int  # rows of S^-1
    out: np.ndarray  # (degrees x OUTPUTS, points)
    coefficients: np.ndarray  # (degrees x terms, points); no rows unless some are wanted
    raw: np.ndarray  # the same, of the plain polynomial; no rows unless several are wanted
    bread: np.ndarray  # (degrees x wanted x terms, points): leading rows of S^-1


class _Work(NamedTuple):
    lower: np.ndarray  # rows of L, then t, then L^-1 of each wanted unit vector, a first
    inverse: np.ndarray  # of each pivot; 0 for a term that the window cannot identify
    unreachable: np.ndarray  # 1 where the point itself needs such a term
    parts: np.ndarray
    keep: np.ndarray  # by degree: what leverage allows; whether it passes the trim; what is used


@routine
def fetch_ahead(matrix: Any, rows: int, point: int) -> None:
    """A vector of points lies in more rows than the processor can follow by itself."""
    for row in range(rows):
        keep_rolled()
        prefetch(matrix, row, point + 4 * LANES)


@routine
def _factor(job: Any, work: Any, point: int, trimming: bool) -> None:
    lower, terms = work.lower, len(job.numerator)
    mass, degree = load(job.denominator, 0, point), 0
    noise, shift = mass * 1e-13, load(job.radii, 0, point) * job.reach
    for j in range(terms):
        keep_rolled()
        if j == job.sizes[degree]:
            degree, noise = degree + 1, noise * (shift * shift)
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
    """Pass the degrees whose terms all have a pivot."""
    whole, j = splat(1.0), 0
    for degree in range(len(job.sizes)):
        keep_rolled()
        while j < job.sizes[degree]:
            whole = if_above(load(work.inverse, j, 0), 0.0, whole, 0.0)
            j += 1
        store(work.keep, degree, LANES, whole)


@routine
def _limit_leverage(job: Any, work: Any, point: int) -> None:
    """Give up degrees at which the point, or the numerator rows, lie outside the denominator's.

    Both are measured as leverage, which is at most 1 for a denominator row itself.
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
    work = _Work(
        scratch(terms + 1 + max(1, job.wanted), terms * width),
        scratch(terms, width),
        scratch(terms, width),
        scratch(3 * degrees, width),
        scratch(degrees, 3 * width),
    )
    _solve_points(job, work, first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.out.shape[1]))
