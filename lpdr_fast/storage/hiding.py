"""Takes out of a schema the words that only a few people may have given."""

from dataclasses import replace

import numpy as np

from ..data.labels import hidden, label_key
from ..data.people import Headcount, Holders, People
from ..data.samples import Samples, Shard
from ..data.schema import Schema


def _holders(columns: np.ndarray, people: People, sizes: dict[int, int]) -> tuple[Holders, ...]:
    return tuple(
        people.at(np.fmin(columns[i], size).astype(np.intp), size + 1) for i, size in sizes.items()
    )


def _shard_holders(
    shard: Shard, headcount: Headcount, sizes: dict[int, int]
) -> tuple[Holders, ...]:
    return _holders(shard.columns, headcount.people(shard), sizes)


def with_hidden_labels(schema: Schema, samples: Samples) -> Schema:
    """A level that few people hold may be a hospital, so it keeps its effect and loses its name."""
    if not (sizes := {i: len(own) for i, own in enumerate(schema.levels) if own}):
        return schema
    if all(sample.is_whole for sample in samples):
        shards = [sample.pilot for sample in samples]
        columns = np.hstack([shard.columns for shard in shards])
        holders = _holders(columns, People.of(shards, samples[0].counts), sizes)
    else:
        x, y = (sample.total(_shard_holders, Headcount.of(samples), sizes) for sample in samples)
        holders = tuple(a + b for a, b in zip(x, y, strict=True))
    levels = list(schema.levels)
    for i, own in zip(sizes, holders, strict=True):
        pairs = zip(levels[i] or (), own.are_enough(), strict=False)
        levels[i] = tuple(
            level if is_held else hidden(label_key(level)) for level, is_held in pairs
        )
    return replace(schema, levels=tuple(levels))
