"""Groups of rows that are fitted apart: the pairs of a batch, or the combinations of levels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_ONLY_KEY = np.zeros(1, dtype=np.int64)


class Groups(NamedTuple):
    """Group i is the rows from `offsets[i]` up to `offsets[i + 1]`. None is empty."""

    offsets: np.ndarray
    keys: np.ndarray | None = None  # rising
    are_numbered: bool = False  # then each group's key is its position, and needs no array

    @staticmethod
    @lru_cache(maxsize=64)
    def whole(count: int) -> "Groups":
        return Groups(np.array([0, count]))

    @property
    def are_shared(self) -> bool:
        """Whether there is one group, which points of every group read."""
        return self.keys is None and not self.are_numbered

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def read_by(self, points: "Groups") -> np.ndarray:
        """For each group of points, the group of these rows that it reads, or -1 for none."""
        if self.are_numbered and points.keys is not None:
            return points.keys
        if self.keys is None or points.keys is None:
            return _ONLY_KEY.repeat(len(points.offsets) - 1)
        found = self.keys.searchsorted(points.keys)
        return np.where(self.keys.take(found, mode="clip") == points.keys, found, -1)

    def spans_for(self, points: "Groups") -> np.ndarray:
        """For each group of points, the first row that it reads and the stop: (2, groups)."""
        if self.are_shared:
            return self.offsets[:, None].repeat(len(points.offsets) - 1, axis=1)
        found = self.read_by(points)
        spans = np.array([self.offsets.take(found), self.offsets[1:].take(found)])
        return spans if self.are_numbered else spans * (found >= 0)

    def between(self, start: int, stop: int) -> "Groups":
        """Of the rows from `start` up to `stop`."""
        first, last = self.offsets.searchsorted(start, "right") - 1, self.offsets.searchsorted(stop)
        offsets = self.offsets[first : last + 1].clip(start, stop) - start
        return Groups(offsets, None if self.keys is None else self.keys[first:last])


def sort_by_group(keys: np.ndarray) -> tuple[np.ndarray | slice, Groups]:
    """The order that brings each group's rows together, and those groups."""
    order = slice(None) if (keys[1:] >= keys[:-1]).all() else keys.argsort(kind="stable")
    keys = keys[order]
    starts = np.append(True, keys[1:] != keys[:-1])[: len(keys)].nonzero()[0]
    return order, Groups(np.append(starts, len(keys)), keys[starts])
