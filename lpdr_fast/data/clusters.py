"""Numbers the clusters, which are the groups of rows that depend on each other.

The user may label them. Otherwise a cluster is a row with its copies, or a row that both samples
share. Equal rows count as copies, such as a join makes, only where chance does not explain them.
Rows of discrete columns tie by chance, but then they also tie across the samples, or have
neighbours that differ by one step in one column.
"""

import numpy as np

FEW_TIES = 0.05  # Ties in a smaller share of the smaller sample change no error by much.
_MANY_ROWS = 100_000  # In larger samples, ties are first looked for among a part of the rows.
_CLUSTER_BITS = 43  # Hashed ids have this many bits, and `singleton_ids` lie above them.
_FEWEST_ROWS = 10  # Fewer distinct rows are the values of a discrete column.
_POINT_MASS = 10  # A row that recurs this many times as often as other common rows is a point mass.
_PROBES = 2000  # At most this many rows have their neighbours looked for.
_SHARED_SHARE = 0.8  # Shared rows explain at least this share of the ties across the samples.
_SHARED_DEVIATIONS = 4  # Those ties exceed what chance gives by this many Poisson deviations.


def mixed(keys: np.ndarray) -> np.ndarray:
    """Returns whole numbers scrambled one to one, by the multiplier of Fibonacci hashing."""
    keys = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def row_keys(columns: np.ndarray) -> np.ndarray:
    """Returns a 64-bit hash of each row, from a matrix of shape (columns, rows)."""
    keys = np.zeros(columns.shape[1], dtype=np.uint64)
    for column in columns:
        bits = (column + 0.0).view(np.uint64)  # Adding 0.0 turns -0.0 into 0.0.
        keys = mixed(keys + (bits ^ (bits >> np.uint64(32))))
    return keys


def hashed_cluster_ids(keys: np.ndarray) -> np.ndarray:
    """Returns a cluster id for each key. Among a million keys, two hardly ever collide."""
    return (mixed(keys) >> np.uint64(64 - _CLUSTER_BITS)).astype(np.int64)


def singleton_ids(rows: int, is_numerator: bool, first: int = 0) -> np.ndarray:
    """Returns an id of its own for each unlabelled row, counting rows from `first`.

    These differ from every hashed id, and from those of the other sample.
    """
    return 2**_CLUSTER_BITS + 2 * np.arange(first, first + rows) + is_numerator


def are_independent(cluster_ids: np.ndarray | None) -> bool:
    """Returns whether the rows have no cluster ids, or only `singleton_ids`."""
    return cluster_ids is None or cluster_ids[0] >= 2**_CLUSTER_BITS


