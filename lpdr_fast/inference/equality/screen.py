"""`Fits.test`: a finely resolved p-value for each of many pairs, and their q-values.

Pairs of independent, unweighted numbers are tested together. Any other pair is dealt into units as
in `equality_test`, and then goes through the same kernels.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...data.clusters import mixed, row_keys
from ...data.pooled import PooledPairs
from ...data.samples import Samples
from ...data.schema import Schema
from ...engine.progress import progress_bar
from ...engine.survey import ROWS
from ..batch import Batch
from ..members import Members
from .bundles import Rows, bundle_sizes, deal_units, pool_samples
from .scores import Scores, as_numbers

_CHUNK_VALUES = 2**17  # of both samples. Their features take about ten times as much memory
_DEPTH = 28  # levels, which resolve p-values to about 1e-14
_STUDENT_DEPTH = 4 * _DEPTH  # where Student's law then raises the p-value
_SURE_EDF = 0.5  # of the degrees of freedom, which a sample that lacks its heaviest rows overstates


class Screen(NamedTuple):
    """The columns of the frame that `Fits.test` gives."""

    pvalue: np.ndarray
    qvalue: np.ndarray
    exact: np.ndarray


def screen_of(members: Members, rng: Any) -> Screen:
    """A pair that could not be fitted has no p-value, and does not count in the q-values."""
    seed = np.random.default_rng(rng).integers(2**64, dtype=np.uint64)
    batch, workers = members.batch, members.grid[0].workers
    pvalues = np.full(len(members.labels), np.nan)
    exact = np.zeros(len(pvalues), dtype=bool)
    with progress_bar(members.progress, len(members.fitted()), "testing", counted=True) as advance:
        for fits, pairs in () if batch is None else _unweighted_pairs(batch):
            [plain] = (~pairs.have_copies()).nonzero()
            if len(plain):
                pvalues[fits[plain]] = _test_together(pairs.take(plain), seed, workers)
                exact[fits[plain]] = True
            advance(len(plain))
        for fit in members.fitted():
            if not exact[fit]:
                schema, samples = members.samples(fit)
                found = pvalue_of(schema, samples, members.are_clustered, seed, workers)
                pvalues[fit], exact[fit] = found
                advance(1)
    return Screen(pvalues, qvalues_of(pvalues), exact)


def qvalues_of(pvalues: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's: the least false discovery rate at which each is a discovery."""
    tests = np.count_nonzero(~np.isnan(pvalues))
    falling, found = pvalues.argsort()[:tests][::-1], np.full(len(pvalues), np.nan)
    found[falling] = np.minimum.accumulate(pvalues[falling] * (tests / np.arange(tests, 0, -1)))
    return found


