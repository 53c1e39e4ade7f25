"""Computes what the picture of a column shows: both samples' distributions, and their ratio."""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from ...data.kinds import DATE, NUMBER
from ...data.prepare import Circular, Levels, Numbers
from ...data.reading import read_samples
from ...data.samples import Shard
from ...data.schema import Schema
from ...engine.options import Options
from ...inference.estimate import estimate_at
from ...inference.fitted import fit_samples
from ...phrases import counted, listing
from ...plots.profiles import Bars, Histogram, Profile
from .absences import Absences
from .features import ColumnFeatures, deviance
from .matching import Matched
from .pooled import PooledRows
from .shifts import design_effect
from .wording import FEW_VALUES, Words

MISSING_LABEL = "(gap)"
_CONFIDENCE = 0.95
_BINS = 24
_MOST_BARS = 10
_MOST_OF_A_KIND = 3  # This many new, vanished and changed levels each are sure of a bar.
_CHANGED_MARGIN = 6  # A changed level's deviance exceeds the largest chance one by about this.
_TAIL_SHARE = 0.005  # This share of each sample, at each end, is drawn in the outermost bin.
_BAR_SHARE = 0.35  # A value that holds more would flatten the histogram, so it gets a bar.
_LONG_AXIS = 8  # An axis is compressed if it spans more interquartile ranges than this.
_MOST_TICKS = 5


def profile_of(
    column: ColumnFeatures, absences: Absences, words: Words, options: Options
) -> Profile:
    """Returns the picture of a column in the rows that `words` describes.

    Levels and a few distinct numbers get bars. Other numbers get a histogram, with bars beside it
    for any missing values and large point masses.
    """
    pooled, source = words.pooled, column.source
    values = pooled.values(source)
    is_missing = np.isnan(values)
    if isinstance(source, Levels):
        codes = np.where(is_missing, 0, values + 1).astype(np.intp)
        absent = [*list(absences.new)[:_MOST_OF_A_KIND], *list(absences.vanished)[:_MOST_OF_A_KIND]]
        labels = [MISSING_LABEL, *map(str, words.levels(column.place))]
        return Profile(None, _bars(codes, labels, pooled, [code + 1 for code in absent]))
    if len(source.edges) < FEW_VALUES:
        labels = [MISSING_LABEL, *(words.bin_label(column, k) for k in range(1, source.bin_count))]
        return Profile(None, _bars(column.bins, labels, pooled))

    codes, labels = np.where(is_missing, 0, -1), [MISSING_LABEL]
    for low, high in source.codes + source.point_masses:
        is_inside = (values >= low) & (values <= high)
        if (low, high) in source.codes or pooled.means(is_inside.astype(float)).max() > _BAR_SHARE:
            codes[is_inside] = len(labels)
            labels.append(words.range_label(source, is_inside))
    is_rest = codes < 0
    histogram = bars = None
    if not is_rest.all():
        codes[is_rest] = len(labels)
        bars = _bars(codes, [*labels, "other values"], pooled)
    if pooled.people.take(is_rest).are_enough() and np.ptp(values[is_rest]) > 0:
        histogram = _histogram(source, values, is_rest, words, options)
    return Profile(histogram, bars)


def matched_profile(
    matched: Matched, absences: Absences, schema: Schema, options: Options
) -> Profile:
    """Returns the picture with the old rows weighted. Plain numbers get one of `excess` too."""
    source, words = matched.column.source, Words(schema, matched.pooled)
    profile = profile_of(matched.column, absences, words, options)
    excess = None
    is_plain_number = schema.kinds[source.column] == NUMBER and source.column not in schema.periods
    if isinstance(source, Numbers) and is_plain_number and profile.histogram is not None:
        is_known = ~np.isnan(matched.excess)
        if np.ptp(matched.excess[is_known]) > 0:
            excess = _histogram(source, matched.excess, is_known, words, options)
    given = listing([schema.labels[i] for i in matched.given])
    note = f"The old rows are weighted to match the new in {given}."
    return profile._replace(excess=excess, given=given, note=note)


