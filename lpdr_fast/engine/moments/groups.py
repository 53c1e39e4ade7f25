"""Tracks groups of rows that are fitted apart: the pairs of a batch, or combinations of levels.

A point reads only the rows of its own group. A single fit is the case of one group.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_ONLY_KEY = np.zeros(1, dtype=np.int64)


class Groups(NamedTuple):
    """Consecutive groups of rows or points. Group i runs from `offsets[i]` to `offsets[i + 1]`.

    No group is empty. Groups of rows and of points are matched by their keys.
    """

    offsets: np.ndarray
    keys: np.ndarray | None = None  # They rise.
    are_numbered: bool = False  # If so, each group's key is its position, and needs no array.

    @staticmethod
    @lru_cache(maxsize=64)
    def whole(count: int) -> "Groups":
        """Returns a single group of `count` rows."""
        return Groups(np.array([0, count]))

    @property
    def are_shared(self) -> bool:
        """Returns whether this is a single group, which points of every group read."""
        return self.keys is None and not self.are_numbered

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def read_by(self, points: "Groups") -> np.ndarray:
        """Returns the group of these rows that each group of points reads, or -1 for none."""
        if self.are_numbered and points.keys is not None:
            return points.keys
        if self.keys is None or points.keys is None:
            return _ONLY_KEY.repeat(len(points.offsets) - 1)
        matches = self.keys.searchsorted(points.keys)
        return np.where(self.keys.take(matches, mode="clip") == points.keys, matches, -1)

    def spans_for(self, points: "Groups") -> np.ndarray:
        """Returns the first row that each group of points reads, and the stop: (2, groups)."""
        if self.are_shared:
            return self.offsets[:, None].repeat(len(points.offsets) - 1, axis=1)
        matches = self.read_by(points)
        spans = np.array([self.offsets.take(matches), self.offsets[1:].take(matches)])
        return spans if self.are_numbered else spans * (matches >= 0)

    def between(self, start: int, stop: int) -> "Groups":
        """Returns the groups of the rows from `start` up to `stop`."""
        first, last = self.offsets.searchsorted(start, "right") - 1, self.offsets.searchsorted(stop)
        offsets = self.offsets[first : last + 1].clip(start, stop) - start
        return Groups(offsets, None if self.keys is None else self.keys[first:last])


def sort_by_group(keys: np.ndarray) -> tuple[np.ndarray | slice, Groups]:
    """Returns the order that brings each group's rows together, and those groups."""
    order = slice(None) if (keys[1:] >= keys[:-1]).all() else keys.argsort(kind="stable")
    keys = keys[order]
    starts = np.append(True, keys[1:] != keys[:-1])[: len(keys)].nonzero()[0]
    return order, Groups(np.append(starts, len(keys)), keys[starts])