def find_clusters(x: np.ndarray, y: np.ndarray) -> list[np.ndarray] | None:
    """Returns the cluster ids of each sample's rows, or None if no rows are copied or shared.

    Both samples have the shape (columns, rows).
    """
    is_large = min(x.shape[1], y.shape[1]) > _MANY_ROWS
    if is_large and _have_few_ties(_subset_by_value(x), _subset_by_value(y)):
        return None
    if _have_few_ties(x, y):
        return None
    distinct, groups = np.unique(np.append(row_keys(x), row_keys(y)), return_inverse=True)
    x_groups, y_groups = groups[: x.shape[1]], groups[x.shape[1] :]
    x_counts = np.bincount(x_groups, minlength=len(distinct))
    y_counts = np.bincount(y_groups, minlength=len(distinct))
    x_sizes = _cluster_sizes(x, x_groups, x_counts, y_counts)
    y_sizes = _cluster_sizes(y, y_groups, y_counts, x_counts)
    is_shared = _are_shared(np.ceil(x_counts / x_sizes), np.ceil(y_counts / y_sizes))
    if not is_shared and (x_sizes == 1).all() and (y_sizes == 1).all():
        return None
    # A distinct row's occurrences fill one cluster after another.
    x_ids = x_groups + len(distinct) * (occurrence(x_groups) // x_sizes[x_groups])
    y_ids = y_groups + len(distinct) * (occurrence(y_groups) // y_sizes[y_groups])
    return [x_ids, y_ids] if is_shared else [2 * x_ids, 2 * y_ids + 1]


def _have_few_ties(x: np.ndarray, y: np.ndarray) -> bool:
    keys = np.sort(np.concatenate([row_keys(x), row_keys(y)]))
    return np.count_nonzero(keys[1:] == keys[:-1]) < FEW_TIES * min(x.shape[1], y.shape[1])


def _subset_by_value(columns: np.ndarray) -> np.ndarray:
    """Returns about one row in 16, chosen by value so that equal rows are taken together."""
    low_bits = columns[0].view(np.uint8)[::8] & 0b1111
    return columns[:, low_bits == 0b0101]  # Any pattern serves but 0, which round numbers have.


def _are_shared(a: np.ndarray, b: np.ndarray) -> bool:
    """Returns whether the samples share rows, from how often each holds each distinct row."""
    # By the Cauchy-Schwarz inequality, ties across the samples are no likelier than ties within.
    chance = np.sqrt((a * (a - 1)).sum() * (b * (b - 1)).sum())
    excess = (a * b).sum() - chance
    noise = np.sqrt(chance + 1)
    return excess >= max(_SHARED_SHARE * np.minimum(a, b).sum(), _SHARED_DEVIATIONS * noise)


def _cluster_sizes(
    columns: np.ndarray, groups: np.ndarray, counts: np.ndarray, other_counts: np.ndarray
) -> np.ndarray:
    """Returns, for each distinct row, how many of its occurrences in one sample make a cluster.

    `groups` gives each row the number of its distinct row. `counts` says how often this sample
    holds each of those, and `other_counts` how often the other sample does.
    """
    repeats = np.sort(counts[counts > 0])
    if len(repeats) < _FEWEST_ROWS or repeats[-1] == 1:
        return np.ones_like(counts)
    # Counts that vary as chance makes them share a factor only if the whole sample is listed
    # several times over. Those of a design or a calendar hardly vary.
    factor = int(np.gcd.reduce(repeats))
    is_irregular = len(np.unique(repeats)) > np.clip(np.median(repeats) / factor, 2, _FEWEST_ROWS)
    is_relisted = is_irregular and len(repeats) >= 2 * _FEWEST_ROWS
    if_chance = np.full_like(counts, factor if is_relisted else 1)
    most_copies = _POINT_MASS * repeats[-_FEWEST_ROWS]
    usual = repeats[repeats <= most_copies]
    repeated = np.count_nonzero(usual > 1)
    if 2 * repeated < _FEWEST_ROWS or usual.sum() - len(usual) < FEW_TIES * len(groups):
        return if_chance
    # Where a row has more equals than there are distinct rows, those are a few discrete values.
    if usual @ usual / usual.sum() > len(usual):
        return if_chance
    if factor == 1 and _tie_across(counts, other_counts):
        return if_chance
    if is_crowded(columns, groups, repeated / len(usual) / 2):
        return if_chance
    # A point mass holds many independent rows, each copied as often as the others are.
    return np.where(counts > most_copies, round(usual.mean()), counts.clip(1))


def _tie_across(a: np.ndarray, b: np.ndarray) -> bool:
    """Returns whether equal rows span both samples at least half as often as in a random split."""
    share = a.sum() / (a.sum() + b.sum())
    pooled = (a + b)[a + b > 1]
    expected = (1 - share**pooled - (1 - share) ** pooled).sum()
    return np.count_nonzero(a * b) >= expected / 2


def is_crowded(columns: np.ndarray, groups: np.ndarray, share: float) -> bool:
    """Returns whether over `share` of the distinct rows have a neighbour along some one column.

    Equal rows have the same number in `groups`. A row's neighbour has that column's next possible
    value, and is otherwise the same. Chance makes a neighbour about as often as it makes a tie,
    even where the columns depend on each other.
    """
    examples = np.full(groups.max() + 1, -1)
    examples[groups] = np.arange(len(groups))
    distinct = columns.take(examples[examples >= 0], axis=1)
    count = distinct.shape[1]
    probes = np.arange(0, count, 1 + count // _PROBES)
    keys = np.zeros(count, dtype=np.uint64)
    for i, column in enumerate(distinct):
        keys += _cell_keys(column, i)
    known = np.sort(keys)
    for i, column in enumerate(distinct):
        values = np.unique(column[~np.isnan(column)])
        steps = np.diff(values)
        if not len(steps):
            continue
        # Values that recur among distinct rows are all the possible ones, however they are spaced.
        is_next = (steps < 1.5 * steps.min()) | (2 * len(values) <= count)
        places = values.searchsorted(column[probes])
        # Neither the greatest value nor a missing one has a next.
        has_next = np.append(is_next, [False, False])[places]
        rows, moved = probes[has_next], values[places[has_next] + 1]
        wanted = keys[rows] - _cell_keys(column[rows], i) + _cell_keys(moved, i)
        has_neighbour = known[known.searchsorted(wanted).clip(max=count - 1)] == wanted
        if np.count_nonzero(has_neighbour) > share * len(probes):
            return True
    return False


def _cell_keys(values: np.ndarray, column: int) -> np.ndarray:
    """Returns hashes that add up to a row's key, so one cell can be changed by itself."""
    return mixed(row_keys(values[None]) ^ mixed(np.array([column + 1])))


def occurrence(groups: np.ndarray) -> np.ndarray:
    """Returns, for each row, how many earlier rows are in its group."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty_like(groups)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return earlier