def _bars(
    codes: np.ndarray, labels: list[str], pooled: PooledRows, wanted: list[int] | None = None
) -> Bars:
    """Returns a bar for each code that is shown, and one bar for all the rest.

    By default every code is shown, in order. With `wanted`, those codes are shown, and then the
    most changed and the commonest. A code that too few people hold is never shown, except code 0,
    which marks a missing value.
    """
    shares = pooled.shares(codes, len(labels))
    mass = shares.sum(0)
    can_be_named = pooled.people.at(codes, len(labels)).are_enough() | (np.arange(len(labels)) == 0)
    can_be_shown = can_be_named & (mass > 0)
    if wanted is None:
        shown = np.flatnonzero(can_be_shown).tolist()
    else:
        statistics = deviance(shares, pooled.sizes)
        changed = np.argsort(-statistics * can_be_named, kind="stable")[:_MOST_OF_A_KIND]
        changed = changed[statistics[changed] > 2 * np.log(len(labels)) + _CHANGED_MARGIN]
        common = np.argsort(-mass * can_be_named, kind="stable")[:_MOST_BARS]
        shown = [k for k in dict.fromkeys([*wanted, *changed, *common]) if can_be_shown[k]]
        shown = sorted(shown[:_MOST_BARS], key=lambda k: -mass[k])

    bar_of_code = np.full(len(labels), len(shown))
    bar_of_code[shown] = np.arange(len(shown))
    bar_of_row = bar_of_code[codes]
    labels = [labels[k] for k in shown]
    if others := int(np.count_nonzero(mass)) - len(shown):
        labels.append(f"({counted(others, 'other')})")
    shares = pooled.shares(bar_of_row, len(shown) + 1)[:, : len(labels)]
    return Bars(labels, shares, _bar_ratios(bar_of_row, shares, pooled))


def _bar_ratios(bar_of_row: np.ndarray, shares: np.ndarray, pooled: PooledRows) -> np.ndarray:
    """Returns each bar's ratio of shares and the ends of its interval, of shape (3, bars).

    Given their sum, the two counts are binomial, so Clopper and Pearson's interval applies.
    """
    bars = range(shares.shape[1])
    effects = np.array([design_effect((bar_of_row == k).astype(float), pooled) for k in bars])
    new, old = shares * pooled.sizes[:, None] / effects.clip(1) + 1e-9
    tail = (1 - _CONFIDENCE) / 2
    low, high = betaincinv(new, old + 1, tail), betaincinv(new + 1, old, 1 - tail)
    chances = np.array([new / (new + old), low, high])
    return chances / (1 - chances + 1e-300) * pooled.sizes[1] / pooled.sizes[0]


def _histogram(
    source: Numbers, values: np.ndarray, is_shown: np.ndarray, words: Words, options: Options
) -> Histogram:
    pooled = words.pooled
    low, high, log_scale = _axis(source, values, is_shown, pooled)

    def on_axis(numbers: np.ndarray) -> np.ndarray:
        # The inverse sinh is linear near zero, and a logarithm far from it.
        return numbers if log_scale is None else np.arcsinh(numbers / log_scale)

    clipped = values[is_shown].clip(low, high)
    distinct = np.unique(clipped)
    positions = on_axis(distinct)
    # Edges lie between values, so that whole numbers do not fall into bins of unequal content.
    even_edges = np.linspace(positions[0], positions[-1], _BINS + 1)
    firsts = np.unique(positions.searchsorted(even_edges[:-1]))
    step = min(np.median(np.diff(positions)), np.ptp(positions) / _BINS)
    edges = np.append(positions[firsts], positions[-1] + step) - step / 2
    bins = np.full(len(values), len(firsts))  # One more bin takes the rows that are not shown.
    bins[is_shown] = distinct[firsts].searchsorted(clipped, "right") - 1
    shares = pooled.shares(bins, len(firsts) + 1)[:, :-1]

    # The ratio is fitted to the bins, or it would follow tied values that the picture hides.
    middles = (edges[1:] + edges[:-1]) / 2
    period = source.period if isinstance(source, Circular) else None
    ratio = _ratio_curve(np.append(middles, np.nan)[bins], middles, period, pooled, options)
    ticks = _ticks(source, words.schema.kinds[source.column], low, high, log_scale)
    labels = [words.value(source, tick) for tick in ticks]
    return Histogram(edges, shares, middles, ratio, on_axis(ticks), labels, log_scale is not None)


