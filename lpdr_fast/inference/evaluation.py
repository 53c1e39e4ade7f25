"""Evaluates fits at points, with their covariance, and keeps the results for later use."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..engine.fitting.local import LocalEvaluator
from ..engine.fitting.ratio import Ratio, RatioValues
from ..engine.formulas.jets import Jets
from ..engine.moments.view import CommonPoints, Points
from ..engine.progress import progress_bar
from .fitted import Fitted
from .status import blank_unknown


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some models at some points. Models that differ only in bandwidth and degree share a pass."""

    models: list[Fitted]
    columns: np.ndarray
    jets: Jets
    fits: np.ndarray | None = None  # In a batch, this is the pair that each point belongs to.
    common: CommonPoints | None = None
    known: dict[bool, list[RatioValues]] = field(default_factory=dict)  # The key is `robust`.

    def points(self, ratio: Ratio) -> Points:
        points = ratio.points(self.columns)
        if self.fits is None:
            return points
        return replace(points, groups=self.fits, common=self.common)

    def predictions(self) -> np.ndarray:
        """Returns r alone, of shape (models, points), at less cost than `values`."""
        ratios = [model.ratio for model in self.models]
        if self.fits is None:
            return ratios[0].predict(self.columns)[None]
        if self.models[0].is_automatic:
            return ratios[0].at(self.points(ratios[0]))[None]
        values = LocalEvaluator([r.exact for r in ratios], self.points(ratios[0])).values()
        return np.maximum(values, 0, out=values)

    def values(self, robust: bool = False) -> list[RatioValues]:
        """Returns each model's values, or with `robust` those of its rougher fit."""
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
                local = LocalEvaluator([r.exact for r in ratios], points).evaluate(
                    jets.order, True, advance
                )
        results = [
            ratio.combined(columns, points, jets, values)
            for ratio, values in zip(ratios, local, strict=True)
        ]
        if first.is_automatic and not robust and len(points):
            # A variance is zero where tuning dropped an effect. The rougher fit shows how uncertain
            # that effect really is, so its covariance is used there.
            is_dropped = (results[0].covariance.diagonal() <= 0).T
            if is_dropped.any():
                both = is_dropped[:, None] & is_dropped
                results[0].covariance[both] = self.values(True)[0].covariance[both]
        return [
            blank_unknown(model, values, jets)
            for model, values in zip(self.models, results, strict=True)
        ]
