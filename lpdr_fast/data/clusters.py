"""Units: groups of rows that depend on each other.

They are the user's clusters; or else a row and its copies, or a row that both samples share.
Equal rows are copies, as a join makes them, only where chance does not explain them. Rows of
discrete columns tie by chance, but then they tie across the samples too, or lie beside other rows.
"""

import numpy as np

FEW_TIES = 0.05  # of the smaller sample: so many equal rows change no error by much
_MANY_ROWS = 100_000
_CLUSTER_BITS = 43
_FEWEST_ROWS = 10  # distinct ones: fewer are the values of a discrete column
_HEAP = 10  # times the usual copies: a row this common is a feature of the distribution
_PROBES = 2000  # rows whose neighbours are looked for


def mixed(keys: np.ndarray) -> np.ndarray:
    """Scrambles whole numbers, by the multiplier of Fibonacci hashing."""
    keys = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def row_keys(columns: np.ndarray) -> np.ndarray:
    """A number for each row, equal only for equal rows."""
    keys = np.zeros(columns.shape[1], dtype=np.uint64)
    for column in columns:
        bits = (column + 0.0).view(np.uint64)
        keys = mixed(keys + (bits ^ (bits >> np.uint64(32))))
    return keys


def hashed_cluster_ids(keys: np.ndarray) -> np.ndarray:
    """A unit for each key. A million of them hardly ever collide."""
    return (mixed(keys) >> np.uint64(64 - _CLUSTER_BITS)).astype(np.int64)


def singleton_ids(rows: int, is_numerator: bool, first: int = 0) -> np.ndarray:
    """For rows without labels beside rows that have them. No hashed unit is among these."""
    return 2**_CLUSTER_BITS + 2 * np.arange(first, first + rows) + is_numerator


def are_independent(cluster_ids: np.ndarray | None) -> bool:
    """Whether rows have no units, or only `singleton_ids`."""
    return cluster_ids is None or cluster_ids[0] >= 2**_CLUSTER_BITS


