"""Removes from a schema the labels that only a few people have."""

from dataclasses import replace

import numpy as np

from ..data.labels import hidden, label_key
from ..data.people import Headcount, People, PeopleByPlace
from ..data.samples import Samples, Shard
from ..data.schema import Schema


def _holders(
    columns: np.ndarray, people: People, sizes: dict[int, int]
) -> tuple[PeopleByPlace, ...]:
    """Returns the people at each level, for each column whose number of levels `sizes` gives."""
    return tuple(
        people.at(np.fmin(columns[i], size).astype(np.intp), size + 1) for i, size in sizes.items()
    )


def _shard_holders(
    shard: Shard, headcount: Headcount, sizes: dict[int, int]
) -> tuple[PeopleByPlace, ...]:
    return _holders(shard.columns, headcount.people(shard), sizes)


def with_hidden_labels(schema: Schema, samples: Samples) -> Schema:
    """Returns the schema with a digest in place of each level that few people have.

    Such a label may identify them, as a small hospital's name would. The level keeps its effect.
    """
    sizes = {i: len(levels) for i, levels in enumerate(schema.levels) if levels}
    if not sizes:
        return schema
    if all(sample.is_whole for sample in samples):
        shards = [sample.pilot for sample in samples]
        columns = np.hstack([shard.columns for shard in shards])
        holders = _holders(columns, People.of(shards, samples[0].counts), sizes)
    else:
        x, y = (sample.total(_shard_holders, Headcount.of(samples), sizes) for sample in samples)
        holders = tuple(a + b for a, b in zip(x, y, strict=True))
    levels = list(schema.levels)
    for i, people in zip(sizes, holders, strict=True):
        pairs = zip(levels[i] or (), people.are_enough(), strict=False)
        levels[i] = tuple(
            level if is_held else hidden(label_key(level)) for level, is_held in pairs
        )
    return replace(schema, levels=tuple(levels))
