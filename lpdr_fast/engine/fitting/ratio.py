"""Combines a start and a local fit into the estimate of r, with derivatives and errors.

The estimate is r = r0 x theta^share, where r0 is the start and theta the local fit to r / r0.
Either may be absent. Derivatives come from multiplying their Taylor series (see `jets`), and their
covariance from the delta method.

A power below 1 has an infinite slope at 0, so near 0 it is replaced by its tangent. The estimate
can then follow a ratio that falls to 0, with the right slope.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Samples
from ...kernels import solve
from ...kernels.solve import DEGREE, LEVERAGE, MASS, SINGULAR, TRIMMED, VALUE
from ..formulas.jets import Jets
from ..formulas.start import Start
from ..moments.basis import is_feasible
from ..moments.view import Points, at_groups
from .blended import BlendedFit
from .local import Advance, LocalFit
from .solving import LocalValues

__all__ = ["DEGREE", "LEVERAGE", "MASS", "SINGULAR", "TRIMMED", "VALUE"]  # These index `details`.

_CHUNK_VALUES = 2_000_000  # This bounds the series that are held at once.
_CHUNK = 262_144  # So many points are predicted at a time.
# Below this value, a local fit's power becomes a straight line, and its logarithm is not taken.
SMALL_FACTOR = 0.02


class RatioValues(NamedTuple):
    """The estimate of r or its derivatives at some points, which lie along the last axis."""

    value: np.ndarray  # (derivatives, points): it is not yet clipped at zero.
    raw: np.ndarray  # This is the same from the plain polynomial, with no degree dropped.
    covariance: np.ndarray
    details: np.ndarray  # Its rows are those of `SolveJob.out`.
    row_effect: np.ndarray  # One more numerator row would move each value about this far.


@dataclass(frozen=True, eq=False)
class Ratio:
    """An estimate of r, to be evaluated at encoded columns of shape (columns, points)."""

    samples: Samples
    start: Start | None
    fit: LocalFit | BlendedFit | None  # It is None for the start alone.
    workers: int
    # The local fit is raised to this power, which is below 1 in a geometric mean with a start
    # alone. In a batch, each pair has its own.
    share: Any = 1.0
    # Under a share below 1, the local fit is flat below this. Only old files have such a floor.
    floor: float = 0.0

    @property
    def local(self) -> LocalFit | None:
        """Returns the local fit, if there is one, without any blending."""
        return self.fit.exact if isinstance(self.fit, BlendedFit) else self.fit

    @property
    def exact(self) -> LocalFit:
        """Returns the local fit of a ratio that is known to have one, and not to be blended."""
        assert isinstance(self.fit, LocalFit)
        return self.fit

    @property
    def reads_rows(self) -> bool:
        """Returns whether each prediction is a sum over the samples' rows."""
        return isinstance(self.fit, LocalFit) and self.fit.cells is None

    @cached_property
    def _by_degree(self) -> dict[int, "Ratio"]:
        return {}

    def for_order(self, order: int) -> "Ratio":
        """Returns this ratio, or one whose local fit keeps all degrees up to `order` in full."""
        if (local := self.local) is None:
            return self
        shares = local.degree_shares
        if order <= local.degree and (shares is None or (shares[..., order] == 1).all()):
            return self
        if not is_feasible(len(local.bandwidth), order):
            # Only a rougher fit is asked for so much, where r itself has no local fit.
            return replace(self, fit=None)
        if order not in self._by_degree:
            twin = replace(local, degree=order, degree_shares=None)
            if shares is not None and order < local.degree:
                shares = np.where(np.arange(local.degree + 1) > order, shares, 1.0)
                twin = replace(local, degree_shares=shares)
            fit: LocalFit | BlendedFit = twin
            if isinstance(self.fit, BlendedFit):
                fit = BlendedFit(twin, self.fit.anchors, self.fit.cell_radii)
            self._by_degree[order] = replace(self, fit=fit)
        return self._by_degree[order]

    def points(self, columns: np.ndarray) -> Points:
        """Returns the points' places along the local fit's axes, and the start's values there."""
        start = None if self.start is None else self.start.ratio(columns, self.workers)
        if self.local is None:
            return Points(columns[:0], start)
        return self.local.view.placed(columns, start, self.workers)

    def predict(self, columns: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        """Returns r at each point, or NaN where a window holds no denominator rows."""
        count = columns.shape[1]
        values, step = np.empty(count), max(count, 1) if self.reads_rows else _CHUNK
        for first in range(0, count, step):
            part = slice(first, first + step)
            values[part] = self.at(self.points(columns[:, part]), advance)
        return values

    def at(self, points: Points, advance: Advance | None = None) -> Any:
        """Returns r at points that `points` has prepared."""
        factor: Any = 1.0
        if self.fit is not None:
            factor = self.raised(self.fit.values(points, advance), points.groups)
        elif advance:
            advance(len(points))
        return factor if points.start is None else factor * points.start

    def raised(self, theta: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Returns the factor on the start, from the local fit's values `theta`."""
        share = at_groups(self.share, groups)
        theta = np.maximum(theta, self.floor)
        if np.isscalar(share) and share == 1:
            return theta
        tangent = SMALL_FACTOR**share * (1 - share + share * (theta / SMALL_FACTOR))
        return np.where(theta < SMALL_FACTOR, tangent, theta**share)

    def scaled(self, factor: float) -> "Ratio":
        assert self.start is not None
        return replace(self, start=self.start.scaled(factor))

    def scores_and_values(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns scores that order the rows by r, and r itself.

        The scores are log r without the start's bounds, so they also order the rows beyond those
        bounds.
        """
        assert self.start is not None
        scores = self.start.unbounded(columns, self.workers)
        values = np.exp(scores.clip(*self.start.bounds))
        if self.fit is not None and self.local is not None:
            points = self.local.view.placed(columns, values, self.workers)
            local = self.raised(np.nan_to_num(self.fit.values(points)))
            scores, values = scores + np.log(np.maximum(local, SMALL_FACTOR)), values * local
        return scores, values

    def local_values(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        """Returns the local coefficients up to `order`, and with `errors` their covariance."""
        if self.fit is not None:
            return self.fit.evaluate(points, order, errors, advance)
        # The start alone acts as a local fit of exactly 1, whose window holds every row.
        details, ones = np.zeros((solve.OUTPUTS, len(points))), np.ones((1, len(points)))
        details[[VALUE, solve.RAW, MASS, LEVERAGE]] = 1
        details[DEGREE] = np.inf
        if advance:
            advance(len(points))
        size = 1 if errors else 0
        return LocalValues(ones, ones, np.zeros((size, size, len(points))), details)

    def evaluate(
        self, columns: np.ndarray, jets: Jets, errors: bool, advance: Advance | None = None
    ) -> RatioValues:
        """Returns the derivatives that `jets` asks for, and with `errors` their covariance."""
        points = self.points(columns)
        return self.combined(
            columns, points, jets, self.local_values(points, jets.order, errors, advance)
        )

    def combined(
        self, columns: np.ndarray, points: Points, jets: Jets, local: LocalValues
    ) -> RatioValues:
        """Returns what `evaluate` does, from a local fit's values that are known already."""
        if self.start is None and len(jets) == 1 and self.share == 1:
            return RatioValues(*local, self._row_effect(points, local)[None])
        registers = 0 if self.start is None else len(self.start.noise.steps)
        per_point = len(jets) * (len(local.coefficients) + registers + len(columns))
        step = _CHUNK_VALUES // per_point + 1
        parts = []
        for first in range(0, max(columns.shape[1], 1), step):
            part = slice(first, first + step)
            values = LocalValues(*(field[..., part] for field in local))
            parts.append(self._combine(columns[:, part], points.take(part), jets, values))
        if len(parts) == 1:
            return parts[0]
        return RatioValues(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def linearised(
        self, columns: np.ndarray, points: Points, jets: Jets, theta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the series of r, and the series of its slope in each local coefficient.

        Their shapes are (series terms, points) and (series terms, coefficients, points).
        """
        monomials = np.zeros((len(jets), len(theta), len(points)))
        monomials[0, 0] = 1
        if self.local is not None and len(theta) > 1:
            offsets = (
                self.local.view.axes.series(jets.of_columns(columns), jets)
                / self.local.scale[:, None]
            )
            offsets[0] = 0
            for k, (parent, axis) in enumerate(self.local.terms.tables.factors[1 : len(theta)], 1):
                monomials[:, k] = jets.multiply(monomials[:, parent], offsets[:, axis])
        series = (monomials * theta).sum(1)
        if np.any((share := at_groups(self.share, points.groups)) < 1):
            series, slope = self._raised_series(series, share, points, jets)
            monomials = jets.multiply(monomials, slope[:, None])
        if self.start is None or points.start is None:
            return series, monomials
        start = points.start[None] if len(jets) == 1 else self.start.series(columns, jets)
        return jets.multiply(series, start), jets.multiply(monomials, start[:, None])

    def _raised_series(
        self, theta: np.ndarray, share: Any, points: Points, jets: Jets
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the series of `raised`, and the series that carries the local fit's noise.

        As with a share of 1, a negative polynomial is taken as 0 but keeps its derivatives.
        """
        if self.floor:
            theta[1:, theta[0] < self.floor] = 0
        is_small = theta[0] < SMALL_FACTOR
        base = np.where(is_small | (share == 1), 0.0, theta)
        base[0] = np.maximum(theta[0], SMALL_FACTOR)
        slope = jets.power(base, share - 1)
        raised = np.where(is_small, share * slope[0] * theta, jets.power(base, share))
        raised[0] = self.raised(theta[0], points.groups)
        # The slope has the root of `share`, because the two models' errors are taken to go
        # together. Their variances are therefore averaged, as in `starts.building.averaged`.
        return np.where(share < 1, raised, theta), share**0.5 * slope

    def start_noise(
        self, columns: np.ndarray, jets: Jets, series: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns how the uncertainty of the start carries over to the wanted derivatives.

        The first array holds their slopes in the start's coefficients, with shape (derivatives,
        coefficients, points). The second holds their standard deviations from the start's other
        variance.
        """
        assert self.start is not None
        slopes, variance = self.start.noise_series(columns, jets)
        if jets.log:  # In log r, that other variance is only a shift.
            return jets.derivatives(slopes), np.zeros_like(jets.derivatives(series))
        others = jets.derivatives(series) * np.sqrt(np.maximum(variance, 0))
        return jets.derivatives(jets.multiply(slopes, series[:, None])), others

    def _row_effect(self, points: Points, local: LocalValues) -> np.ndarray:
        """Returns about how far one more numerator row would move the local fit's value."""
        # The row is taken to have a typical kernel weight, in place of the greatest, which is 1.
        factor = 0.75 / at_groups(self.samples[0].size, points.groups)
        if self.local is not None:
            factor = factor * self.local.view.class_weights(points.start, True, points.groups)
        return factor * local.details[LEVERAGE]

    def _combine(
        self, columns: np.ndarray, points: Points, jets: Jets, local: LocalValues
    ) -> RatioValues:
        series, functionals = self.linearised(columns, points, jets, local.coefficients)
        weights = jets.slopes(series, functionals)
        covariance = local.covariance
        if len(covariance):
            half = np.einsum("kip,ijp->kjp", weights, covariance)
            covariance = np.einsum("kjp,ljp->klp", half, weights)
            if self.start is not None:
                slopes, others = self.start_noise(columns, jets, series)
                covariance = covariance + others * others[:, None]
                covariance += np.einsum(
                    "kip,lip->klp", self.start.covariance_times(slopes, columns), slopes
                )
        effect = self._row_effect(points, local) * np.abs(weights).sum(1)
        value = jets.values(series)
        is_plain = at_groups(self.share, points.groups) == 1
        raw = np.where(is_plain, jets.values((functionals * local.raw).sum(1)), value)
        return RatioValues(value, raw, covariance, local.details, effect)
