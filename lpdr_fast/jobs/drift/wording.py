"""Puts the change in a column, or in a relation, into plain words and the user's units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.blurring import rounded_for_many
from ...data.kinds import DATE, NUMBER
from ...data.prepare import Circular, Levels, Numbers
from ...data.schema import Schema
from ...phrases import listing
from ...starts.features import UNNAMED, Names
from .absences import Absences
from .features import FLAG, MISSING, SHAPE, SHIFT, SPREAD, ColumnFeatures, deviance
from .matching import Matched
from .pooled import PooledRows
from .ranking import Relation
from .shifts import CLEAR_Z

FEW_VALUES = 12  # A column of no more numbers than this is shown and described value by value.
_RARE_VALUES = "rare values"  # These words stand for values that too few people hold.
_VISIBLE_Z = 2.0  # Two figures are set side by side only if they are this many errors apart.
_FLAG_DISCOUNT = 0.6  # In a numeric column, a trend says more than a change in one value does.
_LEAST_RELATIVE_Z = 0.25  # A further phrase needs this share of the largest z score.
_WIDER = 1.1  # Two ranges are worth comparing if one is this many times the other.
_DAYS_WITHOUT_TIME = 3  # If dates spread over more days, the time of day is of no interest.
_MINUTES_A_DAY = 1440
_SUBSAMPLE_ROWS = 65_536  # This many rows of each sample give the quantiles.
_QUANTILES = 0.1, 0.5, 0.9
_LOW, _MEDIAN, _HIGH = range(3)
_NO_ABSENCES = Absences(np.zeros(2), False, {}, {})


def percent(share: float) -> str:
    """Returns a share as a percentage, with a decimal only near 0% and 100%."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    decimals = 1 if 0 < share < 0.095 or 0.99 < share < 1 - 1e-9 else 0
    return f"{100 * share:.{decimals}f}%"


def _share_change(shares: np.ndarray) -> str:
    return f"{percent(shares[0])} of rows (was {percent(shares[1])})"


def _missing_change(absences: Absences) -> str:
    return f"gaps in {_share_change(absences.missing_shares)}"


def _time_in_period(days: float, period: float) -> str:
    """Returns a time such as "day 2 of 7, 09:30". Periods of dates start on 1 January 1970."""
    minutes = round(days * _MINUTES_A_DAY) % max(round(period * _MINUTES_A_DAY), 1)
    day, minutes = divmod(minutes, _MINUTES_A_DAY)
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    return clock if period <= 1 else f"day {day} of {period:g}, {clock}"


