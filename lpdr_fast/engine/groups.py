"""Groups of rows that are fitted apart: the pairs of a batch, or the combinations of levels."""

from typing import NamedTuple

import numpy as np

_ONLY_KEY = np.zeros(1, dtype=np.int64)


class Groups(NamedTuple):
    """Group i is the rows from `offsets[i]` up to `offsets[i + 1]`. None is empty."""

    offsets: np.ndarray
    keys: np.ndarray | None = None  # rising; None where points of every group read the same rows

    @classmethod
    def whole(cls, count: int) -> "Groups":
        return cls(np.array([0, count]))

    @classmethod
    def of_sorted(cls, keys: np.ndarray) -> "Groups":
        """From each row's key."""
        starts = np.append(0, (keys[1:] != keys[:-1]).nonzero()[0] + 1)
        return cls(np.append(starts, len(keys)), keys[starts])

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def read_by(self, points: "Groups") -> np.ndarray:
        """For each group of points, the group of these rows that it reads, or -1 for none."""
        if self.keys is None or points.keys is None:
            return _ONLY_KEY.repeat(points.count)
        found = self.keys.searchsorted(points.keys)
        return np.where(self.keys.take(found, mode="clip") == points.keys, found, -1)


def sort_by_group(keys: np.ndarray) -> tuple[np.ndarray | None, Groups]:
    """The order that brings each group's rows together, or None if they already are."""
    if (keys[1:] >= keys[:-1]).all():
        return None, Groups.of_sorted(keys)
    order = keys.argsort(kind="stable")
    return order, Groups.of_sorted(keys[order])
