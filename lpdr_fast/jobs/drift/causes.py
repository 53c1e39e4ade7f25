"""Finds the fewest causes that account for the features' shifts.

A column can change in two ways. Rows may be *selected* by its value, and then everything that is
correlated with it follows. Or its values may be *edited*, as by a new instrument or a broken join,
and then nothing follows. Tests of single columns blame the followers of a selection. The ratio,
like any classifier, blames the neighbours of an edit. So both causes are offered for each column.
Two more are offered for relations: a column's correlations may all be *loosened* (or tightened) in
proportion, and two columns may become *paired* in a new way.

The model is a Bayesian linear regression, shifts = sum of loadings @ coefficients + noise, with a
block of coefficients for each cause. A cause is admitted if it raises the log marginal likelihood
by more than its penalty.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ...engine.terms.evidence import LEFT_OUT, RidgeBlock, choose_blocks, scale_of
from .contrast import Contrast
from .features import FLAG, MISSING, SHAPE, SHIFT, SPREAD, ColumnFeatures

SELECTED, EDITED, LOOSENED, PAIRED = "selected", "edited", "loosened", "paired"
_CORRELATIONS = "correlations"  # An edit may also weaken or strengthen a column's correlations.
# Each kind of feature has a relative prior variance under three priors: that the change is mostly
# one of location, of spread, or of missing and single values.
_PRIOR_VARIANCES = {
    SHIFT: (1, 0.3, 0.02),
    SPREAD: (0.05, 1, 0.02),
    SHAPE: (0.02, 0.15, 0.02),
    MISSING: (0.02, 0.02, 1),
    FLAG: (0.1, 0.3, 0.3),
    _CORRELATIONS: (0.02, 0.5, 0.1),
}
_ONE_COEFFICIENT = np.ones((1, 1))
_EITHER_COEFFICIENT = np.eye(2) + 1e-3

_PENALTY = 2.0  # A cause must gain this many nats, beyond the log of the number of its kind.
_TREND_DISCOUNT = 2.0  # A plain trend is the commonest selection, and has no shape to pick.
_LOOSENING_SURCHARGE = 1.0
_LEAST_VARIANCE = 4  # A prior variance is at least this many times the noise, so that it can show.
_STARTING_STEPS = 4  # A cause that starts in the model has a variance this far up the grid.
_ROUNDS = 6

_MISFIT = 0.001  # A selection's few features fail to pass this share of its size to its followers.
_REFIT_INFLATION = 1.5  # The causes are weighed again if misfit inflates the noise by more.
_REFIT_CHI_SQUARED = 2  # They are also weighed again if the side effects on products are larger.


class Candidate(NamedTuple):
    """A possible cause, as a block of the regression."""

    kind: str
    columns: tuple[int, ...]  # These are positions among the contrast's columns.
    loadings: np.ndarray  # (features, coefficients)
    prior_variances: np.ndarray  # (priors, coefficients)
    penalty: float
    pair: int = -1  # A cause of the kind PAIRED has the position of its product here.


class Cause(NamedTuple):
    """A candidate after it has been weighed."""

    kind: str
    columns: tuple[int, ...]
    pair: int
    log_odds: float  # These are its odds given the admitted causes, after its penalty.
    size: float  # It is on the scale of chi-squared.
    shifts: np.ndarray  # It accounts for this much of each shift. Empty unless it was admitted.

    @property
    def is_admitted(self) -> bool:
        return bool(len(self.shifts))


def prior_variances(kinds: Sequence[str]) -> np.ndarray:
    """Returns the relative prior variances of features, of shape (priors, features)."""
    return np.array([_PRIOR_VARIANCES[kind] for kind in kinds], dtype=float).T


def total_shifts(causes: Sequence[Cause], contrast: Contrast) -> np.ndarray:
    """Sums the shifts that the admitted ones among `causes` account for."""
    return sum((c.shifts for c in causes if c.is_admitted), np.zeros(len(contrast.shifts)))


def find_causes(columns: Sequence[ColumnFeatures], contrast: Contrast, width: int) -> list[Cause]:
    """Weighs every candidate, and returns them all. The table has `width` columns that vary."""
    column_penalty = math.log(2 * width) + _PENALTY
    pair_penalty = math.log(max(len(contrast.factors), width) ** 2) + _PENALTY
    candidates: list[Candidate] = []
    for i, column in enumerate(columns):
        candidates += _column_candidates(i, column, contrast, column_penalty)
    candidates += _pair_candidates(contrast, pair_penalty)

    # Whitening turns generalised least squares into ordinary least squares.
    root = np.linalg.cholesky(contrast.covariance)
    design = solve_triangular(root, np.hstack([c.loadings for c in candidates]), lower=True)
    gram = design.T @ design
    score = design.T @ solve_triangular(root, contrast.shifts, lower=True)
    noise = np.median(contrast.covariance.diagonal())
    causes = _weigh(candidates, design, gram, score, noise)

    # Great changes are not quite linear, and what is left over must not pass for further causes.
    selections = [cause for cause in causes if cause.kind == SELECTED and cause.is_admitted]
    inflation = 1 + _MISFIT * sum(cause.size for cause in selections)
    side_effects = contrast.side_effects(total_shifts(causes, contrast))
    side_effects -= contrast.side_effects(total_shifts(selections, contrast))
    chi_squared = side_effects @ contrast.precision @ side_effects
    if inflation > _REFIT_INFLATION or chi_squared > _REFIT_CHI_SQUARED:
        score = design.T @ solve_triangular(root, contrast.shifts - side_effects, lower=True)
        causes = _weigh(candidates, design, gram / inflation, score / inflation, noise * inflation)
    return causes


def _weigh(
    candidates: list[Candidate],
    design: np.ndarray,
    gram: np.ndarray,
    score: np.ndarray,
    noise: float,
) -> list[Cause]:
    """Returns the causes under the best model that a stepwise search finds.

    From an empty model, the first pick may be a follower that stands between two true causes. So
    the search also starts from all the selections, and from all the edits.
    """
    lowest = scale_of(_LEAST_VARIANCE * noise)
    choices = []
    for starting_kind in None, SELECTED, EDITED:
        blocks = []
        for c in candidates:
            scale = lowest + _STARTING_STEPS if c.kind == starting_kind else LEFT_OUT
            blocks.append(RidgeBlock(c.prior_variances, scale, 0, c.penalty, 1.0, lowest))
        choices.append(choose_blocks(gram, score, [blocks], _ROUNDS))
    best = max(choices, key=lambda choice: choice.evidence)

    causes, first = [], 0
    for c, scale, log_odds in zip(candidates, best.scales, best.worths, strict=True):
        block = slice(first, first + c.loadings.shape[1])
        first = block.stop
        if scale == LEFT_OUT:  # Twice a log Bayes factor is on the scale of chi-squared too.
            shifts, size = np.empty(0), 2 * float(np.logaddexp(0, log_odds + c.penalty))
        else:
            shifts = c.loadings @ best.coefficients[block]
            size = float(np.square(design[:, block] @ best.coefficients[block]).sum())
        causes.append(Cause(c.kind, c.columns, c.pair, log_odds, size, shifts))
    return causes


def _column_candidates(
    i: int, column: ColumnFeatures, contrast: Contrast, penalty: float
) -> Iterator[Candidate]:
    """Yields the ways in which the contrast's column `i` may have changed."""
    features = contrast.features_of(i)
    # Selecting rows by a feature shifts every feature by its covariance with that one.
    selected = contrast.within[:, features]
    yield Candidate(SELECTED, (i,), selected, prior_variances(column.kinds), penalty)
    if column.kinds[0] == SHIFT:
        trend = selected[:, :1]
        yield Candidate(SELECTED, (i,), trend, _ONE_COEFFICIENT, penalty - _TREND_DISCOUNT)

    old_correlations = contrast.correlations[1]
    factors = np.flatnonzero(contrast.owners[contrast.factors] == i).tolist()
    loosened = [_correlation_loading(contrast, f, old_correlations[f]) for f in factors]
    edited = (np.arange(len(contrast.shifts))[:, None] == features).astype(float)
    variances = prior_variances([*column.kinds, *[_CORRELATIONS] * len(loosened)])
    yield Candidate(EDITED, (i,), np.column_stack([edited, *loosened]), variances, penalty)

    flags = [k for k, kind in enumerate(column.kinds) if kind in (FLAG, MISSING)]
    if flags:
        # One level or value among many may have changed alone. It pays for being picked.
        squared_z = contrast.shifts[features] ** 2 / contrast.covariance.diagonal()[features]
        top = flags[squared_z[flags].argmax()]
        choices = 1 if column.kinds[top] == MISSING else column.source.bin_count
        single = edited[:, [top]]
        yield Candidate(EDITED, (i,), single, _ONE_COEFFICIENT, penalty + math.log(choices))
    if loosened:
        together = np.sum(loosened, axis=0)[:, None]
        yield Candidate(LOOSENED, (i,), together, _ONE_COEFFICIENT, penalty + _LOOSENING_SURCHARGE)


