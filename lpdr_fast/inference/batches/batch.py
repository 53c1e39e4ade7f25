"""A batch: many pairs of samples that are checked in one pass and fitted in the same calls.

Nothing is fitted in advance under given bandwidths. The pairs are taken in chunks when estimates
are asked for, and each chunk is one `Fitted` whose samples have a group of rows for each pair.
`tuned_batch` extends this to automatic fits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...data.census import Census, judge_counts
from ...data.samples import Sample, Samples, Shard, sample_of, shard_of
from ...data.schema import MAX_MAGNITUDE, Schema
from ...data.stacks import Stack
from ...engine.fitting.local import Advance
from ...engine.fitting.ratio import Ratio
from ...engine.formulas.jets import MultiIndex, jets_for
from ...engine.moments.view import ColumnAxes, CommonPoints, LocalView
from ...engine.options import Options, check_terms
from ...engine.survey import CHECKSUM, ROWS, TOTALS, WEIGHT, Survey, survey_of
from ...tuning.given import fit_given, rougher_fit
from ..evaluation import Evaluation
from ..fitted import Fitted, fit_samples
from ..overlap import COVERED

_CHUNK_ESTIMATES = 2**16  # The sums behind so many estimates stay in the processor's cache.
_CHUNK_VALUES = 2**20  # A chunk has at most so many of a sample's values to copy or put in trees.
_FREE_VALUES = 2**23  # It may have so many if they are read in place, with no tree.
_FEW_POINTS = 64  # No tree is built for so few points.
# These bound a survey's totals. Beyond them, `fit` refuses a sample or rescales its weights first.
_LEAST_TOTALS = np.array([[-MAX_MAGNITUDE], [1], [1e-30], [0], [0]])
_GREATEST_TOTALS = np.array([[MAX_MAGNITUDE], [np.inf], [1e30], [1e30], [np.inf]])
# Overlap is checked if this share of a numerator's range lies beyond its denominator's.
_FAR_BEYOND = 0.2
_PROBES = 0, 0.5, 0.99  # The rows that `_may_be_tables` looks up lie so far through a sample.

# These are the numerators and the denominators. A shard is one sample that all the pairs share.
Sides = tuple[Stack | Shard, Stack | Shard]


class PairKind(NamedTuple):
    """The pairs that agree on `counts` and `spreads`, and so can be fitted in the same calls."""

    fits: np.ndarray
    counts: bool
    spreads: np.ndarray  # These are the denominators' spreads, capped at the bandwidths.


def _chunks(sides: Sides, fits: np.ndarray, points: int, grid: int) -> Iterator[np.ndarray]:
    """Splits the fits into about equal chunks, each within the limits on values and estimates."""
    stacks = [side.values for side in sides if isinstance(side, Stack)]
    most_fits = max(_CHUNK_ESTIMATES // (max(points, 1) * grid), 1)
    if len(fits) <= most_fits and all(s.offsets[-1] * s.width <= _CHUNK_VALUES for s in stacks):
        return iter([fits])
    is_run = fits[-1] - fits[0] + 1 == len(fits)
    is_in_place = is_run and points <= _FEW_POINTS and all(stack.is_dense for stack in stacks)
    most_values = _FREE_VALUES if is_in_place else _CHUNK_VALUES
    # A fit's load is the share of a chunk that it takes, under whichever limit is tightest.
    loads = np.full(len(fits), 1 / most_fits)
    for stack in stacks:
        rows = stack.offsets[fits + 1] - stack.offsets[fits]
        np.maximum(loads, rows * (stack.width / most_values), out=loads)
    cumulative = loads.cumsum()
    count = int(np.ceil(cumulative[-1]))
    ends = cumulative.searchsorted(np.arange(1, count) * (cumulative[-1] / count))
    return (chunk for chunk in np.split(fits, ends) if len(chunk))


def _shard(side: Stack | Shard, fits: np.ndarray) -> Shard:
    return side.shard(fits) if isinstance(side, Stack) else side


def _rows_of_pair(shard: Shard, i: int) -> Shard:
    """Returns a copy of one pair's rows in a chunk, or a shared sample's with no cache."""
    if shard.offsets is None:
        return Shard(shard.columns, shard.weights)
    rows = slice(*shard.offsets[i : i + 2])
    weights = None if shard.weights is None else shard.weights[rows].copy()
    return Shard(shard.columns[:, rows].copy(), weights)


def _may_be_tables(table: Shard, sample: Shard, count: int) -> np.ndarray:
    """Returns the pairs in which a weighted `table` may list the same cells as `sample`.

    It is a quick filter, which looks up the first column of a few of the sample's rows.
    """
    has_match = np.zeros(count, dtype=bool)
    if table.weights is None or not len(sample):
        return has_match
    ends = np.array([0, len(sample)]) if sample.offsets is None else sample.offsets
    for share in _PROBES:
        rows = ends[:-1] + (share * np.diff(ends)).astype(np.intp)
        probes = np.broadcast_to(sample.columns[0].take(rows, mode="clip"), count)
        if table.offsets is None:
            has_match |= np.isin(probes, table.columns[0])
        else:
            [equal] = (table.columns[0] == probes.repeat(np.diff(table.offsets))).nonzero()
            has_match[table.offsets.searchsorted(equal, "right") - 1] = True
    return has_match


def _are_counts(schema: Schema, x: Shard, y: Shard, among: np.ndarray) -> np.ndarray:
    """Returns 1 for each pair whose weights `counts="auto"` takes as counts, and 0 for the others.

    A pair that `fit` would refuse, or whose weights it would rescale, gets NaN.
    """
    verdicts = np.zeros(len(among))
    may_be_counts = among & (_may_be_tables(x, y, len(among)) | _may_be_tables(y, x, len(among)))
    for i in may_be_counts.nonzero()[0]:
        rows = [_rows_of_pair(x, i), _rows_of_pair(y, i)]
        used = [shard_of(shard.columns, shard.weights) for shard in rows]
        try:
            counts, factors = judge_counts(list(map(partial(Census.of, schema), rows, used)), used)
            verdicts[i] = counts if factors == [1.0, 1.0] else np.nan
        except ValueError:
            verdicts[i] = np.nan
    return verdicts


def _are_plain(x: Survey, y: Survey) -> np.ndarray:
    """Marks the pairs with nothing to refuse and no constant column. `fit` takes the others."""
    low, high = np.minimum(x.low, y.low), np.maximum(x.high, y.high)
    is_plain = ((low < high) & (np.maximum(-low, high) < MAX_MAGNITUDE)).all(0)
    for totals in x.totals, y.totals:
        is_plain &= ((totals > _LEAST_TOTALS) & (totals < _GREATEST_TOTALS)).all(0)
    return is_plain


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked pairs of samples, from which models for any chunk of them can be built."""

    schema: Schema
    sides: Sides
    grid: list[Options]  # There are options for each combination of bandwidth and degree.
    shared: list[Sample | None]  # Each side has a sample here if all the pairs share it.
    totals: list[np.ndarray]  # Each side has its survey's totals, with a column for each pair.
    pair_kinds: list[PairKind]
    kinds: np.ndarray  # This is each pair's position in `pair_kinds`, or -1 if it is left out.
    suspect: int | None  # This pair's numerator reaches farthest beyond its denominator.

    @cached_property
    def _view(self) -> LocalView:
        bandwidth = widths_of(self.grid)[0]
        [axes] = (bandwidth < np.inf).nonzero()
        return ColumnAxes(axes, periods=self.schema.column_periods).view(bandwidth)

    def evaluation(
        self,
        models: list[Fitted],
        columns: np.ndarray,
        index: MultiIndex,
        owners: np.ndarray,
        common: CommonPoints | None = None,
    ) -> Evaluation:
        return Evaluation(models, columns, jets_for(index), owners, common)

    def chunks(self, points: int) -> Iterator[tuple[np.ndarray, list[Fitted]]]:
        """Yields chunks of pairs, sized for so many `points` each, with a model for each option."""
        for kind in self.pair_kinds:
            for fits in _chunks(self.sides, kind.fits, points, len(self.grid)):
                samples = self.sample(0, fits, kind.counts), self.sample(1, fits, kind.counts)
                yield fits, [self._fitted(samples, options, kind.spreads) for options in self.grid]

    def alone(self, fit: int, options: Options) -> tuple[Fitted, Shard]:
        """Returns one pair's model, as `fit` gives it, and all its denominator's rows."""
        samples, rows = self.samples_of(fit)
        return fit_samples(self.schema, samples, options), rows

    def samples_of(self, fit: int) -> tuple[Samples, Shard]:
        """Returns a copy of one pair's samples, and all its denominator's rows."""
        counts = self.pair_kinds[self.kinds[fit]].counts
        samples = []
        for side, shared in enumerate(self.shared):
            rows = _rows_of_pair(self.shard(side, np.array([fit])), 0)
            if shared is None:
                samples.append(sample_of(shard_of(rows.columns, rows.weights), not side, counts))
            else:
                samples.append(
                    replace(_with_counts(shared, counts), pilot=_rows_of_pair(shared.pilot, 0))
                )
        return (samples[0], samples[1]), rows

    def shard(self, side: int, fits: np.ndarray) -> Shard:
        """Returns one side's rows for some pairs, and checks that borrowed arrays are unchanged."""
        stack = self.sides[side]
        shard = _shard(stack, fits)
        if isinstance(stack, Stack) and stack.is_borrowed:
            checksums = survey_of(shard, self.grid[0].workers).totals[CHECKSUM]
            before = self.totals[side][CHECKSUM].take(fits)
            # They may differ by rounding if the batch was pickled on another kind of processor.
            if (checksums != before).any() and not np.allclose(checksums, before, 1e-12, 0):
                name = "denominator" if side else "numerator"
                raise ValueError(
                    f"the {name}s or their weights have changed since fit_many, which does not "
                    "copy large arrays. Fit them again, or pass it a copy"
                )
        return shard

    def sample(
        self, side: int, fits: np.ndarray, counts: bool, rows: Shard | None = None
    ) -> Sample:
        """Returns one side of some pairs as a sample. Given `rows`, it does not read theirs."""
        if (shared := self.shared[side]) is not None:
            return _with_counts(shared, counts)
        shard = self.shard(side, fits) if rows is None else rows
        sizes = self.totals[side][ROWS].take(fits)
        if self.sides[side].weights is None:
            if not np.count_nonzero(sizes != sizes[0]):
                sizes = float(sizes[0])
            weight, square, row_weight = sizes, sizes, 1.0
        else:
            weight, absolute, square = self.totals[side][WEIGHT:].take(fits, axis=1)
            if counts:
                square, row_weight = absolute, 1.0
            else:
                row_weight = absolute / sizes
        high = np.full(len(self.schema), np.inf)  # The columns' ranges are not kept.
        return Sample(shard, not side, sizes, -high, high, weight, square, row_weight, counts)

    def _fitted(self, samples: Samples, options: Options, spreads: np.ndarray) -> Fitted:
        assert options.bandwidth is not None
        local = fit_given(samples, self._view, options, spreads)
        ratio = Ratio(samples, None, local, options.workers)
        rougher = Ratio(samples, None, rougher_fit(local), options.workers)
        return Fitted(self.schema, options, ratio, rougher, options.bandwidth, None, COVERED, None)


