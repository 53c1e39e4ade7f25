"""Tells which pairs of samples suit a narrow fit, and finds the columns that each one needs."""

from collections.abc import Iterator

import numpy as np

from ...data.pooled import PooledPairs
from ...data.schema import Schema
from ...engine.logistic import Regression
from ...engine.options import Options
from ...starts.forms import forms_of, quantiles_of
from ...starts.smooth import Regressions
from .. import policy
from ..ladder import size_classes
from .stacking import taken
from .trial import NarrowFits, Trial

_PERCENTILES = np.linspace(0, 1, 101)
_HEAP = 4  # percentiles that one value spans
_CODE = 5  # further rows that share the least or the greatest value


def is_narrow(schema: Schema, width: int, options: Options) -> bool:
    """For `width` columns that vary. Under a named start, only a search tells which matter."""
    is_special = schema.has_categories or bool(schema.periods)
    is_special = is_special or callable(options.start) or options.round_windows
    return 0 < width <= (policy.NARROW if options.start == "auto" else 1) and not is_special


def _are_continuous(rows: PooledPairs, in_order: np.ndarray) -> np.ndarray:
    """With enough rows, and no negative weight, heap, or code at an end."""
    found = rows.sizes.min(0) >= 3 * policy.LEAST_MASS
    found &= np.minimum.reduceat(rows.weights, rows.offsets[:-1:2]) > 0
    places = (rows.rows[:, None] - 1) * [0, 0, 1, 1] + [0, _CODE, -_CODE, 0]
    ends = np.take_along_axis(in_order, places[None] % in_order.shape[2], axis=2)
    marks = quantiles_of(in_order, rows.rows, _PERCENTILES)
    found &= (ends[..., ::2] < ends[..., 1::2]).all((0, 2))
    return found & (marks[..., :-_HEAP] < marks[..., _HEAP:]).all((1, 2))


def fit_narrow(
    rows: PooledPairs, options: Options, *, may_have_copies: bool = False
) -> Iterator[NarrowFits]:
    """The pairs that it explains. No pair's fit depends on which others are there."""
    in_order, columns = rows.in_order(), tuple(range(len(rows.columns)))
    is_plain, sizes = _are_continuous(rows, in_order), size_classes(rows.sizes.sum(0))
    if may_have_copies:
        is_plain &= ~rows.have_clusters(in_order, is_plain)
    for size in np.unique(sizes[is_plain]).tolist():
        [pairs] = (is_plain & (sizes == size)).nonzero()
        forms = forms_of(
            in_order if len(pairs) == len(sizes) else in_order[:, pairs], rows.rows[pairs]
        )
        regressions = Regressions(rows.take(pairs), forms, options.workers)
        # Of two columns that nearly agree, the difference may be what matters.
        is_apart = regressions.least_variances() > policy.CLOSE_COLUMNS
        for fits in _on_best_columns(regressions, columns, size, options):
            fits = taken(fits, (fits.is_explained & is_apart[fits.pairs]).nonzero()[0])
            if len(fits.pairs):
                yield fits._replace(pairs=pairs[fits.pairs])


def _on_best_columns(
    regressions: Regressions,
    columns: tuple[int, ...],
    size: float,
    options: Options,
    widest: Regression | None = None,
) -> list[NarrowFits]:
    """Each pair's fit on `columns`, or on fewer where that has less loss.

    `widest` is the polynomial start in all the columns, if some have been left out already.
    """
    trial = Trial(regressions, columns, size, options)
    fits, found = trial.fits(widest), []
    is_left = np.ones(len(fits.pairs), dtype=bool)
    for column, pairs in _idle_columns(trial, fits.loss):
        rest = tuple(own for own in columns if own != column)
        wider = taken(trial.simple if widest is None else widest, pairs)
        for fewer in _on_best_columns(regressions.take(pairs), rest, size, options, wider):
            fewer = fewer._replace(pairs=pairs[fewer.pairs], loss=fewer.loss + policy.LEAST_GAIN)
            found.append(taken(fewer, (fewer.loss < fits.loss[fewer.pairs]).nonzero()[0]))
            is_left[found[-1].pairs] = False
    return [*found, taken(fits, is_left.nonzero()[0])]


def _idle_columns(trial: Trial, loss: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each column, with the pairs that differ but whose starts use it least, and hardly at all."""
    if len(trial.columns) > 1:
        uses = np.array([trial.regressions.use_of(trial.rich, own) for own in trial.columns])
        is_idle = (uses.min(0) < policy.IDLE_USE) & (loss < -policy.ON_TOP_PRICE)
        for axis in np.unique(uses.argmin(0)[is_idle]).tolist():
            yield trial.columns[axis], (is_idle & (uses.argmin(0) == axis)).nonzero()[0]
