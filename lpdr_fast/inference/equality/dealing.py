"""Decides how the rows may be relabelled, and deals them into bundles.

Large samples are dealt at random into equal bundles, which are relabelled whole. Bundles are as
exchangeable as their rows, so the level stays exact, and a relabelling's cost stops growing with
the rows. A cluster is never split between bundles.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...data.clusters import find_clusters, row_keys
from ...data.samples import Samples, Shard, shard_of
from ...data.weights import are_whole
from ..permutation import relabel_counts
from .bundles import Bundles

_BUNDLES = 512  # Both samples together have so many, unless the smaller would then have too few.
_FEWEST_BUNDLES = 100  # This applies to the smaller sample.
_MOST_UNEVEN = 40  # The larger sample is cut to this multiple. More would lower the noise by 1%.
_MOST_COUNTED = 8192  # Beyond so many rows, small counts are quicker as repeated rows.
_GREATEST_TOTAL = 1e12  # This limits the sum of the counts.
_LONG_TAIL = 2  # A weight stands out above this multiple of the mean, which no uniform law exceeds.
_UNLIKE = 1e-3  # Under this p-value, the two samples' clusters are held to differ in size.


class BothSamples(NamedTuple):
    """The rows of both samples, with the numerator's first."""

    columns: np.ndarray  # (columns, rows)
    is_numerator: np.ndarray
    weights: np.ndarray  # None of them is zero.
    clusters: np.ndarray  # A label is 0 or more, or -1 in a sample with no cluster labels.
    are_counts: bool  # If true, the weights count independent rows.


def _in_whole_rows(shard: Shard) -> Shard:
    """Rounds the weights to whole numbers, so that equal rows together keep their total."""
    if shard.weights is None or are_whole(shard.weights) or (shard.weights < 0).any():
        return shard
    rows = shard.take(np.argsort(row_keys(shard.columns), kind="stable"))
    weights = np.diff(rows.row_weights.cumsum().round(), prepend=0)
    return shard_of(rows.columns, weights, rows.cluster_ids)


def pool_samples(samples: Samples, are_labelled: list[bool]) -> BothSamples:
    """Joins the samples. `are_labelled` tells in which of them the user gave cluster labels."""
    shards = [sample.pilot for sample in samples]
    if samples[0].counts and any(are_whole(shard.weights) for shard in shards):
        # Beside a table of whole counts, the other sample is made whole too.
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
    return BothSamples(columns, is_numerator, weights, np.concatenate(labels), are_counts)


