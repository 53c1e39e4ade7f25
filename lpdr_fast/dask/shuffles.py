"""Finds the steps of a task graph after which rows may come in any order.

Dask has no public way to ask this, so the steps are known by the names of their tasks. Since those
names may change, they are tried on a few tiny shuffles before any pairing of rows relies on them.
"""

from functools import cache

import dask
import dask.dataframe as dd
import pandas as pd
from dask.core import get_deps
from dask.delayed import Delayed
from dask.utils import key_split

from .graphs import partitions, task

_UNORDERED_METHODS = "disk", "p2p"  # The third method, "tasks", keeps the rows in a fixed order.
_UNORDERED_TASKS = "diskshuffle", "p2pshuffle", "hashjoinp2p"


def count_shuffles(parts: list[Delayed]) -> int:
    """Counts the steps behind these partitions that give rows in the order of their arrival."""
    dependencies, _ = get_deps(dict(task(list, parts).__dask_graph__()))
    # A persisted partition keeps its name, but no longer depends on anything.
    names = {
        key[0] for key, needs in dependencies.items() if needs - {key} and isinstance(key, tuple)
    }
    return sum(key_split(name) in _UNORDERED_TASKS for name in names)


@cache
def check_shuffles_are_found() -> None:
    """Raises unless `count_shuffles` finds each kind of shuffle in this version of Dask.

    It only builds graphs, and computes nothing. A success is remembered.
    """
    frame = dd.from_pandas(pd.DataFrame({"key": range(4)}), npartitions=2)
    for method in _UNORDERED_METHODS:
        steps = {
            "shuffle": frame.shuffle("key", shuffle_method=method),
            "merge": frame.merge(frame, on="key", shuffle_method=method, broadcast=False),
        }
        for step, result in steps.items():
            chunks = result.to_dask_array().to_delayed(optimize_graph=False)
            if not (count_shuffles(partitions(result)) and count_shuffles(list(chunks.flat))):
                raise RuntimeError(
                    f"lpdr_fast cannot recognise a {method} {step} in Dask {dask.__version__}, so "
                    "it cannot be sure that weights, clusters or an outcome stay with their rows. "
                    "Upgrade lpdr_fast, or install an earlier Dask"
                )
