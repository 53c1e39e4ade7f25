"""What happened at each point, and what is unknown there."""

import numpy as np

from ..data.samples import Sample
from ..engine.jets import Jets
from ..engine.ratio import RatioValues
from ..fitted import Fitted
from ..kernels.solve import DEGREE, MASS, SINGULAR, TRIMMED

_WORDS = np.array(["ok", "reduced", "clipped", "trimmed", "extrapolated", "no_data"])
_TAIL_ROWS = 10


def blank_unknown(fitted: Fitted, values: RatioValues, jets: Jets) -> RatioValues:
    """Put NaN where a window is empty, or a given one cannot carry the derivative."""
    unknown = (values.details[MASS] <= 0)[None].repeat(len(values.value), axis=0)
    if jets.order and not fitted.bandwidth_is_tuned:
        orders = jets.powers[jets.wanted].sum(1, keepdims=True)
        unidentified = (values.details[SINGULAR] > 0) & (values.covariance.diagonal().T == 0)
        unknown = unknown | ((orders > 0) & ((orders > values.details[DEGREE]) | unidentified))
    if jets.order:
        x, y = fitted.ratio.local.numerator, fitted.ratio.local.denominator
        constant = np.minimum(x.low, y.low) == np.maximum(x.high, y.high)
        unknown = unknown | jets.powers[jets.wanted][:, constant].any(1, keepdims=True)
    if unknown.any():
        values.value[unknown] = np.nan
        values.covariance[unknown | unknown[:, None]] = np.nan
    return values


def stands_as_one(fitted: Fitted, values: RatioValues, rows: np.ndarray) -> np.ndarray:
    """Where the paper sets its estimate to 1."""
    too_few = rows < len(fitted.ratio.local.terms)
    return (values.details[SINGULAR] > 0) | (values.details[TRIMMED] > 0) | too_few


def _is_beyond(sample: Sample, columns: np.ndarray) -> np.ndarray:
    """Past the sample's range. At a hard edge, the gap before the first row is still inside."""

    def limits() -> tuple[np.ndarray, np.ndarray]:
        rows = np.sort(sample.pilot.columns, axis=1)
        spacing, inner = (
            (sample.high - sample.low) / len(sample.pilot),
            min(_TAIL_ROWS, len(sample.pilot) - 1),
        )
        tails = rows[:, inner] - rows[:, 0], rows[:, -1] - rows[:, -1 - inner]
        below, above = (np.where(tail <= 3 * inner * spacing, 8 * spacing, 0) for tail in tails)
        return sample.low - below, sample.high + above

    low, high = sample.pilot.cached("support", limits)
    return np.logical_or.reduce((columns < low[:, None]) | (columns > high[:, None]))


def point_status(
    fitted: Fitted, columns: np.ndarray, values: RatioValues, order: int
) -> np.ndarray:
    local, details = fitted.ratio.local, values.details
    extrapolated = details[DEGREE] < 0
    reduced = details[DEGREE] < max(local.degree, order) - 0.5
    if fitted.bandwidth_is_tuned:
        extrapolated |= _is_beyond(local.denominator, columns)
    else:
        reduced |= details[SINGULAR] > 0
    reduced |= np.isnan(values.value[0])
    clipped = (values.value[0] < 0) & (order == 0)
    causes = [details[MASS] <= 0, details[TRIMMED] > 0, extrapolated, clipped, reduced]
    return _WORDS[np.select(causes, [5, 3, 4, 2, 1])]
