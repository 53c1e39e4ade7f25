"""The weights of many fits: r at each one's denominator rows."""

from collections.abc import Iterator

import numpy as np

from ..data.samples import Shard
from ..engine.jets import jets_for
from ..engine.local import Advance
from .batch import Batch
from .evaluation import Evaluation
from .members import at_columns
from .overlap import surely_overlap


def _evaluations(batch: Batch) -> Iterator[tuple[np.ndarray, Evaluation]]:
    if isinstance(rows := batch.sides[1], Shard):
        yield from at_columns(batch, rows.columns, len(rows), True, None)
        return
    jets = jets_for((0,) * len(batch.schema))
    for fits, models in batch.chunks(int(rows.values.offsets[-1]) // len(batch.kinds)):
        own = models[0].samples[1].pilot
        assert own.offsets is not None
        owners = np.arange(len(fits)).repeat(np.diff(own.offsets))
        yield fits, Evaluation(models, own.columns, jets, owners)


def fill_weights(
    batch: Batch, offsets: np.ndarray, out: np.ndarray, advance: Advance
) -> np.ndarray:
    """Fill `out`, of shape (grid, rows of all the fits), and mark the fits that surely overlap."""
    is_sure = np.zeros(len(batch.kinds), dtype=bool)
    narrowest = np.min([np.asarray(own.bandwidth) for own in batch.grid], axis=0)
    for fits, evaluation in _evaluations(batch):
        values, model = evaluation.predictions(), evaluation.models[0]
        sizes = offsets[fits + 1] - offsets[fits]
        places = np.arange(sizes.sum()) + (offsets[fits + 1] - sizes.cumsum()).repeat(sizes)
        out[:, places] = np.fmax(values, 0)  # only a row of weight zero can have an empty window
        is_sure[fits] = surely_overlap(model.samples, narrowest, model.options.workers)
        advance(len(fits))
    return is_sure
