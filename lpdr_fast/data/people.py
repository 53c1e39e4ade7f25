"""Counts distinct people, so that nothing is saved or shown that only a few of them hold.

A person is a cluster. Without labels it is a row, together with that row's copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .clusters import is_crowded, occurrence, row_keys
from .samples import Samples, Shard

FEWEST_PEOPLE = 4  # behind any cell, effect, exact value or label
VISITS = 8  # equal rows that count as one person; only a larger heap is sure to hold several
_GLANCE = 1000  # rows, which nearly always show that clusters are many
_CROWDED = 0.15  # of the distinct rows: where more have a neighbour, equal rows are mere ties


@dataclass(frozen=True, eq=False)
class Holders:
    """Who is at each of `size` places. Those of several shards can be added.

    A place lists no more people than it takes to tell whether it has enough.
    """

    size: int
    places: np.ndarray
    labels: np.ndarray | None  # rising, as are each one's places; None if no place recurs
    counts: np.ndarray  # the people that each entry stands for

    @classmethod
    def of(
        cls, size: int, places: np.ndarray, labels: np.ndarray | None, counts: np.ndarray
    ) -> "Holders":
        """From entries in any order, among which a person may recur at a place."""
        if labels is None:
            return cls(size, np.arange(size), None, np.bincount(places, counts, size))
        # Each round takes one person at each place, which is quicker than sorting all the rows.
        left, taken, chosen = np.arange(len(places)), [], np.empty(size, dtype=np.intp)
        for _ in range(FEWEST_PEOPLE):
            chosen[own := places[left]] = left
            taken.append(left[(rivals := chosen[own]) == left])
            left = left[labels[left] != labels[rivals]]
        kept = np.concatenate(taken)
        order = kept[np.lexsort((places[kept], labels[kept]))]
        return cls(size, places[order], labels[order], counts[order])

    def __add__(self, other: "Holders") -> "Holders":
        labels = None
        if self.labels is not None and other.labels is not None:
            labels = np.append(self.labels, other.labels)
        places, counts = np.append(self.places, other.places), np.append(self.counts, other.counts)
        return Holders.of(self.size, places, labels, counts)

    def copy(self) -> "Holders":
        """Sums over shards are copied so that they can be changed, which these never are."""
        return self

    def moved(self, places: np.ndarray, size: int) -> "Holders":
        """With each place renumbered as `places` says. Several may become one."""
        return Holders.of(size, places[self.places], self.labels, self.counts)

    def are_enough(self, starts: np.ndarray | None = None) -> np.ndarray:
        """For each place, or for each run of places that begins at one of the `starts`."""
        starts = np.arange(self.size) if starts is None else starts
        if self.labels is None:
            return np.add.reduceat(self.counts, starts) >= FEWEST_PEOPLE
        runs = np.arange(len(starts)).repeat(np.diff(starts, append=self.size))[self.places]
        is_again = (runs[1:] == runs[:-1]) & (self.labels[1:] == self.labels[:-1])
        counts = np.append(self.counts[:1], self.counts[1:] * ~is_again)
        return np.bincount(runs, counts, len(starts)) >= FEWEST_PEOPLE


class People(NamedTuple):
    """Those behind some rows."""

    labels: np.ndarray | None  # one person's rows share theirs; None if no person has two rows
    counts: np.ndarray  # the people that each row's label stands for

    @classmethod
    def of(cls, shards: Sequence[Shard], counts: bool) -> "People":
        """Of the shards' rows, one shard after another. `counts` says that weights are counts."""
        cluster_ids = [shard.cluster_ids for shard in shards if shard.cluster_ids is not None]
        return cls.of_rows(
            np.hstack([shard.columns for shard in shards]),
            np.concatenate(cluster_ids) if len(cluster_ids) == len(shards) else None,
            np.abs(np.concatenate([shard.row_weights for shard in shards])) if counts else None,
        )

    @classmethod
    def of_rows(
        cls,
        columns: np.ndarray,
        cluster_ids: np.ndarray | None = None,
        counts: np.ndarray | None = None,
    ) -> "People":
        """Copies are merged here even where they are too few to change any error."""
        groups = _copies(columns, counts is not None)
        sizes = np.ones(columns.shape[1]) if counts is None else counts
        if cluster_ids is None:
            if groups is None:
                return cls(None, sizes)
            return cls(groups, np.ceil(np.bincount(groups, sizes) / VISITS)[groups])
        people = cls(cluster_ids, np.full(len(cluster_ids), _worth(cluster_ids)))
        if groups is None:
            return people
        _, first, runs = np.unique(_in_runs(groups), return_index=True, return_inverse=True)
        return people.take(first[runs])

    def take(self, rows: Any) -> "People":
        return People(None if self.labels is None else self.labels[rows], self.counts[rows])

    def at(self, places: np.ndarray, size: int) -> Holders:
        """From each row's place, among so many."""
        return Holders.of(size, places, *self)

    def are_enough(self) -> bool:
        once = slice(None) if self.labels is None else np.unique(self.labels, return_index=True)[1]
        return bool(self.counts[once].sum() >= FEWEST_PEOPLE)


def _copies(columns: np.ndarray, are_counted: bool) -> np.ndarray | None:
    """A number that equal rows share; or None if there are none, or if chance explains them."""
    keys = row_keys(columns)
    if not are_counted and np.diff(np.sort(keys)).all():
        return None
    groups = np.unique(keys, return_inverse=True)[1]
    return None if is_crowded(columns, groups, _CROWDED) else groups


def _in_runs(keys: np.ndarray) -> np.ndarray:
    """A label for each run of `VISITS` rows with one key."""
    return row_keys(np.array([keys >> 11, keys & 2047, occurrence(keys) // VISITS], dtype=float))


def _worth(cluster_ids: np.ndarray) -> float:
    """A handful of clusters are sites rather than people, and half of them are then enough."""
    if len(np.unique(cluster_ids[:: len(cluster_ids) // _GLANCE + 1])) >= 2 * FEWEST_PEOPLE:
        return 1.0
    return max(2 * FEWEST_PEOPLE / len(np.unique(cluster_ids)), 1.0)


class Headcount(NamedTuple):
    """Tells the people in any one shard of two samples, with no look at the other shards."""

    counts: bool
    worth: float | None  # the people that a unit stands for; None if rows have no units

    @classmethod
    def of(cls, samples: Samples) -> "Headcount":
        x, y = (sample.pilot.cluster_ids for sample in samples)
        return cls(samples[0].counts, None if x is None or y is None else _worth(np.append(x, y)))

    def people(self, shard: Shard) -> People:
        if self.worth is None:
            return People(None, np.abs(shard.row_weights) if self.counts else np.ones(len(shard)))
        if (
            shard.cluster_ids is None
        ):  # copies that were found in a pilot have no labels in other shards
            labels = _in_runs(row_keys(shard.columns)).astype(np.int64)
            return People(labels, np.full(len(shard), self.worth))
        return People.of([shard], self.counts)._replace(counts=np.full(len(shard), self.worth))
