"""Fits the logistic starts, with ridge penalties that the data choose."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.samples import Sample, Shard, total_of_both
from ..engine.scaling import Scaling
from ..engine.start import UNBOUNDED, Bounds, LogisticStart, run_logistic
from .survey import Survey

_MOST_FEATURES = 100  # beyond this, the quadratic start has squares but no cross products
_WEAK_PENALTY = 0.05  # keeps the fit finite when the samples can be separated
_DROPPED = 1e12

Samples = tuple[Sample, Sample]


class FittedStart(NamedTuple):
    start: LogisticStart
    unshrunk: LogisticStart  # free of the penalty's bias, for intervals
    loss: float
    parameters: float  # effective, the intercept aside


class _Point(NamedTuple):
    coefficients: np.ndarray
    loss: float
    gradient: np.ndarray  # of the log-likelihood
    hessian: np.ndarray

    def step(self, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        """Newton's step, and twice the fall in penalised loss that it promises."""
        slope = self.gradient - penalty * self.coefficients
        step = np.linalg.solve(self.hessian + np.diag(penalty), slope)
        return step, float(step @ slope)

    def penalised(self, penalty: np.ndarray) -> float:
        return self.loss + 0.5 * float(penalty @ self.coefficients**2)


def null_loss(samples: Samples) -> float:
    """The logistic loss of r = 1."""
    n, m = (sample.size for sample in samples)
    return n * math.log1p(m / n) + m * math.log1p(n / m)


def feature_pairs(survey: Survey, name: str) -> np.ndarray:
    factors = survey.axes + 1
    pairs = [(0, 0), *((0, a) for a in factors)]
    if name == "quadratic":
        pairs += [(a, a) for a in factors if survey.distinct[a - 1] > 2]
        if len(pairs) + math.comb(len(factors), 2) <= _MOST_FEATURES:
            pairs += itertools.combinations(factors, 2)
    return np.array(pairs, dtype=np.uint32)


def _shard_sums(
    shard: Shard,
    is_numerator: bool,
    scaling: Scaling,
    pairs: np.ndarray,
    coefficients: np.ndarray,
    offset: float,
    caps: Bounds,
    workers: int,
) -> np.ndarray:
    return run_logistic(shard, scaling, pairs, coefficients, workers, (offset, caps, is_numerator))


class _Likelihood(NamedTuple):
    samples: Samples
    scaling: Scaling
    pairs: np.ndarray
    caps: Bounds
    workers: int

    def at(self, coefficients: np.ndarray) -> _Point:
        x, y = self.samples
        arguments = (
            self.scaling,
            self.pairs,
            coefficients,
            math.log(x.size / y.size),
            self.caps,
            self.workers,
        )
        x_sums, y_sums = total_of_both(self.samples, _shard_sums, *arguments)
        sums, size = x_sums * (x.size / x.weight) + y_sums * (y.size / y.weight), len(self.pairs)
        return _Point(coefficients, sums[size, 0], sums[:size, size], sums[:size, :size])

    def climb(self, point: _Point, penalty: np.ndarray) -> tuple[_Point, _Point]:
        """The last point evaluated, and the optimum that its quadratic model gives."""
        # The quadratic model is good for a step that is small beside the whole sample.
        tolerance = max(0.05, 2e-5 * min(sample.size for sample in self.samples))
        step, promise = point.step(penalty)
        for _ in range(60):
            if promise < tolerance:
                break
            trial = self.at(point.coefficients + step)
            if trial.penalised(penalty) <= point.penalised(penalty):
                point = trial
                step, promise = point.step(penalty)
            else:
                step, promise = step / 4, promise / 4
        if self.caps != UNBOUNDED:
            return point, point  # rows cross the caps, so the quadratic model cannot be trusted
        loss = point.loss - step @ point.gradient + 0.5 * step @ point.hessian @ step
        return point, point._replace(coefficients=point.coefficients + step, loss=float(loss))


def fit_start(
    samples: Samples,
    survey: Survey,
    name: str,
    workers: int,
    near: FittedStart | None = None,
    caps: Bounds = UNBOUNDED,
) -> FittedStart:
    pairs = feature_pairs(survey, name)
    likelihood = _Likelihood(samples, survey.scaling, pairs, caps, workers)
    guess, weak = np.zeros(len(pairs)), np.full(len(pairs), _WEAK_PENALTY)
    weak[0] = 1e-6
    if caps == UNBOUNDED and not all(sample.is_whole for sample in samples):
        near = fit_start((samples[0].of_pilot(), samples[1].of_pilot()), survey, name, workers)
    if near is not None:
        guess[: len(near.start.pairs)] = near.unshrunk.coefficients
    point, free = likelihood.climb(likelihood.at(guess), weak)
    information = point.hessian + np.diag(weak)
    penalty = _choose_penalty(point, weak, (pairs > 0).sum(1))
    point, best = likelihood.climb(point, penalty)
    parameters = np.trace(np.linalg.solve(point.hessian + np.diag(penalty), point.hessian)) - 1
    start = LogisticStart(
        name, survey.scaling, pairs, best.coefficients, information, penalty - weak, caps
    )
    unshrunk = replace(start, coefficients=free.coefficients, shrinkage=0 * weak)
    return FittedStart(start, unshrunk, best.loss, max(parameters, 0))


def _choose_penalty(point: _Point, weak: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Shrink all features, or only keep the clear ones: whichever has the greater evidence."""
    hessian = point.hessian
    score = hessian @ point.coefficients + point.gradient
    size, subsets = len(degrees) - 1, [np.ones(len(degrees), dtype=bool)]
    if size > 1:
        covariance = np.linalg.inv(hessian + np.diag(weak))
        clear = (covariance @ score) ** 2 > max(2 * math.log(size + 1), 4) * covariance.diagonal()
        clear[0] = True
        subsets += [clear] if 1 < clear.sum() <= size else []
    best, best_evidence = weak, -np.inf
    for kept in subsets:
        penalty = np.where(kept, weak, _DROPPED)
        groups = [group for g in (1, 2) if (group := kept & (degrees == g)).any()]
        for _ in range(
            3 if size > 2 else 2
        ):  # MacKay's fixed point for each group's prior variance
            covariance = np.linalg.inv(hessian + np.diag(penalty))
            squares, used = (covariance @ score) ** 2, 1 - penalty * covariance.diagonal()
            for group in groups:
                ratio = used[group].sum() / (squares[group].sum() + 1e-300)
                penalty[group] = min(max(ratio, _WEAK_PENALTY), _DROPPED)
        if len(subsets) == 1:
            return penalty
        precision = hessian + np.diag(penalty)
        evidence = score @ np.linalg.solve(precision, score) + np.log(penalty).sum()
        evidence = 0.5 * (evidence - np.linalg.slogdet(precision)[1])
        evidence -= math.log(math.comb(size, int(kept.sum()) - 1))
        if evidence > best_evidence:
            best, best_evidence = penalty, evidence
    return best