def _with_counts(sample: Sample, counts: bool) -> Sample:
    if sample.counts == counts:
        return sample
    return sample_of(sample.pilot, sample.is_numerator, counts)


def widths_of(grid: list[Options]) -> np.ndarray:
    """Returns a row of bandwidths for each of the options. An automatic fit's is infinite."""
    return np.array(
        [[np.inf] if options.bandwidth is None else options.bandwidth for options in grid]
    )


def can_batch(grid: list[Options]) -> bool:
    """Returns whether the grid is one automatic fit, or fixed fits that use the same columns."""
    first = grid[0]
    if first.bandwidth is None:
        return len(grid) == 1 and first.method == "auto"
    if first.start not in ("auto", None) or first.method == "blended":
        return False
    used = {
        np.isinf(options.bandwidth).tobytes() for options in grid if options.bandwidth is not None
    }
    return len(used) == 1 and all(
        options.degree is not None and options.bandwidth is not None for options in grid
    )


def survey_batch(
    schema: Schema,
    sides: Sides,
    count: int,
    grid: list[Options],
    counts: bool | None,
    advance: Advance,
) -> Batch:
    """Reads each sample once, and sorts the pairs into those that can be fitted together."""
    bandwidths, workers = widths_of(grid), grid[0].workers
    [axes] = (bandwidths[0] < np.inf).nonzero()
    check_terms(len(axes), max(options.degree or 0 for options in grid))
    shared = [
        None
        if isinstance(rows, Stack)
        else sample_of(shard_of(rows.columns, rows.weights), not side, bool(counts))
        for side, rows in enumerate(sides)
    ]
    shared_x, shared_y = (
        None if sample is None else survey_of(sample.pilot, workers, spreads=True)
        for sample in shared
    )
    # Only given windows scale their monomials by the spreads.
    widest = bandwidths.max(0)[:, None] if len(axes) else 0
    totals = [np.empty((TOTALS, count)), np.empty((TOTALS, count))]
    traits = np.empty((1 + len(schema), count))  # These are `counts`, and then the `spreads`.
    is_plain, beyond = np.empty(count, dtype=bool), np.empty(count)
    for fits in _chunks(sides, np.arange(count), 1, 1):
        run = slice(fits[0], fits[-1] + 1)
        x, y = _shard(sides[0], fits), _shard(sides[1], fits)
        of_x = shared_x or survey_of(x, workers, spreads=False)
        of_y = shared_y or survey_of(y, workers, spreads=True)
        totals[0][:, run], totals[1][:, run] = of_x.totals, of_y.totals
        is_plain[run] = _are_plain(of_x, of_y)
        must_judge = counts is None and (x.weights is not None or y.weights is not None)
        traits[0, run] = _are_counts(schema, x, y, is_plain[run]) if must_judge else bool(counts)
        traits[1:, run] = np.minimum(of_y.spreads, widest)
        is_plain[run] &= ~np.isnan(traits[0, run])
        with np.errstate(all="ignore"):  # Only pairs that are already left out could warn.
            overhang = np.maximum(of_x.high - of_y.high, of_y.low - of_x.low)
            beyond[run] = np.fmax.reduce(overhang / (of_x.high - of_x.low))
        advance(int(is_plain[run].sum()))
    pair_kinds, kinds = _sort_into_kinds(traits, is_plain)
    is_suspect = is_plain & (beyond > _FAR_BEYOND)
    farthest = int(np.where(is_suspect, beyond, 0).argmax())
    suspect = farthest if is_suspect[farthest] else None
    return Batch(schema, sides, grid, shared, totals, pair_kinds, kinds, suspect)


def _sort_into_kinds(traits: np.ndarray, is_left: np.ndarray) -> tuple[list[PairKind], np.ndarray]:
    """Groups the marked pairs by their traits. Returns the kinds, and each pair's kind or -1."""
    pair_kinds: list[PairKind] = []
    kinds = np.full(len(is_left), -1)
    # There is usually one kind, and seldom more than a few, so this is quicker than sorting.
    while is_left.any():
        first = traits[:, is_left.argmax()]
        is_same = is_left & (traits == first[:, None]).all(0)
        kinds[is_same] = len(pair_kinds)
        is_left = is_left & ~is_same
        pair_kinds.append(PairKind(is_same.nonzero()[0], bool(first[0]), first[1:]))
    return pair_kinds, kinds
