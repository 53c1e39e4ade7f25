"""Decides how rows may be relabelled, and deals them into units.

Large samples are dealt at random into equal bundles, which are relabelled whole. Bundles are as
exchangeable as their rows, so the level stays exact, and a relabelling's cost stops growing.
"""

from typing import Any, NamedTuple

import numpy as np

from ...data.clusters import find_clusters, row_keys
from ...data.samples import Samples, Shard, shard_of
from ...data.weights import are_whole
from ..permutation import relabel_counts
from .clusters import Units

_BUNDLES = 512  # in both samples together, unless the smaller would have too few
_FEWEST_BUNDLES = 100  # of the smaller sample
_MOST_UNEVEN = 40  # more of the larger sample would cut the noise by about 1%
_MOST_COUNTED = 8192  # rows with counts, beyond which small counts are quicker as repeated rows
_GREATEST_TOTAL = 1e12  # of the counts
_LONG_TAIL = 2  # times the mean weight, which no flat law of weights exceeds
_UNLIKE = 1e-3  # the p-value at which two samples' clusters are held to differ in size


class Rows(NamedTuple):
    """Both samples together."""

    columns: np.ndarray  # (columns, rows), the numerator's rows first
    is_numerator: np.ndarray
    weights: np.ndarray  # none is zero
    clusters: np.ndarray  # a label of 0 or more, or -1 in a sample without labels
    are_counts: bool  # the weights count independent rows


def _in_whole_rows(shard: Shard) -> Shard:
    """Beside a table of counts, the other's weights are rounded, keeping each cell's sum."""
    if shard.weights is None or are_whole(shard.weights) or (shard.weights < 0).any():
        return shard
    rows = shard.take(np.argsort(row_keys(shard.columns), kind="stable"))
    return shard_of(
        rows.columns, np.diff(rows.row_weights.cumsum().round(), prepend=0), rows.cluster_ids
    )


def pool_samples(samples: Samples, are_labelled: list[bool]) -> Rows:
    """`are_labelled` tells in which of the samples the user gave clusters."""
    shards = [sample.pilot for sample in samples]
    if samples[0].counts and any(are_whole(shard.weights) for shard in shards):
        shards = list(map(_in_whole_rows, shards))
    x, y = shards
    weights = np.concatenate([x.row_weights, y.row_weights])
    labels = [
        shard.cluster_ids
        if is_labelled and shard.cluster_ids is not None
        else np.full(len(shard), -1)
        for shard, is_labelled in zip(shards, are_labelled, strict=True)
    ]
    # Only whole rows can be relabelled. Other counts are taken as sampling weights.
    are_counts = samples[0].counts and not ((weights % 1).any() or (weights < 0).any())
    if are_counts and weights.sum() > _GREATEST_TOTAL:
        raise ValueError(
            f"the counts add up to {weights.sum():.3g}; the limit is {_GREATEST_TOTAL:g}"
        )
    is_numerator = np.arange(len(weights)) < len(x)
    columns = np.hstack([x.columns, y.columns])
    return Rows(columns, is_numerator, weights, np.concatenate(labels), are_counts)


