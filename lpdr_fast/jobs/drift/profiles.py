"""What the picture of a column shows: both samples' distributions, and their ratio."""

import numpy as np
from scipy.special import betaincinv

from ...data.kinds import DATE, NUMBER
from ...data.prepare import Circular, Levels, Numbers
from ...data.reading import read_samples
from ...data.schema import Schema
from ...engine.options import Options
from ...inference.estimate import estimate_at
from ...inference.fitted import fit_samples
from ...phrases import listing
from ...plots.profiles import Bars, Histogram, Profile
from .absences import Absences
from .contrast import design_effect
from .features import Binned, PooledRows, deviance
from .matching import Matched
from .wording import FEW_VALUES, Words

_BINS = 24
_MOST_BARS = 10
_TAIL = 0.005  # of each sample at each end, which is drawn in the last bin
_HEAP = 0.35  # a value that holds more would flatten the histogram, so it gets a bar
_LONG_TAIL = 8  # ranges of the middle half: a longer axis is compressed
_LEVEL = 0.95


def profile_of(
    column: Binned, absences: Absences, pooled: PooledRows, words: Words, options: Options
) -> Profile:
    source, values = column.source, pooled.values(column.source)
    is_gap = np.isnan(values)
    if isinstance(source, Levels):
        codes = np.where(is_gap, 0, values + 1).astype(np.intp)
        named = [code + 1 for code in (*list(absences.new)[:3], *list(absences.vanished)[:3])]
        labels = ["(gap)", *map(str, words.levels(source.column))]
        return Profile(None, _bars(codes, labels, pooled, named))
    if len(source.edges) < FEW_VALUES:
        labels = ["(gap)", *(words.bin(column, k) for k in range(1, source.bin_count))]
        return Profile(None, _bars(column.bins, labels, pooled, list(range(len(labels)))))
    codes, labels = np.where(is_gap, 0, -1), ["(gap)"]
    for low, high in source.codes + source.heaps:
        inside = (values >= low) & (values <= high)
        if (low, high) in source.codes or pooled.means(inside * 1.0).max() > _HEAP:
            codes[inside] = len(labels)
            labels.append(words.span(source, inside))
    is_rest, bars = codes < 0, None
    if not is_rest.all():
        codes[is_rest] = len(labels)
        bars = _bars(codes, [*labels, "other values"], pooled, list(range(len(labels) + 1)))
    has_rest = pooled.people.take(is_rest).are_enough() and np.ptp(values[is_rest]) > 0
    curve = _histogram(source, values, is_rest, pooled, words, options) if has_rest else None
    return Profile(curve, bars)


def matched_profile(
    matched: Matched, absences: Absences, schema: Schema, options: Options
) -> Profile:
    """With the old rows weighted. A number is also drawn less what is usual for such a row."""
    pooled, source = matched.pooled, matched.column.source
    words, given = Words(schema, pooled), listing([schema.labels[i] for i in matched.given])
    profile = profile_of(matched.column, absences, pooled, words, options)
    excess, is_known = None, ~np.isnan(matched.excess)
    is_number = profile.histogram is not None and schema.kinds[source.column] == NUMBER
    is_number &= source.column not in schema.periods
    if isinstance(source, Numbers) and is_number and np.ptp(matched.excess[is_known]) > 0:
        excess = _histogram(source, matched.excess, is_known, pooled, words, options)
    note = f"The old rows are weighted to match the new in {given}."
    return profile._replace(excess=excess, given=given, note=note)


