"""The estimate of r: the start times the local fit, and its derivatives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Samples
from ..kernels import solve
from ..kernels.solve import DEGREE, LEVERAGE, MASS, SINGULAR, TRIMMED, VALUE
from .basis import is_feasible
from .blended import BlendedFit
from .jets import Jets
from .local import Advance, LocalFit
from .solving import LocalValues
from .start import Start
from .view import Points, at_groups

__all__ = ["DEGREE", "LEVERAGE", "MASS", "SINGULAR", "TRIMMED", "VALUE"]  # rows of `details`

_CHUNK_VALUES = 2_000_000
_CHUNK = 262_144
LEAST_FACTOR = 0.02  # of a local fit under a power or a logarithm, whose slope at 0 is infinite


class RatioValues(NamedTuple):
    """Points lie along the last axis."""

    value: np.ndarray  # (derivatives, points); not yet clipped at zero
    raw: np.ndarray
    covariance: np.ndarray
    details: np.ndarray  # rows as in kernels.solve
    row_effect: np.ndarray  # about how far one more numerator row would move each value


@dataclass(frozen=True, eq=False)
class Ratio:
    samples: Samples
    start: Start | None
    fit: LocalFit | BlendedFit | None  # None for the start alone
    workers: int
    # The power to which the local fit is raised, in a mean with a start alone. In a batch, each
    # pair has its own.
    share: Any = 1.0

    @property
    def local(self) -> LocalFit | None:
        return self.fit.exact if isinstance(self.fit, BlendedFit) else self.fit

    @property
    def exact(self) -> LocalFit:
        assert isinstance(self.fit, LocalFit)
        return self.fit

    @property
    def reads_rows(self) -> bool:
        """Whether each prediction is a sum over the samples' rows."""
        return isinstance(self.fit, LocalFit) and self.fit.cells is None

    @cached_property
    def _by_degree(self) -> dict[int, "Ratio"]:
        return {}

    def for_order(self, order: int) -> "Ratio":
        """This fit, or its twin of a degree that can carry derivatives of `order`."""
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
            if isinstance(self.fit, BlendedFit):
                self._by_degree[order] = replace(
                    self, fit=BlendedFit(twin, self.fit.anchors, self.fit.cell_radii)
                )
            else:
                self._by_degree[order] = replace(self, fit=twin)
        return self._by_degree[order]

    def points(self, columns: np.ndarray) -> Points:
        start = None if self.start is None else self.start.ratio(columns, self.workers)
        if self.local is None:
            return Points(columns[:0], start)
        return self.local.view.placed(columns, start, self.workers)

    def predict(self, columns: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        count = columns.shape[1]
        values, step = np.empty(count), max(count, 1) if self.reads_rows else _CHUNK
        for first in range(0, count, step):
            part = slice(first, first + step)
            values[part] = self.at(self.points(columns[:, part]), advance)
        return values

    def at(self, points: Points, advance: Advance | None = None) -> Any:
        factor, share = 1.0, at_groups(self.share, points.groups)
        if self.fit is not None:
            factor = np.maximum(self.fit.values(points, advance), LEAST_FACTOR * (share < 1))
            factor **= share
        elif advance:
            advance(len(points))
        return factor if points.start is None else factor * points.start

    def scaled(self, factor: float) -> "Ratio":
        assert self.start is not None
        return replace(self, start=self.start.scaled(factor))

    def scores_and_values(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log r with no bound on the start, which also orders the rows beyond that; and r."""
        assert self.start is not None
        scores = self.start.unbounded(columns, self.workers)
        values = np.exp(scores.clip(*self.start.bounds))
        if self.fit is not None and self.local is not None:
            points = self.local.view.placed(columns, values, self.workers)
            local = np.fmax(self.fit.values(points), LEAST_FACTOR * (self.share < 1)) ** self.share
            scores, values = scores + np.log(np.maximum(local, LEAST_FACTOR)), values * local
        return scores, values

    def local_values(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        if self.fit is not None:
            return self.fit.evaluate(points, order, errors, advance)
        # No local fit is one whose window holds every row, and whose value is exactly 1.
        details, ones = np.zeros((solve.OUTPUTS, len(points))), np.ones((1, len(points)))
        details[[VALUE, solve.RAW, MASS, LEVERAGE]], details[DEGREE] = 1, np.inf
        if advance:
            advance(len(points))
        return LocalValues(ones, ones, np.zeros((errors * 1, errors * 1, len(points))), details)

    def evaluate(
        self, columns: np.ndarray, jets: Jets, errors: bool, advance: Advance | None = None
    ) -> RatioValues:
        points = self.points(columns)
        return self.combined(
            columns, points, jets, self.local_values(points, jets.order, errors, advance)
        )

    def combined(
        self, columns: np.ndarray, points: Points, jets: Jets, local: LocalValues
    ) -> RatioValues:
        """r and its derivatives, from the start and the local fit's values."""
        if self.start is None and len(jets) == 1 and self.share == 1:
            return RatioValues(*local, self._row_effect(points, local)[None])
        registers = 0 if self.start is None else len(self.start.noise.steps)
        step = (
            _CHUNK_VALUES // (len(jets) * (len(local.coefficients) + registers + len(columns))) + 1
        )
        parts = [
            self._combine(
                columns[:, part],
                points.take(part),
                jets,
                LocalValues(*(a[..., part] for a in local)),
            )
            for first in range(0, max(columns.shape[1], 1), step)
            for part in [slice(first, first + step)]
        ]
        if len(parts) == 1:
            return parts[0]
        return RatioValues(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def linearised(
        self, columns: np.ndarray, points: Points, jets: Jets, theta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The series of r, and its slope in each local coefficient: (terms, theta, points)."""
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
            is_low = (series[0] < LEAST_FACTOR) & (share < 1)
            series[1:, is_low], series[0, is_low] = 0, LEAST_FACTOR
            # Not `share` but its root: the two models' variances are averaged, as `averaged` says.
            positive = np.where(share < 1, series, 1.0)
            slope = share**0.5 * jets.power(positive, share - 1)
            monomials = jets.multiply(monomials, slope[:, None])
            series = np.where(share < 1, jets.power(positive, share), series)
        if self.start is None or points.start is None:
            return series, monomials
        start = points.start[None] if len(jets) == 1 else self.start.series(columns, jets)
        return jets.multiply(series, start), jets.multiply(monomials, start[:, None])

    def start_noise(
        self, columns: np.ndarray, jets: Jets, series: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives' slopes in the start's coefficients, (derivatives, coefficients, points).

        And their standard deviations from what else is unsure in the start.
        """
        assert self.start is not None
        slopes, variance = self.start.noise_series(columns, jets)
        if jets.log:  # log r₀ is a summand of log r, and what else is unsure only shifts it
            return jets.derivatives(slopes), np.zeros_like(jets.derivatives(series))
        others = jets.derivatives(series) * np.sqrt(np.maximum(variance, 0))
        return jets.derivatives(jets.multiply(slopes, series[:, None])), others

    def _row_effect(self, points: Points, local: LocalValues) -> np.ndarray:
        """On the local fit's value."""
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
