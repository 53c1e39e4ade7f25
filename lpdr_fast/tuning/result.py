"""What tuning returns, and the steps that all ways of tuning share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.samples import Samples
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.ratio import Ratio
from . import policy
from .anchors import blended


class TunedRatios(NamedTuple):
    """The estimate of r, the rougher one behind its intervals, and what a summary reports."""

    ratio: Ratio
    rougher: Ratio  # It has less bias and more noise.
    bandwidth: np.ndarray  # It has an entry for each of the user's columns, in that column's unit.
    blend_gap: float | None = None  # A blend is so many standard errors from the exact fit.
    is_final: bool = False  # A batch would give the same ratio, so it must not be rescaled later.

    def with_blend(self, rows: np.ndarray, first: BlendedFit | None = None) -> "TunedRatios":
        """Blends both local fits, and checks the blend at some `rows`. See `anchors.blended`."""
        ratio, rougher, gap = blended(self.ratio, self.rougher, rows, first)
        return self._replace(ratio=ratio, rougher=rougher, blend_gap=gap)

    def with_method(
        self, method: str, rows: np.ndarray, first: BlendedFit | None = None
    ) -> "TunedRatios":
        """Applies the option `method` to local fits that were tuned on cells.

        Under "auto", those of small samples stay as they are, and are solved on their cells.
        """
        if method == "exact":
            return self._replace(ratio=_on_rows(self.ratio), rougher=_on_rows(self.rougher))
        if method == "blended" or are_large(self.ratio.samples):
            return self.with_blend(rows, first)
        return self


def are_large(samples: Samples) -> bool:
    """Tells whether the samples have so many rows that `method="auto"` blends."""
    return samples[0].rows + samples[1].rows > policy.MOST_EXACT_ROWS


def with_design_effect(samples: Samples, design_effect: float) -> Samples:
    x, y = samples
    return replace(x, design_effect=design_effect), replace(y, design_effect=design_effect)


def _on_rows(ratio: Ratio) -> Ratio:
    """Returns the ratio with its local fit made on the rows themselves, in place of their cells."""
    return ratio if ratio.local is None else replace(ratio, fit=replace(ratio.local, cells=None))
