"""Evaluates fits at points, with their covariance, when that is first asked for."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..engine.jets import Jets
from ..engine.local import Pass
from ..engine.progress import progress_bar
from ..engine.ratio import Ratio, RatioValues
from ..engine.view import CommonPoints, Points
from .fitted import Fitted
from .status import blank_unknown


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Of one fit; or of several that differ only in bandwidth and degree, in one pass."""

    models: list[Fitted]
    columns: np.ndarray
    jets: Jets
    fits: np.ndarray | None = None  # in a batch, the pair that each point belongs to
    common: CommonPoints | None = None
    known: dict[bool, list[RatioValues]] = field(default_factory=dict)  # by `robust`

    def points(self, ratio: Ratio) -> Points:
        points = ratio.points(self.columns)
        return (
            points if self.fits is None else replace(points, groups=self.fits, common=self.common)
        )

    def predictions(self) -> np.ndarray:
        """Of shape (models, points), at less cost than `values`."""
        ratios = [model.ratio for model in self.models]
        if self.fits is None:
            return ratios[0].predict(self.columns)[None]
        if self.models[0].is_automatic:
            return ratios[0].at(self.points(ratios[0]))[None]
        values = Pass([own.exact for own in ratios], self.points(ratios[0])).values()
        return np.maximum(values, 0, out=values)

    def values(self, robust: bool = False) -> list[RatioValues]:
        """Each model's, or with `robust` its rougher fit's."""
        if robust not in self.known:
            self.known[robust] = self._evaluate(robust)
        return self.known[robust]

    def _evaluate(self, robust: bool) -> list[RatioValues]:
        first, columns, jets = self.models[0], self.columns, self.jets
        ratios = [(m.rougher if robust else m.ratio).for_order(jets.order) for m in self.models]
        points = self.points(ratios[0])
        with progress_bar(first.options.progress, len(points), "estimating") as advance:
            if len(ratios) == 1:
                local = [ratios[0].local_values(points, jets.order, True, advance)]
            else:
                local = Pass([own.exact for own in ratios], points).evaluate(
                    jets.order, True, advance
                )
        found = [
            r.combined(columns, points, jets, own) for r, own in zip(ratios, local, strict=True)
        ]
        if first.is_automatic and not robust and len(points):
            # Tuning set some effects to exactly zero. How unsure that is shows in the rougher fit.
            assumed = (found[0].covariance.diagonal() <= 0).T
            if assumed.any():
                both = assumed[:, None] & assumed
                found[0].covariance[both] = self.values(True)[0].covariance[both]
        return [blank_unknown(m, own, jets) for m, own in zip(self.models, found, strict=True)]
