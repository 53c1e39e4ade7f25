"""Counts distinct people, so that nothing is saved or shown that only a few of them hold.

A person is a cluster. Without labels it is a row, together with that row's copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .clusters import is_crowded, occurrence, row_keys
from .samples import Samples, Shard

FEWEST_PEOPLE = 4  # This many must stand behind any cell, effect, exact value or label.
# Up to this many equal rows count as one person. Only more are sure to hold several.
COPIES_PER_PERSON = 8
_PROBES = 1000  # This many rows nearly always show that there are many clusters.
# If a larger share of the distinct rows have a neighbour, equal rows are mere ties.
_CROWDED = 0.15


@dataclass(frozen=True, eq=False)
class PeopleByPlace:
    """The people at each of `size` places, such as cells or levels, as a list of entries.

    A place lists no more people than it takes to tell whether it has enough. The lists of several
    shards can be added.
    """

    size: int
    places: np.ndarray
    # The entries are sorted by label and then by place. Without labels, each place has one entry.
    labels: np.ndarray | None
    counts: np.ndarray  # Each entry stands for this many people.

    @classmethod
    def of(
        cls, size: int, places: np.ndarray, labels: np.ndarray | None, counts: np.ndarray
    ) -> "PeopleByPlace":
        """Returns the list for entries in any order, among which a person may recur at a place."""
        if labels is None:
            return cls(size, np.arange(size), None, np.bincount(places, counts, size))
        # Each round takes one person at each place, which is quicker than sorting all the rows.
        left = np.arange(len(places))
        entry_at = np.empty(size, dtype=np.intp)
        taken = []
        for _ in range(FEWEST_PEOPLE):
            left_places = places[left]
            entry_at[left_places] = left
            chosen = entry_at[left_places]
            taken.append(left[chosen == left])
            left = left[labels[left] != labels[chosen]]
        kept = np.concatenate(taken)
        order = kept[np.lexsort((places[kept], labels[kept]))]
        return cls(size, places[order], labels[order], counts[order])

    def __add__(self, other: "PeopleByPlace") -> "PeopleByPlace":
        labels = None
        if self.labels is not None and other.labels is not None:
            labels = np.append(self.labels, other.labels)
        places, counts = np.append(self.places, other.places), np.append(self.counts, other.counts)
        return PeopleByPlace.of(self.size, places, labels, counts)

    def copy(self) -> "PeopleByPlace":
        """Returns itself, since it is never changed. Every sum over shards needs this method."""
        return self

    def moved(self, places: np.ndarray, size: int) -> "PeopleByPlace":
        """Returns the list with place i renumbered as `places[i]`. Several may become one."""
        return PeopleByPlace.of(size, places[self.places], self.labels, self.counts)

    def are_enough(self, starts: np.ndarray | None = None) -> np.ndarray:
        """Returns whether each place has enough people, or each run of places from the `starts`."""
        starts = np.arange(self.size) if starts is None else starts
        if self.labels is None:
            return np.add.reduceat(self.counts, starts) >= FEWEST_PEOPLE
        runs = np.arange(len(starts)).repeat(np.diff(starts, append=self.size))[self.places]
        is_again = (runs[1:] == runs[:-1]) & (self.labels[1:] == self.labels[:-1])
        counts = np.append(self.counts[:1], self.counts[1:] * ~is_again)
        return np.bincount(runs, counts, len(starts)) >= FEWEST_PEOPLE


class People(NamedTuple):
    """The people behind some rows."""

    labels: np.ndarray | None  # One person's rows share a label. It is None if no one has two rows.
    counts: np.ndarray  # Each row's label stands for this many people.

    @classmethod
    def of(cls, shards: Sequence[Shard], counts: bool) -> "People":
        """Returns those of each shard's rows in turn. `counts` says that weights are counts."""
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
        """Returns the people behind a matrix of shape (columns, rows).

        Copies are merged here even where they are too few to change any standard error.
        """
        groups = _copies(columns, counts is not None)
        sizes = np.ones(columns.shape[1]) if counts is None else counts
        if cluster_ids is None:
            if groups is None:
                return cls(None, sizes)
            return cls(groups, np.ceil(np.bincount(groups, sizes) / COPIES_PER_PERSON)[groups])
        people = cls(cluster_ids, np.full(len(cluster_ids), _people_per_cluster(cluster_ids)))
        if groups is None:
            return people
        # Copies are one person, even if their cluster labels differ.
        _, first, runs = np.unique(_in_runs(groups), return_index=True, return_inverse=True)
        return people.take(first[runs])

    def take(self, rows: Any) -> "People":
        return People(None if self.labels is None else self.labels[rows], self.counts[rows])

    def at(self, places: np.ndarray, size: int) -> PeopleByPlace:
        """Returns the people at each of `size` places, given each row's place."""
        return PeopleByPlace.of(size, places, *self)

    def are_enough(self) -> bool:
        once = slice(None) if self.labels is None else np.unique(self.labels, return_index=True)[1]
        return bool(self.counts[once].sum() >= FEWEST_PEOPLE)


def _copies(columns: np.ndarray, are_counted: bool) -> np.ndarray | None:
    """Returns a number that equal rows share, or None if there are none or chance explains them."""
    keys = row_keys(columns)
    if not are_counted and np.diff(np.sort(keys)).all():
        return None
    groups = np.unique(keys, return_inverse=True)[1]
    return None if is_crowded(columns, groups, _CROWDED) else groups


def _in_runs(keys: np.ndarray) -> np.ndarray:
    """Returns a label for each run of `COPIES_PER_PERSON` rows with one key."""
    # A float holds 53 bits, so a key's last 11 bits go in a column of their own.
    high, low = keys >> 11, keys & (2**11 - 1)
    return row_keys(np.array([high, low, occurrence(keys) // COPIES_PER_PERSON], dtype=float))


def _people_per_cluster(cluster_ids: np.ndarray) -> float:
    """Returns 1, or more for a handful of clusters, which are sites: half of them are enough."""
    if len(np.unique(cluster_ids[:: len(cluster_ids) // _PROBES + 1])) >= 2 * FEWEST_PEOPLE:
        return 1.0
    return max(2 * FEWEST_PEOPLE / len(np.unique(cluster_ids)), 1.0)


class Headcount(NamedTuple):
    """A rule that tells the people in any one shard of two samples, without the other shards."""

    counts: bool  # The row weights are counts.
    # A cluster stands for this many people. It is None if there are no clusters.
    people_per_cluster: float | None

    @classmethod
    def of(cls, samples: Samples) -> "Headcount":
        x, y = (sample.pilot.cluster_ids for sample in samples)
        return cls(
            samples[0].counts,
            None if x is None or y is None else _people_per_cluster(np.append(x, y)),
        )

    def people(self, shard: Shard) -> People:
        if self.people_per_cluster is None:
            return People(None, np.abs(shard.row_weights) if self.counts else np.ones(len(shard)))
        if shard.cluster_ids is None:
            # Copies were found in the pilot subsample, and have no labels in the other shards.
            labels = _in_runs(row_keys(shard.columns)).astype(np.int64)
            return People(labels, np.full(len(shard), self.people_per_cluster))
        return People.of([shard], self.counts)._replace(
            counts=np.full(len(shard), self.people_per_cluster)
        )
