"""A batch of automatic fits, for pairs of samples in a few continuous columns.

Chunks of pairs are tuned by `tuning.low_dim`. Fits of the same form are then joined
into one model, whose formulas look up each pair's numbers.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...data.pooled import PooledPairs
from ...data.samples import NoRows
from ...engine.fitting.local import Advance
from ...engine.formulas.jets import MultiIndex, jets_for
from ...engine.moments.view import CommonPoints
from ...engine.options import Options
from ...engine.survey import ROWS
from ...tuning.ladder import size_classes
from ...tuning.low_dim.fitting import fit_low_dim
from ...tuning.low_dim.models import ratios_of, split_by_degree
from ...tuning.low_dim.stacking import join_pairs, take_pairs
from ...tuning.low_dim.trial import LowDimFits
from ...tuning.policy import MOST_EXACT_ROWS
from ..evaluation import Evaluation
from ..fitted import Fitted
from ..overlap import COVERED
from ..support import ManySupports
from .batch import Batch

# This bounds a chunk's values. Their features take twenty times as much memory.
_CHUNK_VALUES = 2**17
_MOST_JOINED = 400  # A model is closed beyond so many pairs, to bound the memory of its estimates.


class _Part(NamedTuple):
    """Some pairs' fits, all of one form, with their denominators' supports."""

    fits: LowDimFits
    support: ManySupports


@dataclass(frozen=True, eq=False)
class TunedBatch(Batch):
    """A batch whose models are already fitted."""

    models: list[tuple[np.ndarray, list[Fitted]]]  # Each model follows its pairs, in rising order.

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
        """Appends each point's pair as a last column, by which the formulas find its numbers."""
        return Evaluation(models, np.vstack([columns, owners]), jets_for((*index, 0)), owners)


def tuned_batch(batch: Batch, advance: Advance) -> TunedBatch:
    """Fits the pairs that it can. The others are taken out of the batch."""
    [options] = batch.grid
    chunks = list(_chunks(batch))
    models = []
    waiting: dict[Hashable, list[_Part]] = defaultdict(list)
    threads = max(min(options.workers, len(chunks)), 1)
    fit = partial(_fit_chunk, batch, replace(options, workers=options.workers // threads))
    # Much of a chunk's time goes to NumPy, which uses one core but lets other threads run.
    with ThreadPoolExecutor(threads) as pool:
        results = map(fit, chunks) if threads == 1 else pool.map(fit, chunks)
        for key, part in chain.from_iterable(results):
            advance(len(part.fits.pairs))
            waiting[key].append(part)
            if sum(len(earlier.fits.pairs) for earlier in waiting[key]) > _MOST_JOINED:
                models.append(_model(batch, waiting.pop(key)))
    models += [_model(batch, parts) for parts in waiting.values()]
    kinds = np.full(len(batch.kinds), -1)
    for pairs, _ in models:
        kinds[pairs] = batch.kinds[pairs]
    suspect = batch.suspect if batch.suspect is not None and kinds[batch.suspect] >= 0 else None
    return TunedBatch(**vars(replace(batch, kinds=kinds, suspect=suspect)), models=models)


def _chunks(batch: Batch) -> Iterator[np.ndarray]:
    """Yields chunks of pairs of about one size. Large pairs and tables of counts are left out."""
    for kind in batch.pair_kinds:
        rows = np.add(*(totals[ROWS, kind.fits] for totals in batch.totals))
        sizes = np.where((rows > MOST_EXACT_ROWS) | kind.counts, 0, size_classes(rows))
        for size in np.unique(sizes[sizes > 0]):
            pairs = kind.fits[sizes == size]
            count = math.ceil(len(pairs) * size * len(batch.schema) / _CHUNK_VALUES)
            if count > 1:  # An even number of chunks divides between two threads.
                count += count % 2
            yield from np.array_split(pairs, min(count, len(pairs)))


def _fit_chunk(batch: Batch, options: Options, pairs: np.ndarray) -> list[tuple[Hashable, _Part]]:
    """Fits the pairs, and returns them in parts. Parts with equal keys can be joined."""
    rows = PooledPairs.of(batch.shard(0, pairs), batch.shard(1, pairs), len(pairs))
    support = ManySupports.of(rows)
    return [
        (
            key,
            _Part(similar._replace(pairs=pairs[similar.pairs]), take_pairs(support, similar.pairs)),
        )
        for fits in fit_low_dim(rows, options, may_have_copies=True)
        for key, similar in split_by_degree(fits)
    ]


def _model(batch: Batch, parts: list[_Part]) -> tuple[np.ndarray, list[Fitted]]:
    """Joins parts into one model, which keeps no rows, and returns it after its sorted pairs."""
    [options] = batch.grid
    unsorted = join_pairs(parts)
    order = unsorted.fits.pairs.argsort()
    fits, support = take_pairs(unsorted.fits, order), take_pairs(unsorted.support, order)
    unbounded = np.full(len(batch.schema) + 1, np.inf)  # The further column is the pair.
    samples = (batch.sample(side, fits.pairs, False, NoRows()).without_rows() for side in (0, 1))
    x, y = (replace(sample, low=-unbounded, high=unbounded) for sample in samples)
    ratio, rougher = ratios_of(fits, (x, y), batch.schema.labels, options)
    model = Fitted(batch.schema, options, ratio, rougher, unbounded[1:], None, COVERED, support)
    return fits.pairs, [model]
