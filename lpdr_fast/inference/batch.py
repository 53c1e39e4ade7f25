"""Pairs of samples that are checked together, and fitted together at given bandwidths."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..data.census import Census, judge_counts
from ..data.samples import Sample, Samples, Shard, sample_of, shard_of
from ..data.schema import MAX_MAGNITUDE, Schema
from ..data.stacks import Stack
from ..engine.jets import MultiIndex, jets_for
from ..engine.local import Advance
from ..engine.options import Options, check_terms
from ..engine.ratio import Ratio
from ..engine.survey import CHECKSUM, ROWS, TOTALS, WEIGHT, Survey, survey_of
from ..engine.view import CommonPoints, OwnAxes, View
from ..tuning.given import fit_given, rougher_fit
from .evaluation import Evaluation
from .fitted import Fitted, fit_samples
from .overlap import COVERED

_CHUNK_ESTIMATES = 2**16  # their sums then stay in the cache
_CHUNK_VALUES = 2**20  # of the samples, in a chunk: as many may be copied, or put in trees
_FREE_VALUES = 2**23  # where they are read in place, at too few points for a tree
_FEW_POINTS = 64
# Of a survey's totals. Beyond these `fit` refuses a sample, or rescales its weights first.
_LEAST_TOTALS = np.array([[-MAX_MAGNITUDE], [1], [1e-30], [0], [0]])
_GREATEST_TOTALS = np.array([[MAX_MAGNITUDE], [np.inf], [1e30], [1e30], [np.inf]])
_FAR_BEYOND = 0.2  # of a numerator's range, past which its overlap is worth a look

Sides = tuple[Stack | Shard, Stack | Shard]  # a shard is shared by all the fits


class Alike(NamedTuple):
    """Pairs that the same jobs can fit."""

    fits: np.ndarray
    counts: bool
    spreads: np.ndarray  # of the denominators' columns


def _chunks(sides: Sides, fits: np.ndarray, points: int, grid: int) -> Iterator[np.ndarray]:
    """Even runs of the fits, each with few enough values, and few enough estimates."""
    stacks = [side.values for side in sides if isinstance(side, Stack)]
    most = max(_CHUNK_ESTIMATES // (max(points, 1) * grid), 1)
    if len(fits) <= most and all(own.offsets[-1] * own.width <= _CHUNK_VALUES for own in stacks):
        return iter([fits])
    is_run = fits[-1] - fits[0] + 1 == len(fits)
    is_free = is_run and points <= _FEW_POINTS and all(own.is_dense for own in stacks)
    values = _FREE_VALUES if is_free else _CHUNK_VALUES
    load = np.full(len(fits), 1 / most)
    for own in stacks:
        rows = own.offsets[fits + 1] - own.offsets[fits]
        np.maximum(load, rows * (own.width / values), out=load)
    upto = load.cumsum()
    marks = np.arange(1, count := int(np.ceil(upto[-1]))) * (upto[-1] / count)
    return (part for part in np.split(fits, upto.searchsorted(marks)) if len(part))


def _shard(side: Stack | Shard, fits: np.ndarray) -> Shard:
    return side.shard(fits) if isinstance(side, Stack) else side


def _own_rows(shard: Shard, i: int) -> Shard:
    """A copy of one fit's rows in a chunk; or the shared sample's, with nothing built on them."""
    if shard.offsets is None:
        return Shard(shard.columns, shard.weights)
    rows = slice(*shard.offsets[i : i + 2])
    weights = None if shard.weights is None else shard.weights[rows].copy()
    return Shard(shard.columns[:, rows].copy(), weights)


def _may_be_tables(table: Shard, sample: Shard, count: int) -> np.ndarray:
    """For each pair: whether a weighted `table` has the first value of a few rows of `sample`."""
    found = np.zeros(count, dtype=bool)
    ends = np.array([0, len(sample)]) if sample.offsets is None else sample.offsets
    for share in () if table.weights is None or not len(sample) else (0, 0.5, 0.99):
        places = ends[:-1] + (share * np.diff(ends)).astype(np.intp)
        probes = np.broadcast_to(sample.columns[0].take(places, mode="clip"), count)
        if table.offsets is None:
            found |= np.isin(probes, table.columns[0])
        else:
            [equal] = (table.columns[0] == probes.repeat(np.diff(table.offsets))).nonzero()
            found[table.offsets.searchsorted(equal, "right") - 1] = True
    return found


def _are_counts(schema: Schema, x: Shard, y: Shard, among: np.ndarray) -> np.ndarray:
    """As `counts="auto"` decides. NaN for a pair that is refused, or whose weights are rescaled."""
    found = np.zeros(len(among))
    is_open = among & (_may_be_tables(x, y, len(among)) | _may_be_tables(y, x, len(among)))
    for i in is_open.nonzero()[0]:
        rows, found[i] = [_own_rows(x, i), _own_rows(y, i)], np.nan
        used = [shard_of(own.columns, own.weights) for own in rows]
        with suppress(ValueError):
            counts, factors = judge_counts(list(map(partial(Census.of, schema), rows, used)), used)
            found[i] = counts if factors == [1.0, 1.0] else np.nan
    return found


def _are_plain(x: Survey, y: Survey) -> np.ndarray:
    """Pairs with nothing to refuse and no constant column. `fit` takes the others one by one."""
    low, high = np.minimum(x.low, y.low), np.maximum(x.high, y.high)
    found = ((low < high) & (np.maximum(-low, high) < MAX_MAGNITUDE)).all(0)
    for own in x.totals, y.totals:
        found &= ((own > _LEAST_TOTALS) & (own < _GREATEST_TOTALS)).all(0)
    return found


@dataclass(frozen=True, eq=False)
class Batch:
    schema: Schema
    sides: Sides
    grid: list[Options]  # for each bandwidth and degree
    shared: list[Sample | None]  # for each side
    totals: list[np.ndarray]  # for each side, those of its survey
    alike: list[Alike]
    kinds: np.ndarray  # each fit's place in `alike`, or -1 if it is not in the batch
    suspect: int | None  # the fit whose numerator reaches farthest beyond its denominator

    @cached_property
    def _view(self) -> View:
        [axes] = ((bandwidth := widths_of(self.grid)[0]) < np.inf).nonzero()
        return OwnAxes(axes, periods=self.schema.column_periods).view(bandwidth)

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
        """Some fits at a time, for so many points each, with their model for each of the grid."""
        for alike in self.alike:
            for fits in _chunks(self.sides, alike.fits, points, len(self.grid)):
                samples = self.sample(0, fits, alike.counts), self.sample(1, fits, alike.counts)
                yield fits, [self._fitted(samples, own, alike.spreads) for own in self.grid]

    def alone(self, fit: int, options: Options) -> tuple[Fitted, Shard]:
        """One pair's model, as `fit` gives it, and all its denominator's rows."""
        samples, rows = self.samples_of(fit)
        return fit_samples(self.schema, samples, options), rows

    def samples_of(self, fit: int) -> tuple[Samples, Shard]:
        """A copy of one pair's samples, and all its denominator's rows."""
        counts, samples = self.alike[self.kinds[fit]].counts, []
        for side, shared in enumerate(self.shared):
            rows = _own_rows(self.shard(side, np.array([fit])), 0)
            if shared is None:
                samples.append(sample_of(shard_of(rows.columns, rows.weights), not side, counts))
            else:
                samples.append(replace(_counting(shared, counts), pilot=_own_rows(shared.pilot, 0)))
        return (samples[0], samples[1]), rows

    def shard(self, side: int, fits: np.ndarray) -> Shard:
        stack = self.sides[side]
        shard = _shard(stack, fits)
        if isinstance(stack, Stack) and stack.is_borrowed:
            checksums = survey_of(shard, self.grid[0].workers).totals[CHECKSUM]
            before = self.totals[side][CHECKSUM].take(fits)
            # Only another processor, after a pickle, rounds them differently.
            if (checksums != before).any() and not np.allclose(checksums, before, 1e-12, 0):
                raise ValueError(
                    f"the {('numerator', 'denominator')[side]}s or their weights have changed "
                    "since fit_many, which does not copy large arrays. Fit them again, or pass it "
                    "a copy"
                )
        return shard

    def sample(
        self, side: int, fits: np.ndarray, counts: bool, rows: Shard | None = None
    ) -> Sample:
        """Of some fits. Other `rows` may stand for theirs, which are then not read."""
        if (shared := self.shared[side]) is not None:
            return _counting(shared, counts)
        shard, unknown = (
            self.shard(side, fits) if rows is None else rows,
            np.full(len(self.schema), np.inf),
        )
        sizes = self.totals[side][ROWS].take(fits)
        if self.sides[side].weights is None:
            sizes = sizes if np.count_nonzero(sizes != sizes[0]) else float(sizes[0])
            sums = sizes, sizes, 1.0
        else:
            weight, size, square = self.totals[side][WEIGHT:].take(fits, axis=1)
            sums = (weight, size, 1.0) if counts else (weight, square, size / sizes)
        return Sample(shard, not side, sizes, -unknown, unknown, *sums, counts)

    def _fitted(self, samples: Samples, options: Options, spreads: np.ndarray) -> Fitted:
        assert options.bandwidth is not None
        local = fit_given(samples, self._view, options, spreads)
        ratio, rougher = (
            Ratio(samples, None, own, options.workers) for own in (local, rougher_fit(local))
        )
        return Fitted(self.schema, options, ratio, rougher, options.bandwidth, None, COVERED, None)


def _counting(sample: Sample, counts: bool) -> Sample:
    if sample.counts == counts:
        return sample
    return sample_of(sample.pilot, sample.is_numerator, counts)


def widths_of(grid: list[Options]) -> np.ndarray:
    """A row of bandwidths for each of the grid. An automatic fit's windows hold rows anywhere."""
    return np.array([[np.inf] if own.bandwidth is None else own.bandwidth for own in grid])


