"""Computes the weights of a batch, which are r at the rows of each pair's denominator."""

from collections.abc import Iterator

import numpy as np

from ...data.pooled import runs_of
from ...data.samples import Samples, Shard
from ...engine.fitting.local import Advance
from ..evaluation import Evaluation
from ..fitted import Fitted
from ..overlap import SLACK, surely_overlap
from .batch import Batch, widths_of
from .members import at_columns


def _evaluations(batch: Batch) -> Iterator[tuple[np.ndarray, Samples, Evaluation]]:
    """Yields each chunk of pairs, with its samples and its evaluation at the denominators' rows."""
    rows = batch.sides[1]
    if isinstance(rows, Shard):
        for fits, evaluation in at_columns(batch, rows.columns, len(rows), True, None):
            yield fits, _samples(batch, fits, evaluation.models[0]), evaluation
        return
    mean_rows = int(rows.values.offsets[-1]) // len(batch.kinds)
    for fits, models in batch.chunks(mean_rows):
        samples = _samples(batch, fits, models[0])
        y = samples[1].pilot
        assert y.offsets is not None
        owners = np.arange(len(fits)).repeat(np.diff(y.offsets))
        yield fits, samples, batch.evaluation(models, y.columns, (0,) * len(y.columns), owners)


def _samples(batch: Batch, fits: np.ndarray, model: Fitted) -> Samples:
    """Returns the chunk's samples with their rows, which an automatic model does not keep."""
    if model.is_automatic:
        return batch.sample(0, fits, False), batch.sample(1, fits, False)
    return model.samples


def fill_weights(
    batch: Batch, offsets: np.ndarray, out: np.ndarray, advance: Advance
) -> np.ndarray:
    """Fills `out`, of shape (grid, rows of all the fits), and marks the fits that need no more.

    Those fits surely overlap. If they are automatic, their mean weight also needs no rescaling.
    """
    is_sure = np.zeros(len(batch.kinds), dtype=bool)
    narrowest = np.broadcast_to(widths_of(batch.grid).min(0), len(batch.schema))
    for fits, samples, evaluation in _evaluations(batch):
        places, ends = runs_of(offsets[fits], offsets[fits + 1])
        # Only a row of weight zero can have an empty window.
        values = np.fmax(evaluation.predictions(), 0)
        out[:, places] = values
        is_sure[fits] = surely_overlap(samples, narrowest, batch.grid[0].workers)
        if evaluation.models[0].is_automatic:
            means = np.add.reduceat(values[0], ends[:-1]) / np.diff(ends)
            is_sure[fits] &= np.abs(means - 1) < SLACK
        advance(len(fits))
    return is_sure
