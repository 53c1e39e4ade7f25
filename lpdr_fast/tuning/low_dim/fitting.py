"""Tells which pairs suit a low-dimensional fit, and finds the columns that each needs."""

from collections.abc import Iterator

import numpy as np

from ...data.pooled import PooledPairs
from ...data.schema import Schema
from ...engine.options import Options
from ...engine.terms.logistic import LogisticFits
from ...starts.forms import forms_of, quantiles_of
from ...starts.smooth import SmoothRegressions
from .. import policy
from ..ladder import size_classes
from .stacking import take_pairs
from .trial import ColumnTrial, LowDimFits

_PERCENTILES = np.linspace(0, 1, 101)
_POINT_MASS_PERCENTILES = 4  # One value is a point mass if it spans so many percentiles.
_CODE_ROWS = 5  # The least or greatest value may be a code if so many further rows share it.


def suits_low_dim(schema: Schema, width: int, options: Options) -> bool:
    """Tells whether the options, and `width` columns that vary, allow a low-dimensional fit."""
    if schema.has_categories or schema.periods or callable(options.start) or options.round_windows:
        return False
    # Under a named start, only the search can tell which of several columns matter.
    most = policy.LOW_DIM_COLUMNS if options.start == "auto" else 1
    return 0 < width <= most


def fit_low_dim(
    rows: PooledPairs, options: Options, *, may_have_copies: bool = False
) -> Iterator[LowDimFits]:
    """Yields the fits of the pairs that it suits, in groups. The other pairs are left out.

    No pair's fit depends on which others are there. If the pairs `may_have_copies`, it first
    leaves out those whose rows are repeated wholesale.
    """
    in_order = rows.in_order()
    is_suited = _are_continuous(rows, in_order)
    if may_have_copies:
        is_suited &= ~rows.have_clusters(in_order, is_suited)
    sizes = size_classes(rows.sizes.sum(0))
    all_columns = tuple(range(len(rows.columns)))
    for size in np.unique(sizes[is_suited]).tolist():
        [pairs] = (is_suited & (sizes == size)).nonzero()
        ordered = in_order if len(pairs) == rows.pair_count else in_order[:, pairs]
        forms = forms_of(ordered, rows.rows[pairs])
        regressions = SmoothRegressions(rows.take(pairs), forms, options.workers)
        # Where two columns nearly agree, their difference may be what matters.
        is_apart = regressions.least_variances() > policy.COLLINEAR_VARIANCE
        for fits in _on_best_columns(regressions, all_columns, size, options):
            [passed] = (fits.passes_checks & is_apart[fits.pairs]).nonzero()
            if len(passed):
                fits = take_pairs(fits, passed)
                yield fits._replace(pairs=pairs[fits.pairs])


def _are_continuous(rows: PooledPairs, in_order: np.ndarray) -> np.ndarray:
    """Tells which pairs have enough rows, and no negative weight, point mass or code."""
    has_enough = rows.sizes.min(0) >= policy.FEWEST_LOW_DIM_ROWS
    is_positive = np.minimum.reduceat(rows.weights, rows.offsets[:-1:2]) > 0
    # The ranks are 0, _CODE_ROWS, last - _CODE_ROWS and last. In tiny pairs they wrap round.
    ranks = (rows.rows[:, None] - 1) * [0, 0, 1, 1] + [0, _CODE_ROWS, -_CODE_ROWS, 0]
    ends = np.take_along_axis(in_order, ranks[None] % in_order.shape[2], axis=2)
    has_no_code = (ends[..., ::2] < ends[..., 1::2]).all((0, 2))
    percentiles, span = quantiles_of(in_order, rows.rows, _PERCENTILES), _POINT_MASS_PERCENTILES
    has_no_point_mass = (percentiles[..., :-span] < percentiles[..., span:]).all((1, 2))
    return has_enough & is_positive & has_no_code & has_no_point_mass


def _on_best_columns(
    regressions: SmoothRegressions,
    columns: tuple[int, ...],
    size: float,
    options: Options,
    full_polynomial: LogisticFits | None = None,
) -> list[LowDimFits]:
    """Returns each pair's fit on `columns`, or on fewer where that clearly lowers the loss.

    `full_polynomial` is the polynomial start in all the columns, if some are left out already.
    """
    trial = ColumnTrial(regressions, columns, size, options)
    fits = trial.fits(full_polynomial)
    if full_polynomial is None:
        full_polynomial = trial.polynomial
    groups = []
    keeps_all = np.ones(len(fits.pairs), dtype=bool)
    for idle, pairs in _idle_columns(trial, fits.loss):
        others = tuple(column for column in columns if column != idle)
        rows, forms = regressions.rows.take(pairs), take_pairs(regressions.forms, pairs)
        some = SmoothRegressions(rows, forms, options.workers)
        for fewer in _on_best_columns(
            some, others, size, options, take_pairs(full_polynomial, pairs)
        ):
            fewer = fewer._replace(pairs=pairs[fewer.pairs], loss=fewer.loss + policy.LEAST_GAIN)
            better = take_pairs(fewer, np.flatnonzero(fewer.loss < fits.loss[fewer.pairs]))
            keeps_all[better.pairs] = False
            groups.append(better)
    return [*groups, take_pairs(fits, keeps_all.nonzero()[0])]


def _idle_columns(trial: ColumnTrial, loss: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each column with the pairs that should be tried without it.

    Those are the pairs whose samples clearly differ, but whose terms use this column least of all,
    and hardly at all.
    """
    if len(trial.columns) == 1:
        return
    z_scores = np.array(
        [trial.regressions.greatest_z_score(trial.standalone, column) for column in trial.columns]
    )
    least_used = z_scores.argmin(0)
    has_idle = (z_scores.min(0) < policy.IDLE_Z_SCORE) & (loss < -policy.LOCAL_FIT_PENALTY)
    for axis in np.unique(least_used[has_idle]).tolist():
        yield trial.columns[axis], np.flatnonzero(has_idle & (least_used == axis))
