"""The estimate of r: the start times the local fit, differentiated by the product rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels import solve
from .blended import BlendedFit
from .jets import Jets
from .local import Advance, LocalFit, LocalValues
from .start import LogisticStart, Start

_CHUNK_VALUES = 2_000_000


class RatioValues(NamedTuple):
    """Points lie along the last axis."""

    value: np.ndarray  # (derivatives, points); not yet clipped at zero
    raw: np.ndarray
    covariance: np.ndarray
    details: np.ndarray  # rows as in kernels.solve
    row_effect: np.ndarray  # about how far one more numerator row would move each value


@dataclass(frozen=True, eq=False)
class Ratio:
    fit: LocalFit | BlendedFit

    @property
    def local(self) -> LocalFit:
        return self.fit.exact if isinstance(self.fit, BlendedFit) else self.fit

    @property
    def start(self) -> Start | None:
        tilt = self.local.view.tilt
        return tilt.start if tilt else None

    @cached_property
    def start_covariance(self) -> np.ndarray | None:
        """Of the start's coefficients, as far as the local fit's own variance leaves it out."""
        if not isinstance(self.start, LogisticStart):
            return None
        return self.start.covariance_beyond(self.local.view.axes, self.local.degree)

    @cached_property
    def _by_degree(self) -> dict[int, "Ratio"]:
        return {}

    def for_order(self, order: int) -> "Ratio":
        """This fit, or its twin of a degree that can carry derivatives of `order`."""
        if order < self.local.degree + (self.local.top_share == 1):
            return self
        if order not in self._by_degree:
            twin = replace(self.local, degree=order, top_share=1.0)
            if isinstance(self.fit, BlendedFit):
                self._by_degree[order] = Ratio(
                    BlendedFit(twin, self.fit.anchors, self.fit.cell_radii)
                )
            else:
                self._by_degree[order] = Ratio(twin)
        return self._by_degree[order]

    def start_ratio(self, columns: np.ndarray) -> np.ndarray | float:
        return np.exp(self.start.log_ratio(columns, self.local.workers)) if self.start else 1.0

    def predict(self, columns: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        value = np.maximum(self.fit.values(columns, advance), 0)
        return value if self.start is None else value * self.start_ratio(columns)

    def evaluate(
        self, columns: np.ndarray, jets: Jets, errors: bool, advance: Advance | None = None
    ) -> RatioValues:
        local = self.fit.evaluate(columns, jets.order, errors, advance)
        features = len(self.start.pairs) if isinstance(self.start, LogisticStart) else 0
        step = _CHUNK_VALUES // (len(jets) * (len(local.coefficients) + features)) + 1
        parts = [
            self._combine(columns[:, part], jets, LocalValues(*(a[..., part] for a in local)))
            for first in range(0, max(columns.shape[1], 1), step)
            for part in [slice(first, first + step)]
        ]
        if len(parts) == 1:
            return parts[0]
        return RatioValues(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def functionals(self, columns: np.ndarray, jets: Jets, wanted: int) -> np.ndarray:
        """The Taylor series of r0 times each local monomial: (series terms, wanted, points)."""
        fit = self.local
        if len(jets) == 1:
            return np.reshape(self.start_ratio(columns), (1, 1, -1))
        series = np.zeros((len(jets), wanted, 1))
        powers = np.zeros((wanted, len(columns)), dtype=np.int64)
        powers[:, fit.view.axes] = fit.terms.powers[:wanted]
        scales = np.prod(fit.unit ** -fit.terms.powers[:wanted].astype(float), axis=1)
        for term, index in enumerate(map(tuple, powers.tolist())):
            if index in jets.position:
                series[jets.position[index], term] = scales[term]
        if self.start is None:
            return series
        return jets.multiply(series, self.start.series(columns, jets, fit.workers)[:, None])

    def start_slopes(self, columns: np.ndarray, jets: Jets, series: np.ndarray) -> np.ndarray:
        """The derivatives' slopes in the start's coefficients: (derivatives, features, points)."""
        assert isinstance(self.start, LogisticStart)
        return jets.derivatives(jets.multiply(self.start.features(columns, jets), series[:, None]))

    def _combine(self, columns: np.ndarray, jets: Jets, local: LocalValues) -> RatioValues:
        fit = self.local
        functionals = self.functionals(columns, jets, len(local.coefficients))
        series = (functionals * local.coefficients).sum(1)
        weights = jets.derivatives(functionals)
        covariance = local.covariance
        if len(covariance):
            half = np.einsum("kip,ijp->kjp", weights, covariance)
            covariance = np.einsum("kjp,ljp->klp", half, weights)
            if self.start_covariance is not None:
                slopes = self.start_slopes(columns, jets, series)
                half = np.einsum("ij,kjp->kip", self.start_covariance, slopes)
                covariance = covariance + np.einsum("kip,lip->klp", half, slopes)
        one_row = fit.numerator.copies * fit.numerator.square_weight / fit.numerator.weight**2
        effect = 0.75 * one_row * local.details[solve.LEVERAGE] * np.abs(weights).sum(1)
        if fit.view.tilt is not None:
            effect *= fit.view.tilt.of_ratio(functionals[0, 0], True)
        raw = (weights * local.raw).sum(1)
        return RatioValues(jets.derivatives(series), raw, covariance, local.details, effect)