def _axis(
    source: Numbers, values: np.ndarray, is_shown: np.ndarray, pooled: PooledRows
) -> tuple[float, float, float | None]:
    """Returns the axis's ends, and the size beyond which it is logarithmic, or None if linear."""
    samples = [values[side][is_shown[side]] for side in pooled.sides]
    chances = [_TAIL_SHARE, 0.25, 0.75, 1 - _TAIL_SHARE]
    quantiles = np.array([np.quantile(s, chances, method="nearest") for s in samples if len(s)])
    low, first_quartile = quantiles[:, :2].min(0)
    third_quartile, high = quantiles[:, 2:].max(0)
    if low == high:
        low, high = values[is_shown].min(), values[is_shown].max()
    is_long = high - low > _LONG_AXIS * (third_quartile - first_quartile)
    is_near_zero = max(-low, high) < 2 * (high - low)
    if not (is_long and is_near_zero) or isinstance(source, Circular):
        return low, high, None
    return low, high, float(np.quantile(np.abs(values[is_shown & (values != 0)]), 0.1))


def _ratio_curve(
    values: np.ndarray,
    points: np.ndarray,
    period: float | None,
    pooled: PooledRows,
    options: Options,
) -> np.ndarray:
    """Fits r to one column. Returns it and its interval, (3, points), with NaN where unknown."""
    new, old = (values[side] for side in pooled.sides)
    weights = pooled.samples[0].pilot.weights, pooled.samples[1].pilot.weights
    counts = pooled.samples[0].counts
    schema, samples, _ = read_samples(new, old, weights, counts=counts, periodic=period)
    cluster_ids = pooled.cluster_ids
    if cluster_ids is None and not samples[0].counts:
        cluster_ids = np.arange(len(values))  # Otherwise a bin's rows might be taken for copies.
    if cluster_ids is not None:
        x, y = (
            replace(s, pilot=Shard(s.pilot.columns, s.pilot.weights, cluster_ids[side]))
            for s, side in zip(samples, pooled.sides, strict=True)
        )
        samples = x, y
    estimate = estimate_at(fit_samples(schema, samples, options), points[None], (0,), schema)
    curve = np.array([estimate.value, *estimate.confidence_interval(_CONFIDENCE)])
    return np.where(np.isin(estimate.status, ("extrapolated", "no_data")), np.nan, curve)


def _ticks(
    source: Numbers, kind: str, low: float, high: float, log_scale: float | None
) -> np.ndarray:
    """Returns a few round values between `low` and `high`."""
    if isinstance(source, Circular) and high - low > source.period / 2:
        return _multiples(source.period / 4, low, high)
    if kind == DATE:
        return low + (high - low) * np.array([0.15, 0.5, 0.85])
    if log_scale is not None:
        powers = 10.0 ** np.arange(np.ceil(np.log10(log_scale)), np.log10(max(-low, high)))
        powers = powers[:: len(powers) // _MOST_TICKS + 1]
        ticks = np.concatenate([-powers[::-1], [0], powers])
        ticks = ticks[(ticks >= low) & (ticks <= high)]
        if len(ticks) > 1:
            return ticks
    steps = 10 ** np.floor(np.log10((high - low) / _MOST_TICKS)) * np.array([1, 2, 5, 10])
    return _multiples(steps[(high - low) / steps <= _MOST_TICKS][0], low, high)


def _multiples(step: float, low: float, high: float) -> np.ndarray:
    counts = np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return step * (counts + 0.0)  # Adding zero turns -0 into 0.