def bundle_sizes(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the size of a bundle, and each sample's bundles, for `sizes` of shape (..., 2).

    Bundles must be equal to be exchangeable, so under 1% of a sample is left over.
    """
    fewer = sizes.min(-1, keepdims=True)
    used = np.minimum(sizes, _MOST_UNEVEN * np.maximum(fewer, _FEWEST_BUNDLES // 2))
    size = np.minimum(used.sum(-1, keepdims=True) // _BUNDLES, fewer // _FEWEST_BUNDLES).clip(1)
    return size[..., 0], used // size


def deal_bundles(
    rows: BothSamples, rng: np.random.Generator, *, spreads_counts: bool = False
) -> Bundles:
    """Returns bundles to permute if the clusters are exchangeable, and otherwise ones to flip.

    With `spreads_counts`, counted rows are dealt like any others, so no bundle stands for several.
    """
    if rows.are_counts and rows.clusters.max() < 0:
        if len(rows.weights) <= _MOST_COUNTED or rows.weights.mean() > _MOST_UNEVEN:
            return _counts_in_bundles(rows, rng) if spreads_counts else _distinct_rows(rows, rng)
        positions = np.arange(len(rows.weights)).repeat(rows.weights.astype(np.intp))
        weights, clusters = np.ones(len(positions)), np.arange(len(positions))
    else:
        positions, clusters = _clustered(rows)
        weights = rows.weights[positions]
    is_numerator = rows.is_numerator[positions]
    in_x = np.bincount(clusters, is_numerator) > 0
    in_y = np.bincount(clusters, ~is_numerator) > 0
    has_equal_weights = np.ptp(weights[is_numerator]) == 0 and np.ptp(weights[~is_numerator]) == 0
    if (has_equal_weights or rows.are_counts) and not (in_x & in_y).any():
        if not rows.are_counts:
            weights = np.ones(len(weights))
        sizes = np.bincount(clusters, weights)
        if _have_like_sizes(sizes[in_x], sizes[in_y]):
            return _permuted(positions, weights, clusters, in_x, rng)
    return _flipped(positions, weights, is_numerator, clusters, in_x + 2 * in_y, rng)


def _clustered(rows: BothSamples) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions of the rows that are used, and their clusters, numbered from 0.

    Without labels, a row and its copies in its own sample are a cluster. A row that both samples
    share is left as two, which errs on the safe side.
    """
    split = np.count_nonzero(rows.is_numerator)
    labels = rows.clusters.copy()
    samples = np.split(np.arange(len(labels)), [split])
    copies = find_clusters(*np.split(rows.columns, [split], axis=1)) if labels.min() < 0 else None
    for side, positions in enumerate(samples):
        if labels[positions[0]] >= 0:
            continue
        # A cluster is named after its first row. The name is negative, so that as an unsigned
        # number it sorts after any label that was given.
        labels[positions] = positions - len(labels)
        if copies is not None:
            _, first, cluster_ids = np.unique(copies[side], return_index=True, return_inverse=True)
            labels[positions] = labels[positions[first]][cluster_ids]
            samples[side] = positions[_listed_once(cluster_ids, rows.weights[positions])]
    kept = np.concatenate(samples)
    return kept, np.unique(labels[kept].astype(np.uint64), return_inverse=True)[1]


def _listed_once(cluster_ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the rows to keep: all of them, unless the whole sample is listed several times."""
    keys = row_keys(np.array([cluster_ids, weights]))
    times = np.gcd.reduce(np.unique(keys, return_counts=True)[1])
    return np.sort(np.argsort(keys, kind="stable")[::times])


def _have_like_sizes(first: np.ndarray, second: np.ndarray) -> bool:
    """Returns whether two sets of clusters' sizes pass a Kolmogorov-Smirnov test."""
    sizes = np.unique(np.r_[first, second])
    cdfs = [np.sort(sample).searchsorted(sizes) / len(sample) for sample in (first, second)]
    distance = np.abs(cdfs[0] - cdfs[1]).max()
    effective_count = 1 / (1 / len(first) + 1 / len(second))
    return bool(2 * np.exp(-2 * effective_count * distance**2) > _UNLIKE)


def _distinct_rows(rows: BothSamples, rng: np.random.Generator) -> Bundles:
    """Makes each distinct row a bundle, whose count a relabelling divides between the samples."""
    _, first, group = np.unique(row_keys(rows.columns), return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    sizes = np.bincount(group, rows.weights).astype(np.int64)[order]
    observed = np.bincount(group, rows.weights * rows.is_numerator).astype(np.int64)[order]
    totals = np.array([observed.sum(), (sizes - observed).sum()], dtype=float)
    pooling = (sizes / sizes.sum()).astype(np.float32)
    return Bundles(
        rows=first[order, None],
        weights=np.ones((len(first), 1), np.float32),
        pooling=pooling,
        merge=None,
        noise=pooling * np.float32((1 / totals).sum()),
        heaviest=1 / totals.min(),
        sizes=sizes,
        observed=observed,
    )


def _counts_in_bundles(rows: BothSamples, rng: np.random.Generator) -> Bundles:
    """Spreads each row's count at random over the room that is left in its sample's bundles."""
    sides, counts = (~rows.is_numerator).astype(np.intp), rows.weights.astype(np.int64)
    totals = np.bincount(sides, counts).astype(np.int64)
    size, bundles = bundle_sizes(totals)
    # The last place takes the rows that are left over.
    rooms = [np.append(np.full(bundles[i], size), totals[i] - bundles[i] * size) for i in (0, 1)]
    parts = []
    for row, (side, count) in enumerate(zip(sides, counts, strict=True)):
        [dealt] = relabel_counts(rooms[side], count, 1, rng)
        rooms[side] -= dealt
        [filled] = dealt[:-1].nonzero()
        parts.append([np.full(len(filled), row), dealt[filled], filled + side * bundles[0]])
    positions, weights, bundle = np.hstack(parts)
    return _permuted(positions, weights, bundle, np.arange(bundles.sum()) < bundles[0], rng)


def _permuted(
    positions: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    is_numerator: np.ndarray,
    rng: np.random.Generator,
) -> Bundles:
    """Deals equal numbers of clusters into bundles. `is_numerator` is given for each cluster."""
    samples = [rng.permutation(np.flatnonzero(is_numerator == side)) for side in (True, False)]
    size, counts = bundle_sizes(np.array([len(sample) for sample in samples]))
    x, y = (samples[i][: counts[i] * size].reshape(-1, size) for i in (0, 1))
    # The bundles are numbered at random, so that the features cannot learn their labels.
    count = len(x) + len(y)
    numbers = rng.permutation(count)
    bundle_of_cluster = np.full(len(is_numerator), -1)
    bundle_of_cluster[np.vstack([x, y])] = numbers[:, None]
    observed = np.zeros(count, dtype=np.int64)
    observed[numbers[: len(x)]] = 1

    bundle = bundle_of_cluster[clusters]
    is_used = bundle >= 0
    rows, weights, owners = _slabs(positions[is_used], weights[is_used], bundle[is_used], rng)
    total = weights.sum(dtype=float)
    return Bundles(
        rows=rows,
        weights=weights,
        pooling=np.full(len(rows), 1 / total, np.float32),
        merge=None if len(owners) == count else _merge_matrix(owners, np.ones(len(owners))),
        noise=np.full(count, (1 / len(x) + 1 / len(y)) * count / total**2, np.float32),
        heaviest=count / (total * min(len(x), len(y))),
        sizes=np.ones_like(observed),
        observed=observed,
    )


def _flipped(
    positions: np.ndarray,
    weights: np.ndarray,
    is_numerator: np.ndarray,
    clusters: np.ndarray,
    strata: np.ndarray,
    rng: np.random.Generator,
) -> Bundles:
    """Deals the clusters into bundles whose signs are flipped.

    `strata` tells whether each cluster is in the numerator, the denominator or both. A bundle holds
    clusters of one stratum.
    """
    order = np.lexsort([rng.permutation(len(strata)), strata])
    bundle_of_cluster = np.empty_like(order)
    bundle_of_cluster[order] = strata[order] * _BUNDLES + np.arange(len(order)) % _BUNDLES
    bundle = np.unique(bundle_of_cluster, return_inverse=True)[1][clusters]
    side = is_numerator.astype(np.intp)
    signs = 2 * side - 1
    weights = weights / np.bincount(side, weights)[side]
    # A half is a bundle's rows in one sample. They are shuffled, so that a slab's position says
    # nothing of its sample.
    halves, half = np.unique(2 * bundle + side, return_inverse=True)
    shuffled = rng.permutation(len(halves))
    halves, half = halves[shuffled], shuffled.argsort()[half]

    imbalance = np.abs(np.bincount(clusters, weights * signs)).max()
    heaviest = max(np.abs(weights).max(), imbalance)
    is_paired = bool(imbalance < 1e-9 * heaviest and not np.bincount(clusters, signs).any())
    top = np.abs(weights).argmax()
    stands_out = abs(weights[top]) > _LONG_TAIL * np.abs(weights[side == side[top]]).mean()
    outlier, dof = None, np.inf
    if stands_out and not is_paired:
        variances = np.bincount(2 * clusters + side, weights) ** 2
        outlier, dof = int(bundle[top]), max(variances.sum() / variances.max() - 1, 1)

    # The pooled mean weights each sample by its precision.
    precisions = 1 / np.bincount(halves % 2, np.bincount(half, weights) ** 2)
    squares = np.bincount(side, weights**2)
    rows, slab_weights, owners = _slabs(positions, weights, half, rng)
    slab_bundle, slab_side = np.divmod(halves[owners], 2)
    pooling = (precisions / precisions.sum()).astype(np.float32)[slab_side]
    return Bundles(
        rows=rows,
        weights=slab_weights,
        pooling=pooling,
        merge=_merge_matrix(slab_bundle, 2 * slab_side - 1),
        noise=pooling * (squares.sum() / squares).astype(np.float32)[slab_side],
        heaviest=heaviest,
        outlier=outlier,
        is_paired=is_paired,
        dof=dof,
    )


def _slabs(
    positions: np.ndarray, weights: np.ndarray, parts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shuffles each part's rows, and lays them out in as many slabs as the part needs.

    Returns the rows and their weights, of shape (slabs, length), and each slab's part.
    """
    order = rng.permutation(len(parts))
    order = order[np.argsort(parts[order].astype(np.uint16), kind="stable")]
    sizes = np.bincount(parts)
    firsts = sizes.cumsum() - sizes
    length = math.ceil(len(parts) / len(sizes))
    slabs = (sizes + length - 1) // length
    shifts = (slabs.cumsum() - slabs) * length - firsts
    places = np.arange(len(parts)) + shifts[parts[order]]
    # The padding repeats a part's first row, with a weight of zero.
    rows = np.repeat(positions[order[firsts]], slabs * length)
    padded = np.zeros(len(rows), np.float32)
    rows[places], padded[places] = positions[order], weights[order]
    owner = np.repeat(np.arange(len(sizes)), slabs)
    return rows.reshape(-1, length), padded.reshape(-1, length), owner


def _merge_matrix(bundles: np.ndarray, signs: np.ndarray) -> csr_array:
    """Returns the matrix that adds each slab, with its sign, to its bundle."""
    return csr_array((signs.astype(np.float32), (bundles, np.arange(len(bundles)))))
