"""The starts that are worth refining, each with its own score."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Sample
from ..engine.start import UNBOUNDED, CallableStart, LogisticStart, Start, Tilt
from .bounds import LEAST_GAIN, find_caps, holds_only_tails, within_range
from .logistic import FittedStart, fit_start, null_loss
from .survey import Survey

Samples = tuple[Sample, Sample]


class UserStart(NamedTuple):
    """A user's callable, and its form that takes the engine's columns."""

    given: Any
    function: Callable[[np.ndarray], np.ndarray]


class StartChoice(NamedTuple):
    tilt: Tilt | None
    score: float  # relative to r = 1
    unshrunk: LogisticStart | None  # for intervals, to cover the axes that the local fit ignores
    is_capped: bool = False


def tilt_of(start: Start, samples: Samples, workers: int) -> Tilt:
    if isinstance(start, LogisticStart):
        start = within_range(start, samples, workers)
    return Tilt(start, samples[0].size / samples[1].size)


def required_gain(samples: Samples) -> float:
    """What a richer model must gain. With more rows, real structure clears a higher bar."""
    return 0.3 * float(np.log(min(sample.size for sample in samples)))


def _score(fitted: FittedStart, samples: Samples) -> float:
    # One unit for each parameter corrects the optimism. The rest prefers the simpler on a near tie.
    surcharge = min(0.3 * fitted.parameters, 0.8 * fitted.parameters**0.5)
    surcharge += LEAST_GAIN * sum(map(math.isfinite, fitted.start.bounds))
    return fitted.loss - null_loss(samples) + fitted.parameters + surcharge


def _with_caps(fitted: FittedStart, samples: Samples, survey: Survey, workers: int) -> StartChoice:
    """Rows that caps hold back had been bending the fit, so it is made again under them."""
    # With many rows the local fit mends whatever one round leaves.
    for _ in range(2 if sum(sample.rows for sample in samples) < 50_000 else 1):
        caps = find_caps(fitted.start, samples, workers)
        if caps == UNBOUNDED:
            break
        capped = fit_start(samples, survey, fitted.start.name, workers, fitted, caps)
        is_better = _score(capped, samples) < _score(fitted, samples)
        if not (is_better and holds_only_tails(capped.start, samples)):
            break
        fitted = capped
    tilt = tilt_of(fitted.start, samples, workers)
    return StartChoice(
        tilt, _score(fitted, samples), fitted.unshrunk, fitted.start.bounds != UNBOUNDED
    )


def candidate_starts(
    request: str | UserStart | None, samples: Samples, survey: Survey, workers: int
) -> list[StartChoice]:
    if isinstance(request, UserStart):
        rows = samples[1].pilot
        mean = np.average(request.function(rows.columns), weights=rows.weights)
        # A ratio has a mean near 1. One that is far from it would waste a sample's rows.
        scale = 1.0 if mean == 0 or 1 / 3 < mean < 3 else float(mean)
        start = CallableStart(*request, survey.scaling, scale)
        return [StartChoice(tilt_of(start, samples, workers), 0.0, None)]
    fits = [fit_start(samples, survey, "linear", workers)]
    if request in ("auto", "quadratic"):
        fits.append(fit_start(samples, survey, "quadratic", workers, fits[0]))
    choices = [StartChoice(None, 0.0, fits[0].unshrunk)] if request in ("auto", None) else []
    for fitted in fits:
        score = _score(fitted, samples)
        bar = min((choice.score for choice in choices), default=0) - required_gain(samples) / 2
        earns_its_place = request == "auto" and score < bar
        if earns_its_place or request == fitted.start.name:
            choices.append(_with_caps(fitted, samples, survey, workers))
    return choices