def can_batch(grid: list[Options]) -> bool:
    """Whether the fits choose nothing and use the same columns, or are one automatic fit."""
    first = grid[0]
    if first.bandwidth is None:
        return len(grid) == 1 and first.method == "auto"
    if first.start not in ("auto", None) or first.method == "blended":
        return False
    used = {np.isinf(own.bandwidth).tobytes() for own in grid if own.bandwidth is not None}
    return len(used) == 1 and all(
        own.degree is not None and own.bandwidth is not None for own in grid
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
    check_terms(len(axes), max(own.degree or 0 for own in grid))
    shared = [
        None
        if isinstance(own, Stack)
        else sample_of(shard_of(own.columns, own.weights), not side, bool(counts))
        for side, own in enumerate(sides)
    ]
    once = [None if own is None else survey_of(own.pilot, workers, spreads=True) for own in shared]
    totals, traits = (
        [np.empty((TOTALS, count)), np.empty((TOTALS, count))],
        np.empty((len(schema) + 1, count)),
    )
    is_plain, beyond = np.empty(count, dtype=bool), np.empty(count)
    for fits in _chunks(sides, np.arange(count), 1, 1):
        x, y = shards = [_shard(side, fits) for side in sides]
        found = [
            own or survey_of(shard, workers, spreads=shard is y)
            for own, shard in zip(once, shards, strict=True)
        ]
        run = slice(fits[0], fits[-1] + 1)
        totals[0][:, run], totals[1][:, run] = found[0].totals, found[1].totals
        is_plain[run] = _are_plain(*found)
        is_open = counts is None and (x.weights is not None or y.weights is not None)
        traits[0, run] = _are_counts(schema, x, y, is_plain[run]) if is_open else bool(counts)
        is_plain[run] &= ~np.isnan(traits[0, run])
        with np.errstate(all="ignore"):  # bad pairs are left out already
            past = np.maximum(found[0].high - found[1].high, found[1].low - found[0].low)
            beyond[run] = np.fmax.reduce(past / (found[0].high - found[0].low))
        # Only given windows have monomials on the scale of the spreads.
        traits[1:, run] = np.minimum(
            found[1].spreads, bandwidths.max(0)[:, None] if len(axes) else 0
        )
        advance(int(is_plain[run].sum()))
    alike, kinds = _sorted_by_traits(traits, is_plain)
    suspect = int(np.where(is_plain & (beyond > _FAR_BEYOND), beyond, 0).argmax())
    is_suspect = is_plain[suspect] and beyond[suspect] > _FAR_BEYOND
    return Batch(schema, sides, grid, shared, totals, alike, kinds, suspect if is_suspect else None)


def _sorted_by_traits(traits: np.ndarray, is_left: np.ndarray) -> tuple[list[Alike], np.ndarray]:
    """There is usually one kind, and seldom more than a few."""
    alike, kinds = list[Alike](), np.full(len(is_left), -1)
    while is_left.any():
        own = traits[:, is_left.argmax()]
        is_same = is_left & (traits == own[:, None]).all(0)
        kinds[is_same], is_left = len(alike), is_left & ~is_same
        alike.append(Alike(is_same.nonzero()[0], bool(own[0]), own[1:]))
    return alike, kinds