def bundle_sizes(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For samples of `sizes`, of shape (..., 2): the size of a bundle, and each one's bundles.

    Bundles must be equal to be exchangeable, so under 1% of a sample is left over.
    """
    fewer = sizes.min(-1, keepdims=True)
    used = np.minimum(sizes, _MOST_UNEVEN * np.maximum(fewer, _FEWEST_BUNDLES // 2))
    size = np.minimum(used.sum(-1, keepdims=True) // _BUNDLES, fewer // _FEWEST_BUNDLES).clip(1)
    return size[..., 0], used // size


def deal_units(rows: Rows, rng: np.random.Generator, *, bundles_counts: bool = False) -> Units:
    """Exact relabelling where the samples' units are exchangeable, and sign flips elsewhere.

    With `bundles_counts`, counted rows are bundled like any others, so no unit stands for several.
    """
    positions, weights, clusters = np.arange(len(rows.weights)), rows.weights, rows.clusters
    sides, are_counts = rows.is_numerator, rows.are_counts
    if are_counts and clusters.max() < 0:
        if len(weights) <= _MOST_COUNTED or weights.mean() > _MOST_UNEVEN:
            return _counts_in_bundles(rows, rng) if bundles_counts else _counted(rows, rng)
        positions = np.repeat(positions, weights.astype(np.intp))
        weights, clusters = np.ones(len(positions)), np.arange(len(positions))
    else:
        positions, clusters = _clustered(rows)
        weights = weights[positions]
    sides = sides[positions]
    in_x, in_y = np.bincount(clusters, sides), np.bincount(clusters, ~sides)
    is_even = all(np.ptp(weights[sides == side]) == 0 for side in (True, False))
    if (is_even or are_counts) and not (in_x * in_y).any():
        weights = weights if are_counts else np.ones(len(weights))
        masses = np.bincount(clusters, weights)
        if _are_alike(masses[in_x > 0], masses[in_y > 0]):
            return _relabelled(positions, weights, clusters, in_x > 0, rng)
    return _flipped(positions, weights, sides, clusters, (in_x > 0) + 2 * (in_y > 0), rng)


def _clustered(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are used, and their clusters, numbered from 0.

    Without labels, a row's copies in its own sample are a cluster. A row that both samples share
    is left as two, which errs on the safe side.
    """
    split, labels = np.count_nonzero(rows.is_numerator), rows.clusters.copy()
    sides = np.split(np.arange(len(labels)), [split])
    found = find_clusters(*np.split(rows.columns, [split], axis=1)) if labels.min() < 0 else None
    for i, own in enumerate(sides):
        if labels[own[0]] < 0:
            # Each cluster is named after its first row, and sorts after any label that was given.
            labels[own] = own - len(labels)
            if found is not None:
                _, first, unit = np.unique(found[i], return_index=True, return_inverse=True)
                labels[own] = labels[own[first]][unit]
                sides[i] = own[_listed_once(unit, rows.weights[own])]
    kept = np.concatenate(sides)
    return kept, np.unique(labels[kept].astype(np.uint64), return_inverse=True)[1]


def _listed_once(cluster_ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows to keep of a sample: all, unless the whole of it is listed several times over."""
    keys = row_keys(np.array([cluster_ids, weights]))
    times = np.gcd.reduce(np.unique(keys, return_counts=True)[1])
    return np.sort(np.argsort(keys, kind="stable")[::times])


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples' clusters could have sizes from one law, by Kolmogorov's bound."""
    first, second, sizes = np.sort(first), np.sort(second), np.unique(np.r_[first, second])
    gap = np.searchsorted(first, sizes) / len(first) - np.searchsorted(second, sizes) / len(second)
    harmonic = 1 / (1 / len(first) + 1 / len(second))
    return bool(2 * np.exp(-2 * harmonic * np.abs(gap).max() ** 2) > _UNLIKE)


def _counted(rows: Rows, rng: np.random.Generator) -> Units:
    _, first, group = np.unique(row_keys(rows.columns), return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    sizes = np.bincount(group, rows.weights).astype(np.int64)[order]
    observed = np.bincount(group, rows.weights * rows.is_numerator).astype(np.int64)[order]
    totals = np.array([observed.sum(), (sizes - observed).sum()], dtype=float)
    ones, pooling = np.ones((len(first), 1), np.float32), (sizes / sizes.sum()).astype(np.float32)
    noise = pooling * np.float32((1 / totals).sum())
    return Units(first[order, None], ones, pooling, None, noise, 1 / totals.min(), sizes, observed)


def _counts_in_bundles(rows: Rows, rng: np.random.Generator) -> Units:
    """Each row's count is spread over the room that is left in its sample's bundles."""
    sides, counts = (~rows.is_numerator).astype(np.intp), rows.weights.astype(np.int64)
    totals = np.bincount(sides, counts).astype(np.int64)
    size, bundles = bundle_sizes(totals)
    # The last place takes those who are in no bundle.
    rooms = [np.append(np.full(bundles[i], size), totals[i] - bundles[i] * size) for i in (0, 1)]
    parts = []
    for row, (side, count) in enumerate(zip(sides, counts, strict=True)):
        [dealt] = relabel_counts(rooms[side], count, 1, rng)
        rooms[side] -= dealt
        [own] = dealt[:-1].nonzero()
        parts.append([np.full(len(own), row), dealt[own], own + side * bundles[0]])
    positions, weights, bundle = np.hstack(parts)
    return _relabelled(positions, weights, bundle, np.arange(bundles.sum()) < bundles[0], rng)


def _relabelled(
    positions: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    is_numerator: np.ndarray,
    rng: np.random.Generator,
) -> Units:
    samples = [rng.permutation(np.flatnonzero(is_numerator == side)) for side in (True, False)]
    size, bundles = bundle_sizes(np.array([len(sample) for sample in samples]))
    x, y = (samples[i][: bundles[i] * size].reshape(-1, size) for i in (0, 1))
    # In a random order, a unit's place says nothing of its label to what is built on the rows.
    places, unit = rng.permutation(len(x) + len(y)), np.full(len(is_numerator), -1)
    unit[np.vstack([x, y])] = places[:, None]
    observed = np.zeros(len(places), dtype=np.int64)
    observed[places[: len(x)]] = 1
    used = unit[clusters] >= 0
    rows, weights, owner = _slabs(positions[used], weights[used], unit[clusters[used]], rng)
    merge = None if len(owner) == len(places) else _merge(owner, np.ones(len(owner)))
    total = weights.sum(dtype=float)
    pooling = np.full(len(rows), 1 / total, np.float32)
    heaviest = len(places) / (total * min(len(x), len(y)))
    noise = np.full(len(places), (1 / len(x) + 1 / len(y)) * len(places) / total**2, np.float32)
    return Units(rows, weights, pooling, merge, noise, heaviest, np.ones_like(observed), observed)


def _flipped(
    positions: np.ndarray,
    weights: np.ndarray,
    sides: np.ndarray,
    clusters: np.ndarray,
    kinds: np.ndarray,
    rng: np.random.Generator,
) -> Units:
    """`kinds` tells each sample's own clusters from shared ones, whose halves stay together."""
    order = np.lexsort([rng.permutation(len(kinds)), kinds])
    unit = np.empty_like(order)
    unit[order] = kinds[order] * _BUNDLES + np.arange(len(order)) % _BUNDLES
    unit = np.unique(unit, return_inverse=True)[1][clusters]
    side = sides.astype(np.intp)
    weights = weights / np.bincount(side, weights)[side]
    parts, part = np.unique(2 * unit + side, return_inverse=True)
    shuffled = rng.permutation(len(parts))  # so that a slab's place says nothing of its sample
    parts, part = parts[shuffled], shuffled.argsort()[part]
    unmatched = np.abs(np.bincount(clusters, weights * (2 * side - 1))).max()
    heaviest = max(np.abs(weights).max(), unmatched)
    is_paired = bool(unmatched < 1e-9 * heaviest and not np.bincount(clusters, 2 * side - 1).any())
    top = np.abs(weights).argmax()
    stands_out = abs(weights[top]) > _LONG_TAIL * np.abs(weights[side == side[top]]).mean()
    outlier = int(unit[top]) if stands_out and not is_paired else None
    variances = np.bincount(2 * clusters + side, weights) ** 2
    edf = np.inf if outlier is None else max(variances.sum() / variances.max() - 1, 1)
    precisions = 1 / np.bincount(parts % 2, np.bincount(part, weights) ** 2)
    squares = np.bincount(side, weights**2)
    rows, weights, owner = _slabs(positions, weights, part, rng)
    unit, side = np.divmod(parts[owner], 2)
    pooling = (precisions / precisions.sum()).astype(np.float32)[side]
    noise = pooling * (squares.sum() / squares).astype(np.float32)[side]
    merge = _merge(unit, 2 * side - 1)
    return Units(
        rows,
        weights,
        pooling,
        merge,
        noise,
        heaviest,
        outlier=outlier,
        is_paired=is_paired,
        edf=edf,
    )


def _slabs(
    positions: np.ndarray, weights: np.ndarray, parts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each part's rows, shuffled, in as many slabs as it needs. Also gives each slab's part."""
    order = rng.permutation(len(parts))
    order = order[np.argsort(parts[order].astype(np.uint16), kind="stable")]
    sizes = np.bincount(parts)
    length = -(-len(parts) // len(sizes))
    slabs = -(-sizes // length)
    shifts = (slabs.cumsum() - slabs) * length - (sizes.cumsum() - sizes)
    places = np.arange(len(parts)) + shifts[parts[order]]
    rows = np.repeat(positions[order[sizes.cumsum() - sizes]], slabs * length)
    padded = np.zeros(len(rows), np.float32)
    rows[places], padded[places] = positions[order], weights[order]
    owner = np.repeat(np.arange(len(sizes)), slabs)
    return rows.reshape(-1, length), padded.reshape(-1, length), owner


def _merge(unit: np.ndarray, signs: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    return csr_array((signs.astype(np.float32), (unit, np.arange(len(unit)))))
