"""Pairs of samples in a few continuous columns, whose automatic fits are made together."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.pooled import PooledPairs
from ..data.samples import NoRows, Sample
from ..engine.jets import MultiIndex, jets_for
from ..engine.local import Advance
from ..engine.view import CommonPoints
from ..tuning.narrow import NarrowFits, fit_narrow
from ..tuning.narrow_models import alike, ratios_of
from ..tuning.stacking import joined, taken
from .batch import Batch, chunks_of
from .evaluation import Evaluation
from .fitted import Fitted
from .overlap import COVERED
from .support import ManySupports

_CHUNK_VALUES = 2**16  # of each sample. Their features take twenty times as much memory
_MOST_JOINED = 400  # pairs in one model, which bounds the memory of its estimates


@dataclass(frozen=True, eq=False)
class TunedBatch(Batch):
    models: list[tuple[np.ndarray, list[Fitted]]]  # each of some pairs, in rising order

    def chunks(self, points: int) -> Iterator[tuple[np.ndarray, list[Fitted]]]:
        return iter(self.models)

    def evaluation(
        self,
        models: list[Fitted],
        columns: np.ndarray,
        index: MultiIndex,
        owners: np.ndarray,
        common: CommonPoints | None = None,
    ) -> Evaluation:
        """Each point's pair becomes a last column, by which the formulas look up its numbers."""
        return Evaluation(models, np.vstack([columns, owners]), jets_for((*index, 0)), owners)


def tuned_batch(batch: Batch, advance: Advance) -> TunedBatch:
    """Fits the pairs that it can. The others are taken out of the batch."""
    [options], waiting = batch.grid, defaultdict[Any, list[NarrowFits]](list)
    limits, models = np.empty((2, len(batch.schema), len(batch.kinds))), []

    def finish(key: Any) -> None:
        fits = joined(waiting.pop(key))
        fits = taken(fits, fits.pairs.argsort())
        models.append((fits.pairs, [_model(batch, fits, ManySupports(*limits[..., fits.pairs]))]))

    for kind in batch.alike:
        for pairs in () if kind.counts else chunks_of(batch.sides, kind.fits, 1, 1, _CHUNK_VALUES):
            rows = PooledPairs.of(batch.shard(0, pairs), batch.shard(1, pairs), len(pairs))
            limits[..., pairs] = ManySupports.of(rows)
            for fits in fit_narrow(rows, options, may_have_copies=True):
                advance(len(fits.pairs))
                for key, own in alike(fits._replace(pairs=pairs[fits.pairs])):
                    waiting[key].append(own)
                    if sum(len(part.pairs) for part in waiting[key]) > _MOST_JOINED:
                        finish(key)
    for key in list(waiting):
        finish(key)
    kinds = np.full(len(batch.kinds), -1)
    for pairs, _ in models:
        kinds[pairs] = batch.kinds[pairs]
    suspect = batch.suspect if batch.suspect is not None and kinds[batch.suspect] >= 0 else None
    return TunedBatch(**vars(replace(batch, kinds=kinds, suspect=suspect)), models=models)


def _model(batch: Batch, fits: NarrowFits, support: ManySupports) -> Fitted:
    [options], unknown = batch.grid, np.full(len(batch.schema) + 1, np.inf)
    x, y = (
        replace(
            batch.sample(side, fits.pairs, False, NoRows()).without_rows(),
            low=-unknown,
            high=unknown,
        )
        for side in (0, 1)
    )
    ratio, rougher = ratios_of(fits, (x, y), batch.schema.labels, options)
    return Fitted(batch.schema, options, ratio, rougher, unknown[1:], None, COVERED, support)