def _bars(codes: np.ndarray, labels: list[str], pooled: PooledRows, wanted: list[int]) -> Bars:
    """The `wanted` codes, then the most changed and the commonest. The rest share a bar.

    So do those that too few people hold, except code 0, which is for gaps.
    """
    shares = pooled.shares(codes, len(labels))
    mass, changes = shares.sum(0), deviance(shares, pooled.sizes)
    is_named = pooled.people.at(codes, len(labels)).are_enough() | (np.arange(len(labels)) == 0)
    changed = np.argsort(-changes * is_named, kind="stable")[: _MOST_BARS // 3]
    changed = changed[changes[changed] > 2 * np.log(len(labels)) + 6]
    common = np.argsort(-mass * is_named, kind="stable")[:_MOST_BARS]
    shown = [k for k in dict.fromkeys([*wanted, *changed, *common]) if mass[k] > 0 and is_named[k]]
    if len(wanted) < len(labels):
        shown = sorted(shown[:_MOST_BARS], key=lambda k: -mass[k])
    places = np.full(len(labels), len(shown))
    places[shown] = np.arange(len(shown))
    rest = int(np.count_nonzero(mass)) - len(shown)
    labels = [labels[k] for k in shown] + [f"({rest:,} other{'s' * (rest > 1)})"] * bool(rest)
    codes = places[codes]
    shares = pooled.shares(codes, len(shown) + 1)[:, : len(labels)]
    effects = np.array([design_effect((codes == k) * 1.0, pooled) for k in range(len(labels))])
    # Given their sum, the two counts are binomial, and Clopper and Pearson's interval applies.
    (new, old), tail = shares * pooled.sizes[:, None] / effects.clip(1) + 1e-9, (1 - _LEVEL) / 2
    chances = np.array(
        [new / (new + old), betaincinv(new, old + 1, tail), betaincinv(new + 1, old, 1 - tail)]
    )
    return Bars(
        labels, shares, chances / (1 - chances + 1e-300) * pooled.sizes[1] / pooled.sizes[0]
    )


def _histogram(
    source: Numbers,
    values: np.ndarray,
    is_shown: np.ndarray,
    pooled: PooledRows,
    words: Words,
    options: Options,
) -> Histogram:
    sides = [own for side in pooled.sides if len(own := values[side][is_shown[side]])]
    marks = np.array(
        [np.quantile(own, [_TAIL, 0.25, 0.75, 1 - _TAIL], method="nearest") for own in sides]
    )
    (low, lower), (upper, high) = marks[:, :2].min(0), marks[:, 2:].max(0)
    if low == high:
        low, high = values[is_shown].min(), values[is_shown].max()
    # Near zero asinh is straight, and far from it a logarithm.
    is_long = high - low > _LONG_TAIL * (upper - lower) and max(-low, high) < 2 * (high - low)
    is_long &= not isinstance(source, Circular)
    unit = float(np.quantile(np.abs(values[is_shown & (values != 0)]), 0.1)) if is_long else None

    def along(numbers: np.ndarray) -> np.ndarray:
        return numbers if unit is None else np.arcsinh(numbers / unit)

    clipped = values[is_shown].clip(low, high)
    distinct = np.unique(clipped)
    places = along(distinct)
    # Cuts lie between values, so that whole numbers do not fall into bins of unequal content.
    firsts = np.unique(places.searchsorted(np.linspace(places[0], places[-1], _BINS + 1)[:-1]))
    step = min(np.median(np.diff(places)), np.ptp(places) / _BINS)
    edges = np.append(places[firsts], places[-1] + step) - step / 2
    bins = np.full(len(values), len(firsts))
    bins[is_shown] = distinct[firsts].searchsorted(clipped, "right") - 1
    shares = pooled.shares(bins, len(firsts) + 1)[:, :-1]
    # Fitted to the bins, or it would follow single tied values that the picture does not show.
    middles = (edges[1:] + edges[:-1]) / 2
    ratio = _ratio(np.append(middles, np.nan)[bins], middles, pooled, options)
    ticks = _ticks(low, high, unit, words.schema.kinds[source.column] == DATE)
    if isinstance(source, Circular) and high - low > source.period / 2:
        ticks = (
            source.period / 4 * _whole_numbers(4 * low / source.period, 4 * high / source.period)
        )
    labels = [words.value(source, tick) for tick in ticks]
    return Histogram(edges, shares, middles, ratio, along(ticks), labels, unit is not None)


def _ratio(
    values: np.ndarray, points: np.ndarray, pooled: PooledRows, options: Options
) -> np.ndarray:
    """Of this column alone, with its interval: (3, points). NaN where it is not known."""
    x, y = (sample.pilot for sample in pooled.samples)
    schema, samples, _ = read_samples(
        values[pooled.sides[0]],
        values[pooled.sides[1]],
        (x.weights, y.weights),
        counts=pooled.samples[0].counts,
    )
    if (
        pooled.cluster_ids is not None or not samples[0].counts
    ):  # or a bin's rows might pass for copies
        cluster_ids = np.arange(len(values)) if pooled.cluster_ids is None else pooled.cluster_ids
        samples = pooled.labelled(samples, cluster_ids)
    estimate = estimate_at(fit_samples(schema, samples, options), points[None], (0,), schema)
    found = np.array([estimate.value, *estimate.confidence_interval(_LEVEL)])
    return np.where(np.isin(estimate.status, ("extrapolated", "no_data")), np.nan, found)


def _ticks(low: float, high: float, unit: float | None, is_date: bool) -> np.ndarray:
    if is_date:
        return low + (high - low) * np.array([0.15, 0.5, 0.85])
    if unit is not None:
        powers = 10.0 ** np.arange(np.ceil(np.log10(unit)), np.log10(max(-low, high)))
        powers = powers[:: len(powers) // 5 + 1]
        ticks = np.concatenate([-powers[::-1], [0], powers])
        if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) > 1:
            return ticks
    steps = 10 ** np.floor(np.log10((high - low) / 5)) * np.array([1, 2, 5, 10])
    step = steps[(high - low) / steps <= 5][0]
    return step * _whole_numbers(low / step, high / step)


def _whole_numbers(low: float, high: float) -> np.ndarray:
    return np.arange(np.ceil(low), np.floor(high) + 1) + 0.0