def _unweighted_pairs(batch: Batch) -> Iterator[tuple[np.ndarray, PooledPairs]]:
    [fits] = (batch.kinds >= 0).nonzero()
    if len(fits) and all(side.weights is None for side in batch.sides):
        values = np.add(*(totals[ROWS, fits] for totals in batch.totals)) * len(batch.schema)
        for own in np.split(fits, np.diff(values.cumsum() // _CHUNK_VALUES).nonzero()[0] + 1):
            yield own, PooledPairs.of(batch.shard(0, own), batch.shard(1, own), len(own))


def _seeds(columns: np.ndarray, rows: np.ndarray, seed: np.uint64) -> np.ndarray:
    """One for each pair, from its own rows, so that pairs neither share draws nor affect them."""
    keys = row_keys(np.vstack([columns, _places(rows)]))
    return mixed(np.add.reduceat(keys, rows.cumsum() - rows) ^ seed)


def _places(sizes: np.ndarray) -> np.ndarray:
    """Each row's place in its own run, for runs of these sizes."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def _test_together(pairs: PooledPairs, seed: np.uint64, workers: int) -> np.ndarray:
    """Each sample's rows are shuffled and dealt into bundles, the smaller sample's first."""
    seeds, sizes = _seeds(pairs.columns, pairs.rows, seed), np.diff(pairs.offsets)
    size, bundles = bundle_sizes(sizes.reshape(-1, 2))
    offsets, chosen = np.append(0, bundles.sum(1).cumsum()), bundles.min(1)
    is_second = np.column_stack([bundles[:, 0] > chosen, bundles[:, 0] == chosen])
    sample = np.arange(len(sizes), dtype=np.uint64).repeat(sizes)
    place = _places(sizes)
    keys = mixed(mixed(place) ^ pairs.by_row(np.column_stack([seeds, ~seeds])))
    bundle = place // pairs.by_row(size[:, None])
    is_used = bundle < pairs.by_row(bundles)
    shuffled = (sample << 40 | keys >> 24).argsort(kind="stable")[is_used]
    slots = (bundle + pairs.by_row(offsets[:-1, None] + is_second * chosen[:, None]))[is_used]

    scores, rows = Scores.of_numbers(len(pairs.columns)), size * bundles.sum(1)
    sums = scores.sums(
        pairs.columns[:, shuffled],
        workers,
        shares=(1 / rows).repeat(rows),
        weights=np.ones(len(slots)),
        slots=slots,
        offsets=np.append(0, rows.cumsum()),
    )
    doubts = np.zeros((len(seeds), sums.shape[1]))
    layout = {"offsets": offsets, "chosen": chosen}
    return scores.pvalues(sums, workers, doubts=doubts, seeds=seeds, depth=_DEPTH, **layout)


def pvalue_of(
    schema: Schema, samples: Samples, are_clustered: list[bool], seed: np.uint64, workers: int
) -> tuple[float, bool]:
    """One pair's, and whether it is exact. A plain pair gets what it would get in a batch."""
    x, y = (sample.pilot for sample in samples)
    is_weighted = x.weights is not None or y.weights is not None
    if not (is_weighted or any(are_clustered) or schema.has_categories):
        pair = PooledPairs.of(x, y, 1)
        if not (np.isnan(pair.columns).any() or pair.have_copies().any()):
            return _test_together(pair, seed, workers)[0], True
    rows = pool_samples(samples, are_clustered)
    is_category = np.array([levels is not None for levels in schema.levels])
    seeds = _seeds(np.vstack([rows.columns, rows.weights]), np.array([len(rows.weights)]), seed)
    return _test_units(rows, is_category, seeds, workers)


def _test_units(
    rows: Rows, is_category: np.ndarray, seeds: np.ndarray, workers: int
) -> tuple[float, bool]:
    """For rows with gaps, levels, weights, clusters or copies."""
    cluster_ids = deal_units(rows, np.random.default_rng(seeds), bundles_counts=True)
    slots, places = cluster_ids.weights.nonzero()
    positions, weights = (
        cluster_ids.rows[slots, places],
        cluster_ids.weights[slots, places].astype(float),
    )
    shares = np.abs(weights * cluster_ids.pooling[slots])
    shares /= shares.sum()
    columns, scores = as_numbers(rows.columns[:, positions], is_category, shares)
    slabs = scores.sums(
        columns,
        workers,
        shares=shares,
        weights=weights,
        slots=slots.copy(),
        offsets=np.array([0, len(slots)]),
    )
    sums, chosen, doubts = cluster_ids.for_screen(slabs)
    layout = {"offsets": np.array([0, len(sums)]), "chosen": np.array([chosen])}
    depth = _DEPTH if cluster_ids.edf == np.inf else _STUDENT_DEPTH
    [pvalue] = scores.pvalues(
        sums, workers, doubts=doubts[None], seeds=seeds, depth=depth, **layout
    )
    if cluster_ids.edf < np.inf:
        from scipy.special import ndtri, stdtr

        # Flips cannot show weights heavier than those seen, whose lack biases the features that
        # predict them. So far as any do, the tail is read from Student's law and not the normal.
        sides = rows.is_numerator[positions]
        own = sides == sides[np.abs(weights).argmax()]
        explained = scores.share_explained(columns[:, own], np.log(np.abs(weights[own])), workers)
        pvalue = 2 * stdtr(max(_SURE_EDF * cluster_ids.edf / explained, 1), ndtri(pvalue / 2))
    return pvalue, cluster_ids.is_exact