def _rounding_scale(source: Numbers) -> float:
    """Returns the spread, or less if a long tail has inflated it beyond the width of the bulk."""
    second_quarter = source.edges[len(source.edges) // 4 : len(source.edges) // 2 + 1]
    bulk = 4 * float(np.ptp(second_quarter)) if len(second_quarter) else 0
    return min(source.spread, bulk) if bulk else source.spread


class Words:
    """Describes the values and changes of pooled rows. It names nothing that few people hold."""

    def __init__(self, schema: Schema, pooled: PooledRows) -> None:
        self.schema, self.pooled, self._names = schema, pooled, Names(schema)

    def levels(self, place: int) -> tuple[Any, ...]:
        return self.schema.levels[place] or ()

    def value(self, source: Numbers, value: float, *, is_exact: bool = False) -> str:
        """Writes a value. Unless it is exact, it gets the digits that the column's spread needs."""
        kind = self.schema.kinds[source.column]
        if isinstance(source, Circular):
            value %= source.period
            if kind != NUMBER:
                return _time_in_period(value, source.period)
        text = self._names.value(source, value)
        if kind == DATE:
            text = text.replace("T", " ").removesuffix(" 00:00:00")
            needs_time = is_exact or source.spread <= _DAYS_WITHOUT_TIME
            return text if needs_time else text.partition(" ")[0]
        if kind != NUMBER:
            return text
        if not is_exact:  # Near zero, three significant digits would be finer than any use.
            decimals = 2 - math.floor(math.log10(_rounding_scale(source)))
            value = round(float(text), decimals) + 0.0  # Adding zero turns -0 into 0.
        elif value % 1:
            value = float(f"{value:.7g}")
        return f"{value:,.15g}" if abs(value) >= 10_000 else f"{value:.15g}"

    def bin_label(self, column: ColumnFeatures, k: int) -> str:
        """Returns the level, value or range of values in bin `k`."""
        source = column.source
        if not isinstance(source, Levels):
            return self.range_label(source, column.bins == k)
        if k == source.bin_count - 1:
            return "rare levels"
        code = source.order[k - 1]
        return repr(self.levels(column.place)[code]) if source.can_be_named[code] else UNNAMED

    def range_label(self, source: Numbers, rows: np.ndarray) -> str:
        """Returns the value, or the range of values, at some of the pooled rows."""
        values, people = self.pooled.values(source)[rows], self.pooled.people.take(rows)
        if not people.are_enough():
            return _RARE_VALUES
        ends = np.sort(rounded_for_many(np.array([values.min(), values.max()]), values, people))
        return " to ".join(dict.fromkeys(self.value(source, end, is_exact=True) for end in ends))

    def absences(self, place: int, absences: Absences) -> list[str]:
        """Returns a phrase each for a column's missing values, new levels and vanished levels."""
        phrases = [_missing_change(absences)] if absences.missing_changed else []
        if absences.new:
            share = percent(sum(absences.new.values()))
            phrases.append(f"new {self._named_levels(place, absences.new)} ({share} of rows)")
        if absences.vanished:
            share = percent(sum(absences.vanished.values()))
            named = self._named_levels(place, absences.vanished)
            phrases.append(f"vanished {named} (was {share} of rows)")
        return phrases

    def change(self, column: ColumnFeatures, z: np.ndarray, absences: Absences) -> str:
        """Describes a column's absences, and the features with the largest `z` scores."""
        phrases = self.absences(column.place, absences)
        most_phrases = max(len(phrases) + 1, 2)
        strengths = np.abs(z)
        if isinstance(column.source, Numbers):
            strengths = strengths * np.where(np.equal(column.kinds, FLAG), _FLAG_DISCOUNT, 1)
        # Later phrases need more evidence: what one level gains, all the others must lose.
        least_for_later = max(CLEAR_Z, _LEAST_RELATIVE_Z * strengths.max())
        for k in np.argsort(-strengths, kind="stable"):
            least = least_for_later if phrases else _VISIBLE_Z
            if len(phrases) == most_phrases or strengths[k] < least:
                break
            is_strongest = strengths[k] == strengths.max()
            is_first = is_strongest or not phrases
            phrase = self._feature_change(column, k, z[k] > 0, absences, is_first)
            if phrase and phrase not in phrases:
                phrases.insert(0 if is_strongest else len(phrases), phrase)
        if phrases:
            return "; ".join(phrases)
        is_shape = column.kinds[strengths.argmax()] in (SPREAD, SHAPE)
        return "another shape" if is_shape else "changed, given the other columns"

    def conditional_change(self, matched: Matched) -> str:
        """Returns words such as "for the same distance, 4% lower". The rows must be `matched`."""
        column, has_risen = matched.column, matched.has_risen
        word = "higher" if has_risen else "lower"
        phrase = self._feature_change(column, matched.feature, has_risen, _NO_ABSENCES, False)
        if not phrase:
            phrase = word if column.kinds[matched.feature] == SHIFT else "changed"
        if phrase.startswith(word):
            change = self._relative_change(column)
            if change is not None and (change > 0) == has_risen:
                phrase = f"{percent(abs(change))} {phrase}"
        return f"for the same {listing([self.schema.labels[i] for i in matched.given])}, {phrase}"

    def direction_change(self, place: int) -> str:
        """Describes the change in the column that holds a group's direction."""
        values = self.pooled.column(place)
        means = self.pooled.means(values)
        distance = np.ptp(means)
        within_variance = self.pooled.means((values - means[1]) ** 2).mean() - distance**2 / 2
        size = distance / (np.sqrt(within_variance) + 1e-12)
        return f"its columns moved together, by {size:.2g} standard deviations along one direction"

    def failure_to_follow(self, relation: Relation, detail: str) -> str:
        """Returns a sentence on a column that stayed behind its leader, with any `detail`."""
        leader, follower = (self.schema.labels[i] for i in relation.columns)
        clause = f"{follower} did not follow {leader} as it usually does"
        return f"{clause}; {detail}." if detail else f"{clause}."

    def correlation_change(self, relation: Relation, columns: Mapping[int, ColumnFeatures]) -> str:
        """Returns a sentence on a changed correlation. `columns` goes by place in the table."""
        assert relation.features is not None
        first, second = (
            self._factor_name(columns[i], k)
            for i, k in zip(relation.columns, relation.features, strict=True)
        )
        # Fisher's transform has a variance of about 1/n, and 0.999 keeps it finite.
        change = np.subtract(*np.arctanh(0.999 * np.array(relation.correlations)))
        if change**2 < _VISIBLE_Z**2 * self.pooled.independent_variance:
            return f"The relation of {first} and {second} changed, given the other columns."
        new, old = (f"{round(value, 2) + 0.0:.2f}" for value in relation.correlations)
        return f"The correlation of {first} and {second} is {new} (was {old})."

    def _named_levels(self, place: int, codes: Mapping[int, float]) -> str:
        noun = "level" if len(codes) == 1 else "levels"
        return f"{noun} {listing([repr(self.levels(place)[code]) for code in codes])}"

    def _factor_name(self, column: ColumnFeatures, k: int) -> str:
        name = self.schema.labels[column.place]
        if column.kinds[k] == SHIFT:
            return name
        if column.kinds[k] == MISSING:
            return f"gaps in {name}"
        return f"{name} = {self.bin_label(column, column.flagged_bins[k])}"

    def _relative_change(self, column: ColumnFeatures) -> float | None:
        """Returns the ratio of the geometric means less 1, or None if the column is no amount."""
        values = self.pooled.values(column.source)
        has_no_zero = self.schema.kinds[column.place] == DATE or isinstance(column.source, Circular)
        if has_no_zero or np.nanmin(values) <= 0:
            return None
        known_shares = self.pooled.means(np.isfinite(values).astype(float))
        new, old = self.pooled.means(np.nan_to_num(np.log(values))) / known_shares
        return float(np.expm1(new - old))

    def _feature_change(
        self, column: ColumnFeatures, k: int, has_risen: bool, absences: Absences, is_first: bool
    ) -> str:
        """Returns a phrase for feature `k`, or nothing if no figure would show its change."""
        source, kind, flagged = column.source, column.kinds[k], int(column.flagged_bins[k])
        if kind in (MISSING, FLAG):
            if deviance(column.shares[:, [flagged]], self.pooled.sizes) < _VISIBLE_Z**2:
                return ""
            if kind == MISSING:
                return _missing_change(absences)
            if isinstance(source, Levels) and _is_among_absences(source, flagged, absences):
                return ""
            return self._bin_change(column, flagged)
        assert isinstance(source, Numbers)
        if len(source.edges) < FEW_VALUES:
            gains = column.shares[0, 1:] - column.shares[1, 1:]
            return self._bin_change(column, 1 + int(gains.argmax()))
        quantiles = self._quantiles(source)
        if quantiles is None or kind == SHAPE:
            return ""
        if kind == SHIFT:
            return self._location_change(source, quantiles, has_risen, is_first)
        return self._spread_change(source, quantiles, has_risen)

    def _bin_change(self, column: ColumnFeatures, k: int) -> str:
        label = self.bin_label(column, k)
        if isinstance(column.source, Numbers) and label != _RARE_VALUES:
            label = f"value {label}"
        return f"{label} in {_share_change(column.shares[:, k])}"

    def _location_change(
        self, source: Numbers, quantiles: np.ndarray, has_risen: bool, is_first: bool
    ) -> str:
        word = self._direction_word(source, has_risen)
        # Where most rows tie, the median may stay although the rest has moved.
        for q, name in (_MEDIAN, "median"), (_HIGH, "90th percentile"), (_LOW, "10th percentile"):
            new, old = (self.value(source, value) for value in quantiles[:, q])
            if new != old and (quantiles[0, q] > quantiles[1, q]) == has_risen:
                return f"{word}: {name} {new} (was {old})"
        return f"{word} than the other columns suggest" if is_first else ""

    def _spread_change(self, source: Numbers, quantiles: np.ndarray, has_risen: bool) -> str:
        new_width, old_width = quantiles[:, _HIGH] - quantiles[:, _LOW]
        is_visible = new_width > _WIDER * old_width if has_risen else old_width > _WIDER * new_width
        if not is_visible:
            return ""
        new, old = (
            f"{self.value(source, low)} to {self.value(source, high)}" for low, _, high in quantiles
        )
        return f"{'more' if has_risen else 'less'} spread out: middle 80% from {new} (was {old})"

    def _direction_word(self, source: Numbers, has_risen: bool) -> str:
        kind, is_periodic = self.schema.kinds[source.column], isinstance(source, Circular)
        if kind == DATE or (is_periodic and kind != NUMBER):
            return "later" if has_risen else "earlier"
        if is_periodic:
            return "turned forward" if has_risen else "turned back"
        return "higher" if has_risen else "lower"

    def _quantiles(self, source: Numbers) -> np.ndarray | None:
        """Returns each sample's rounded quantiles, (2, 3), or None if few people have a value."""
        values = self.pooled.values(source)
        known = [rows[~np.isnan(values[rows])] for rows in self.pooled.subsample(_SUBSAMPLE_ROWS)]
        all_known = np.concatenate(known)
        people = self.pooled.people.take(all_known)
        if not (all(map(len, known)) and people.are_enough()):
            return None
        quantiles = []
        for rows in known:
            weights = np.abs(self.pooled.weights[rows])
            quantiles.append(
                np.quantile(values[rows], _QUANTILES, weights=weights, method="inverted_cdf")
            )
        rounded = rounded_for_many(np.ravel(quantiles), values[all_known], people)
        return np.sort(rounded.reshape(2, -1))


def _is_among_absences(source: Levels, k: int, absences: Absences) -> bool:
    """Says whether the new or vanished levels account for the change in bin `k` already."""
    if k == source.bin_count - 1:  # This bin holds all the rare levels.
        return bool(absences.new or absences.vanished)
    code = source.order[k - 1]
    return code in absences.new or code in absences.vanished
