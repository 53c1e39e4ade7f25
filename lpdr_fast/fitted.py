"""Everything that fitting decided."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .data.inputs import Schema
from .engine.blended import BlendedFit
from .engine.jets import Jets, MultiIndex, jets_for
from .engine.ratio import Ratio
from .inference.overlap import Overlap


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema
    ratio: Ratio
    rougher: Ratio  # of less bias and more noise: the centre and scale of robust intervals
    bandwidth: np.ndarray  # for each of the user's columns
    overlap: Overlap
    blend_gap: float | None
    degree_is_tuned: bool
    progress: bool

    @property
    def start(self) -> Any:
        return self.ratio.start and self.ratio.start.name

    @property
    def method(self) -> str:
        return "blended" if isinstance(self.ratio.fit, BlendedFit) else "exact"

    @property
    def bandwidth_is_tuned(self) -> bool:
        return self.ratio.local.widening is not None

    def jets(self, *indices: MultiIndex) -> Jets:
        """For derivatives whose multi-indices are over the user's columns."""
        if any(self.schema.levels):
            powers = np.array(indices)[:, self.schema.owners]
            indices = tuple(map(tuple, powers.tolist()))
        return jets_for(*indices)
