"""`Fits.test`: a finely resolved p-value for each of many pairs, and their q-values.

Pairs of independent, unweighted numbers are tested together. Any other pair is dealt into bundles
as in `equality_test`, and then goes through the same kernels. Small p-values come from multilevel
splitting, in `kernels.splitting`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from ...data.clusters import mixed, row_keys
from ...data.pooled import PooledPairs
from ...data.samples import Samples
from ...data.schema import Schema
from ...engine.progress import progress_bar
from ...engine.survey import ROWS
from ..batches.batch import Batch
from ..batches.members import Members
from .dealing import BothSamples, bundle_sizes, deal_bundles, pool_samples
from .waves import WaveStatistic, as_numbers

_CHUNK_VALUES = 2**17  # This bounds a chunk's values. Their features take ten times the memory.
_DEPTH = 28  # So many levels of splitting resolve p-values to about 1e-14.
_STUDENT_DEPTH = 4 * _DEPTH  # More are needed if Student's law will then raise the p-value.
# A sample that lacks its heaviest rows overstates its dof, so this share counts.
_TRUSTED_DOF = 0.5


class PairTests(NamedTuple):
    """The columns of the frame that `Fits.test` gives."""

    pvalue: np.ndarray
    qvalue: np.ndarray
    exact: np.ndarray


def pair_tests_of(members: Members, rng: Any) -> PairTests:
    """Tests the pairs. One that failed to fit has no p-value, and does not affect the q-values."""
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
                result = pvalue_of(schema, samples, members.are_clustered, seed, workers)
                pvalues[fit], exact[fit] = result
                advance(1)
    return PairTests(pvalues, qvalues_of(pvalues), exact)


def qvalues_of(pvalues: np.ndarray) -> np.ndarray:
    """Returns Benjamini and Hochberg's adjusted p-values, with NaN wherever a p-value is NaN."""
    tests = np.count_nonzero(~np.isnan(pvalues))
    falling = pvalues.argsort()[:tests][::-1]
    qvalues = np.full(len(pvalues), np.nan)
    qvalues[falling] = np.minimum.accumulate(pvalues[falling] * (tests / np.arange(tests, 0, -1)))
    return qvalues