def find_clusters(x: np.ndarray, y: np.ndarray) -> list[np.ndarray] | None:
    """For each sample's rows, a label that dependent rows share; or None if there are none."""
    n, smaller = x.shape[1], min(x.shape[1], y.shape[1])
    if smaller > _MANY_ROWS and _are_distinct(_some_with_copies(x), _some_with_copies(y)):
        return None
    if _are_distinct(x, y):
        return None
    distinct, groups = np.unique(np.append(row_keys(x), row_keys(y)), return_inverse=True)
    sides = groups[:n], groups[n:]
    a, b = (np.bincount(side, minlength=len(distinct)) for side in sides)
    sizes = _cluster_sizes(x, sides[0], a, b), _cluster_sizes(y, sides[1], b, a)
    is_shared = _are_shared(np.ceil(a / sizes[0]), np.ceil(b / sizes[1]))
    if not is_shared and all((own == 1).all() for own in sizes):
        return None
    cluster_ids = [
        side + len(distinct) * (occurrence(side) // own[side])
        for side, own in zip(sides, sizes, strict=True)
    ]
    return cluster_ids if is_shared else [2 * cluster_ids[0], 2 * cluster_ids[1] + 1]


def _are_distinct(x: np.ndarray, y: np.ndarray) -> bool:
    keys = np.sort(np.concatenate([row_keys(x), row_keys(y)]))
    return np.count_nonzero(keys[1:] == keys[:-1]) < FEW_TIES * min(x.shape[1], y.shape[1])


def _some_with_copies(columns: np.ndarray) -> np.ndarray:
    """Those rows whose first cell ends in four given bits. Equal rows are taken together."""
    return columns[:, columns[0].view(np.uint8)[::8] & 15 == 5]


def _are_shared(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the samples have rows in common, from how often each holds each distinct row."""
    # Ties across the samples are, by Cauchy and Schwarz, no likelier than ties within them.
    chance = np.sqrt((a * (a - 1)).sum() * (b * (b - 1)).sum())
    return (a * b).sum() - chance >= max(0.8 * np.minimum(a, b).sum(), 4 * np.sqrt(chance + 1))


def _cluster_sizes(
    columns: np.ndarray, groups: np.ndarray, own: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """For each distinct row, how many of its occurrences in one sample make a unit.

    `groups` numbers the sample's rows by their values. `own` counts those, and `other` counts
    the same values in the other sample.
    """
    sizes, ones = np.sort(own[own > 0]), np.ones_like(own)
    if len(sizes) < _FEWEST_ROWS or sizes[-1] == 1:
        return ones
    # Counts that vary as chance makes them share a factor only if the whole sample is listed
    # several times over. Those of a design or a calendar hardly vary.
    times, kinds = int(np.gcd.reduce(sizes)), len(np.unique(sizes))
    is_irregular = kinds > np.clip(np.median(sizes) / times, 2, _FEWEST_ROWS)
    listed = ones * (times if is_irregular and len(sizes) >= 2 * _FEWEST_ROWS else 1)
    most = _HEAP * sizes[-_FEWEST_ROWS]
    usual = sizes[sizes <= most]
    repeated = np.count_nonzero(usual > 1)
    if 2 * repeated < _FEWEST_ROWS or usual.sum() - len(usual) < FEW_TIES * len(groups):
        return listed
    # Where a row has more equals than there are distinct rows, those are a few discrete values.
    if usual @ usual / usual.sum() > len(usual) or (times == 1 and _tie_across(own, other)):
        return listed
    if is_crowded(columns, groups, repeated / len(usual) / 2):
        return listed
    # A heap holds many independent rows, each copied as often as the others are.
    return np.where(own > most, round(usual.mean()), own.clip(1))


def _tie_across(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether equal rows fall in both samples at least half as often as a random split has it."""
    share, pooled = own.sum() / (own.sum() + other.sum()), (own + other)[own + other > 1]
    expected = (1 - share**pooled - (1 - share) ** pooled).sum()
    return np.count_nonzero(own * other) >= expected / 2


def is_crowded(columns: np.ndarray, groups: np.ndarray, share: float) -> bool:
    """Whether more than `share` of the distinct rows have a neighbour along some one column.

    Equal rows have one number in `groups`. A row's neighbour has that column's next possible
    value, and is otherwise the same. Chance makes a neighbour about as often as it makes a tie,
    even where the columns depend on each other.
    """
    examples = np.full(groups.max() + 1, -1)
    examples[groups] = np.arange(len(groups))
    distinct = columns.take(examples[examples >= 0], axis=1)
    count = distinct.shape[1]
    probes, keys = np.arange(0, count, 1 + count // _PROBES), np.zeros(count, dtype=np.uint64)
    for i, column in enumerate(distinct):
        keys += _cell_keys(column, i)
    known = np.sort(keys)
    for i, column in enumerate(distinct):
        values = np.unique(column[~np.isnan(column)])
        if not len(steps := np.diff(values)):
            continue
        # Values that recur among distinct rows are all the possible ones, however they are spaced.
        is_next = (steps < 1.5 * steps.min()) | (2 * len(values) <= count)
        places = values.searchsorted(column[probes])
        has_next = np.append(is_next, [False, False])[places]  # the greatest value, and a gap
        rows, moved = probes[has_next], values[places[has_next] + 1]
        wanted = keys[rows] - _cell_keys(column[rows], i) + _cell_keys(moved, i)
        found = known[known.searchsorted(wanted).clip(max=count - 1)] == wanted
        if np.count_nonzero(found) > share * len(probes):
            return True
    return False


def _cell_keys(values: np.ndarray, column: int) -> np.ndarray:
    """A row's key is the sum of these, so one cell can be changed without reading the others."""
    return mixed(row_keys(values[None]) ^ mixed(np.array([column + 1])))


def occurrence(groups: np.ndarray) -> np.ndarray:
    """How many earlier rows are in each row's group."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty_like(groups)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return earlier