def _pair_candidates(contrast: Contrast, penalty: float) -> Iterator[Candidate]:
    """Yields two ways in which the relation behind each product may have changed."""
    old, factor_owners = contrast.correlations[1], contrast.owners[contrast.factors]
    for pair, (a, b) in enumerate(contrast.pairs):
        product = len(contrast.owners) + pair
        columns = int(factor_owners[a]), int(factor_owners[b])
        # Rows may have been selected by the product.
        selected = contrast.within[:, [product]]
        yield Candidate(PAIRED, columns, selected, _ONE_COEFFICIENT, penalty, pair)
        # Or either column may have come to depend on the other, and so on all that goes with it.
        dependences = np.column_stack(
            [
                _correlation_loading(contrast, i, old[j] - old[i, j] * old[i])
                for i, j in ((a, b), (b, a))
            ]
        )
        dependences[product] = (1 - old[a, b] ** 2) / contrast.product_scales[pair]
        yield Candidate(PAIRED, columns, dependences, _EITHER_COEFFICIENT, penalty, pair)


def _correlation_loading(contrast: Contrast, factor: int, changes: np.ndarray) -> np.ndarray:
    """Returns the shifts that follow from `changes` in a factor's correlation with each other."""
    first, second = contrast.pairs.T
    shifts = (first == factor) * changes[second] + (second == factor) * changes[first]
    return contrast.on_products(shifts * contrast.is_strong)