def _unweighted_pairs(batch: Batch) -> Iterator[tuple[np.ndarray, PooledPairs]]:
    """Yields chunks of the batch's pairs with their pooled rows, if no sample has weights."""
    [fits] = (batch.kinds >= 0).nonzero()
    if len(fits) and all(side.weights is None for side in batch.sides):
        values = np.add(*(totals[ROWS, fits] for totals in batch.totals)) * len(batch.schema)
        for chunk in np.split(fits, np.diff(values.cumsum() // _CHUNK_VALUES).nonzero()[0] + 1):
            yield chunk, PooledPairs.of(batch.shard(0, chunk), batch.shard(1, chunk), len(chunk))


def _seeds(columns: np.ndarray, rows: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Returns a seed for each pair from its own rows, so that no other pair affects its draws."""
    keys = row_keys(np.vstack([columns, _places(rows)]))
    return mixed(np.add.reduceat(keys, rows.cumsum() - rows) ^ seed)


def _places(sizes: np.ndarray) -> np.ndarray:
    """Returns each row's position within its run, for consecutive runs of these `sizes`."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def _test_together(pairs: PooledPairs, seed: np.uint64, workers: int) -> np.ndarray:
    """Returns the p-values of pairs whose rows are independent, unweighted numbers."""
    seeds = _seeds(pairs.columns, pairs.rows, seed)
    sizes = np.diff(pairs.offsets)
    bundle_size, bundles = bundle_sizes(sizes.reshape(-1, 2))

    # One sort shuffles every sample. Its key has the sample in the high bits, and then a hash.
    sample = np.arange(len(sizes), dtype=np.uint64).repeat(sizes)
    place = _places(sizes)
    hashes = mixed(mixed(place) ^ pairs.by_row(np.column_stack([seeds, ~seeds])))
    shuffled = (sample << 40 | hashes >> 24).argsort(kind="stable")

    # Each bundle has a slot in the sums. Within a pair, the smaller sample's come first.
    offsets = np.append(0, bundles.sum(1).cumsum())
    chosen = bundles.min(1)
    is_second = np.column_stack([bundles[:, 0] > chosen, bundles[:, 0] == chosen])
    bundle = place // pairs.by_row(bundle_size[:, None])
    slots = bundle + pairs.by_row(offsets[:-1, None] + is_second * chosen[:, None])
    is_used = bundle < pairs.by_row(bundles)

    statistic = WaveStatistic.of_numbers(len(pairs.columns))
    rows = bundle_size * bundles.sum(1)
    sums = statistic.sums(
        pairs.columns[:, shuffled[is_used]],
        workers,
        shares=(1 / rows).repeat(rows),
        weights=np.ones(rows.sum()),
        slots=slots[is_used],
        offsets=np.append(0, rows.cumsum()),
    )
    return statistic.pvalues(
        sums,
        workers,
        offsets=offsets,
        chosen=chosen,
        extra_variances=np.zeros((len(seeds), sums.shape[1])),
        seeds=seeds,
        depth=_DEPTH,
    )


def pvalue_of(
    schema: Schema, samples: Samples, are_clustered: list[bool], seed: np.uint64, workers: int
) -> tuple[float, bool]:
    """Returns one pair's p-value, the same as in any batch, and whether it is exact."""
    x, y = (sample.pilot for sample in samples)
    is_weighted = x.weights is not None or y.weights is not None
    if not (is_weighted or any(are_clustered) or schema.has_categories):
        pair = PooledPairs.of(x, y, 1)
        if not (np.isnan(pair.columns).any() or pair.have_copies().any()):
            return _test_together(pair, seed, workers)[0], True
    rows = pool_samples(samples, are_clustered)
    is_category = np.array([levels is not None for levels in schema.levels])
    seeds = _seeds(np.vstack([rows.columns, rows.weights]), np.array([len(rows.weights)]), seed)
    return _test_bundles(rows, is_category, seeds, workers)


def _test_bundles(
    rows: BothSamples, is_category: np.ndarray, seeds: np.ndarray, workers: int
) -> tuple[float, bool]:
    """Tests a pair that has missing values, levels, weights, clusters or copies."""
    bundles = deal_bundles(rows, np.random.default_rng(seeds), spreads_counts=True)
    slabs, places = bundles.weights.nonzero()
    positions = bundles.rows[slabs, places]
    weights = bundles.weights[slabs, places].astype(float)
    shares = np.abs(weights * bundles.pooling[slabs])
    shares /= shares.sum()
    columns, statistic = as_numbers(rows.columns[:, positions], is_category, shares)
    slab_sums = statistic.sums(
        columns,
        workers,
        shares=shares,
        weights=weights,
        slots=slabs.copy(),
        offsets=np.array([0, len(slabs)]),
    )
    sums, chosen, extra_variances = bundles.for_splitting(slab_sums)
    has_long_tail = bundles.dof < np.inf
    [pvalue] = statistic.pvalues(
        sums,
        workers,
        offsets=np.array([0, len(sums)]),
        chosen=np.array([chosen]),
        extra_variances=extra_variances[None],
        seeds=seeds,
        depth=_STUDENT_DEPTH if has_long_tail else _DEPTH,
    )
    if has_long_tail:
        # Flips cannot show weights heavier than those that were seen, and the lack of such weights
        # biases any feature that predicts the weights. So the tail is read from Student's law, with
        # fewer dof the better the features predict them.
        is_numerator = rows.is_numerator[positions]
        in_heavy_sample = is_numerator == is_numerator[np.abs(weights).argmax()]
        log_weights = np.log(np.abs(weights[in_heavy_sample]))
        explained = statistic.share_explained(columns[:, in_heavy_sample], log_weights, workers)
        pvalue = 2 * stdtr(max(_TRUSTED_DOF * bundles.dof / explained, 1), ndtri(pvalue / 2))
    return pvalue, bundles.is_exact
