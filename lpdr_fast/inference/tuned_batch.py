"""Pairs of samples in a few continuous columns, whose automatic fits are made together."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..data.pooled import PooledPairs
from ..data.samples import NoRows
from ..engine.jets import MultiIndex, jets_for
from ..engine.local import Advance
from ..engine.options import Options
from ..engine.survey import ROWS
from ..engine.view import CommonPoints
from ..tuning.ladder import size_classes
from ..tuning.narrow.fitting import fit_narrow
from ..tuning.narrow.models import alike, ratios_of
from ..tuning.narrow.stacking import joined, taken
from ..tuning.narrow.trial import NarrowFits
from ..tuning.policy import MOST_EXACT_ROWS
from .batch import Batch
from .evaluation import Evaluation
from .fitted import Fitted
from .overlap import COVERED
from .support import ManySupports

_CHUNK_VALUES = 2**17  # of both samples. Their features take twenty times as much memory
_MOST_JOINED = 400  # pairs in one model, which bounds the memory of its estimates


class _Part(NamedTuple):
    fits: NarrowFits
    support: ManySupports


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
    [options], chunks, models = batch.grid, list(_chunks(batch)), []
    waiting: dict[Hashable, list[_Part]] = defaultdict(list)
    threads = max(min(options.workers, len(chunks)), 1)
    fit = partial(_fit_chunk, batch, replace(options, workers=options.workers // threads))
    # Much of a chunk's time goes to NumPy, which uses one core but lets other threads run.
    with ThreadPoolExecutor(threads) as pool:
        for key, part in chain.from_iterable((map if threads == 1 else pool.map)(fit, chunks)):
            advance(len(part.fits.pairs))
            waiting[key].append(part)
            if sum(len(own.fits.pairs) for own in waiting[key]) > _MOST_JOINED:
                models.append(_model(batch, waiting.pop(key)))
    models += [_model(batch, parts) for parts in waiting.values()]
    kinds = np.full(len(batch.kinds), -1)
    for pairs, _ in models:
        kinds[pairs] = batch.kinds[pairs]
    suspect = batch.suspect if batch.suspect is not None and kinds[batch.suspect] >= 0 else None
    return TunedBatch(**vars(replace(batch, kinds=kinds, suspect=suspect)), models=models)


def _chunks(batch: Batch) -> Iterator[np.ndarray]:
    """Each holds pairs of about one size."""
    for kind in batch.alike:
        rows = np.add(*(totals[ROWS, kind.fits] for totals in batch.totals))
        sizes = np.where((rows > MOST_EXACT_ROWS) | kind.counts, 0, size_classes(rows))
        for size in np.unique(sizes[sizes > 0]):
            pairs = kind.fits[sizes == size]
            count = math.ceil(len(pairs) * size * len(batch.schema) / _CHUNK_VALUES)
            yield from np.array_split(pairs, min(count + count % 2 * (count > 1), len(pairs)))


def _fit_chunk(batch: Batch, options: Options, pairs: np.ndarray) -> list[tuple[Hashable, _Part]]:
    rows = PooledPairs.of(batch.shard(0, pairs), batch.shard(1, pairs), len(pairs))
    support = ManySupports.of(rows)
    return [
        (key, _Part(own._replace(pairs=pairs[own.pairs]), taken(support, own.pairs)))
        for fits in fit_narrow(rows, options, may_have_copies=True)
        for key, own in alike(fits)
    ]


def _model(batch: Batch, parts: list[_Part]) -> tuple[np.ndarray, list[Fitted]]:
    whole = joined(parts)
    fits, support = (taken(own, whole.fits.pairs.argsort()) for own in whole)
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
    return fits.pairs, [
        Fitted(batch.schema, options, ratio, rougher, unknown[1:], None, COVERED, support)
    ]
