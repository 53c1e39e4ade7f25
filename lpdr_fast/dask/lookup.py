"""Gives a frame's rows the values that other tasks computed for them.

Only `map_partitions` makes a series that Dask keeps with its frame's rows through every later
step, and it cannot express the sums of an exact fit. Those are made apart, from rows that may come
in another order. r depends on a row's cells alone, so a hash of the cells finds the value again.
"""

from typing import Any, NamedTuple

import numpy as np

from ..data.clusters import row_keys
from ..data.kinds import BadValuesError
from ..data.schema import Schema
from ..data.tables import read_table
from .sources import pieces


class RatioLookup(NamedTuple):
    """The values of r at some rows, by the rows' hashes."""

    keys: np.ndarray  # These are sorted and distinct.
    values: np.ndarray

    def at(self, keys: np.ndarray, label: str) -> np.ndarray:
        places = np.searchsorted(self.keys, keys)
        if (places == len(self.keys)).any() or (self.keys[places] != keys).any():
            raise ValueError(f"{label} gave other rows when it was read again")
        return self.values[places]


def lookup_of(keys: list[np.ndarray], values: list[np.ndarray]) -> RatioLookup:
    distinct, first = np.unique(np.concatenate(keys), return_index=True)
    return RatioLookup(distinct, np.concatenate(values)[first])


def keys_of(schema: Schema, label: str, part: Any) -> np.ndarray:
    """Returns a 64-bit hash of each of a partition's encoded rows."""
    encoded = (schema.encode(piece) for piece, _ in pieces(schema, read_table(part, label)))
    return np.concatenate(list(map(row_keys, encoded)))


def empty_if_bad(schema: Schema, label: str, part: Any) -> Any:
    """Returns the partition, or none of its rows if it has a bad value.

    That value then fails its own partition, when that is looked up, and no other.
    """
    try:
        keys_of(schema, label, part)
    except BadValuesError:
        return part.iloc[:0]
    return part
