"""Puts a column's change, and a relation's, in plain words and the user's units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.blurring import rounded_for_many
from ...data.kinds import DATE, NUMBER
from ...data.prepare import Circular, Levels, Numbers
from ...data.schema import Schema
from ...phrases import listing
from ...starts.features import UNNAMED, Names
from .absences import Absences
from .features import FLAG, GAP, SHAPE, SHIFT, SPREAD, Binned, PooledRows, deviance
from .ranking import Relation

FEW_VALUES = 12  # a column of no more numbers is shown, and told, value by value
RARE_VALUES = "rare values"  # in place of those that too few people hold
_CLEAR = 3.0  # standard errors, for a phrase after the first
_SEEN = 2.0  # standard errors, for two figures to be set side by side
_DAYS = 3  # a spread of dates at which the time of day is of no interest
_WIDER = 1.1  # a ratio of two ranges that is worth telling
_ROWS = 65_536  # of each sample, for quantiles


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{100 * share:.{1 if 0 < share < 0.095 or 0.99 < share < 1 - 1e-9 else 0}f}%"


def _now_and_then(shares: np.ndarray) -> str:
    return f"{percent(shares[0])} of rows (was {percent(shares[1])})"


def _time_in_period(days: float, period: float) -> str:
    """The periods of dates are counted from 1 January 1970."""
    day, minutes = divmod(round(days * 1440) % max(round(period * 1440), 1), 1440)
    clock = "{:02}:{:02}".format(*divmod(minutes, 60))
    return clock if period <= 1 else f"day {day} of {period:g}, {clock}"


class Words:
    def __init__(self, schema: Schema, pooled: PooledRows) -> None:
        self.schema, self.pooled, self._names = schema, pooled, Names(schema)

    def levels(self, column: int) -> tuple[Any, ...]:
        return self.schema.levels[column] or ()

    def value(self, source: Numbers, value: float, *, is_exact: bool = False) -> str:
        """Unless it is exact, to as many digits as the column's spread calls for."""
        if isinstance(source, Circular):
            value %= source.period
            if self.schema.kinds[source.column] != NUMBER:
                return _time_in_period(value, source.period)
        text, kind = self._names.value(source, value), self.schema.kinds[source.column]
        if kind == DATE:
            text = text.replace("T", " ").removesuffix(" 00:00:00")
            return text[:10] if source.spread > _DAYS and not is_exact else text
        if kind != NUMBER:
            return text
        if value % 1 and is_exact:
            value = float(f"{value:.7g}")
        elif not is_exact:  # near zero, three digits would be finer than any use
            digits = 2 - math.floor(math.log10(min(source.spread, self._step(source))))
            value = round(float(text), digits) + 0.0
        return f"{value:{',' if abs(value) >= 10_000 else ''}.15g}"

    @staticmethod
    def _step(source: Numbers) -> float:
        """A long tail inflates the spread, but not the width of the middle bins."""
        middle = source.edges[len(source.edges) // 4 : len(source.edges) // 2 + 1]
        return (4 * float(np.ptp(middle)) if len(middle) else 0) or source.spread

    def bin(self, column: Binned, k: int) -> str:
        """The level, value or range of values in a bin."""
        source = column.source
        if isinstance(source, Levels):
            if k == source.bin_count - 1:
                return "rare levels"
            code = source.order[k - 1]
            return repr(self.levels(source.column)[code]) if source.can_be_named[code] else UNNAMED
        return self.span(source, column.bins == k)

    def span(self, source: Numbers, rows: np.ndarray) -> str:
        """The value, or the range of values, at some of the pooled rows."""
        values, people = self.pooled.values(source)[rows], self.pooled.people.take(rows)
        if not people.are_enough():
            return RARE_VALUES
        ends = np.sort(rounded_for_many(np.array([values.min(), values.max()]), values, people))
        return " to ".join(dict.fromkeys(self.value(source, end, is_exact=True) for end in ends))

    def change(self, column: Binned | None, z: np.ndarray, absences: Absences, i: int) -> str:
        """`z` has each feature's shift in standard errors. With no `column`, absences alone."""
        phrases = [f"gaps in {_now_and_then(absences.gaps)}"] * absences.gaps_changed
        for word, found in ("new", absences.new), ("vanished", absences.vanished):
            if found:
                named = listing([repr(self.levels(i)[code]) for code in found])
                share = ("was " if word == "vanished" else "") + percent(sum(found.values()))
                phrases.append(f"{word} level{'s' * (len(found) > 1)} {named} ({share} of rows)")
        if column is None:
            return "; ".join(phrases)
        most, weights = len(phrases) + 2 - bool(phrases), np.abs(z)
        if isinstance(column.source, Numbers):  # a trend says more than one of its values does
            weights = weights * np.where(np.equal(column.kinds, FLAG), 0.6, 1)
        for k in np.argsort(-weights, kind="stable"):
            # What gaps or levels take from all the others is no news.
            least = max(_CLEAR, weights.max() / 4) if phrases else _SEEN
            if len(phrases) == most or weights[k] < least:
                break
            phrase = self._feature(
                column, k, z[k] > 0, absences, not phrases or weights[k] == weights.max()
            )
            if phrase and phrase not in phrases:
                phrases.insert(0 if weights[k] == weights.max() else len(phrases), phrase)
        if phrases:
            return "; ".join(phrases)
        is_shape = column.kinds[weights.argmax()] in (SPREAD, SHAPE)
        return "another shape" if is_shape else "changed, given the other columns"

    def conditional(self, column: Binned, k: int, has_risen: bool, given: Sequence[int]) -> str:
        """The change in feature `k`, where the old rows match the new in the columns `given`."""
        source, word = column.source, "higher" if has_risen else "lower"
        phrase = self._feature(column, k, has_risen, Absences(np.zeros(2), False, {}, {}), False)
        if not phrase:
            phrase = word if column.kinds[k] == SHIFT else "changed"
        values = self.pooled.values(source)
        is_amount = self.schema.kinds[source.column] != DATE and np.nanmin(values) > 0
        is_amount &= not isinstance(source, Circular)
        if phrase.startswith(word) and is_amount:
            logs = self.pooled.means(np.nan_to_num(np.log(values)))
            change = np.expm1(np.subtract(*logs / self.pooled.means(np.isfinite(values) * 1.0)))
            phrase = f"{percent(abs(change))} " * bool((change > 0) == has_risen) + phrase
        return f"for the same {listing([self.schema.labels[i] for i in given])}, {phrase}"

    def direction(self, i: int) -> str:
        """The change in a column that holds a group's scores."""
        values = self.pooled.column(i)
        means = self.pooled.means(values)
        spread = np.sqrt(
            self.pooled.means((values - means[1]) ** 2).mean() - np.ptp(means) ** 2 / 2
        )
        size = f"{np.ptp(means) / (spread + 1e-12):.2g}"
        return f"its columns moved together, by {size} standard deviations along one direction"

    def _feature(
        self, column: Binned, k: int, has_risen: bool, absences: Absences, is_first: bool
    ) -> str:
        source, kind, mark = column.source, column.kinds[k], int(column.flagged[k])
        if kind in (GAP, FLAG) and deviance(column.shares[:, [mark]], self.pooled.sizes) < _SEEN**2:
            return ""
        if kind == GAP:
            return f"gaps in {_now_and_then(absences.gaps)}"
        if isinstance(source, Levels):
            code = source.order[mark - 1] if mark < source.bin_count - 1 else None
            if code in absences.new or code in absences.vanished:
                return ""
            if code is None and (absences.new or absences.vanished):
                return ""
        elif kind != FLAG and len(source.edges) < FEW_VALUES:
            kind, mark = FLAG, 1 + int(np.subtract(*column.shares[:, 1:]).argmax())
        if kind == FLAG or isinstance(source, Levels):
            label = self.bin(column, mark)
            prefix = "value " * (isinstance(source, Numbers) and label != RARE_VALUES)
            return f"{prefix}{label} in {_now_and_then(column.shares[:, mark])}"
        if (quantiles := self._quantiles(source)) is None:
            return ""
        new, old = ([self.value(source, value) for value in own] for own in quantiles)
        if kind == SHIFT:
            word = self._directions(source)[int(has_risen)]
            # Where most rows tie, the median may stay although the rest has moved.
            for q, name in (1, "median"), (2, "90th percentile"), (0, "10th percentile"):
                if new[q] != old[q] and (quantiles[0, q] > quantiles[1, q]) == has_risen:
                    return f"{word}: {name} {new[q]} (was {old[q]})"
            return f"{word} than the other columns suggest" if is_first else ""
        widths = quantiles[:, 2] - quantiles[:, 0]
        ranges = f"middle 80% from {new[0]} to {new[2]} (was {old[0]} to {old[2]})"
        if kind == SPREAD and widths[1 - int(has_risen)] > _WIDER * widths[int(has_risen)]:
            return f"{'more' if has_risen else 'less'} spread out: {ranges}"
        return ""

    def _directions(self, source: Numbers) -> tuple[str, str]:
        """The words for a fall and for a rise."""
        kind, is_round = self.schema.kinds[source.column], isinstance(source, Circular)
        if kind == DATE or (is_round and kind != NUMBER):
            return "earlier", "later"
        return ("turned back", "turned forward") if is_round else ("lower", "higher")

    def _quantiles(self, source: Numbers) -> np.ndarray | None:
        """Three of each sample's, rounded. None if too few people have a value."""
        column, found = self.pooled.values(source), []
        few = [rows[~np.isnan(column[rows])] for rows in self.pooled.few(_ROWS)]
        people = self.pooled.people.take(both := np.concatenate(few))
        if not (all(map(len, few)) and people.are_enough()):
            return None
        for rows in few:
            weights = np.abs(self.pooled.weights[rows])
            found.append(
                np.quantile(column[rows], [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
            )
        return np.sort(rounded_for_many(np.ravel(found), column[both], people).reshape(2, -1))

    def relation(self, relation: Relation, binned: dict[int, Binned]) -> str:
        first, second = (self.schema.labels[i] for i in relation.columns)
        if relation.features is None:
            return f"{second} did not follow {first}, as their usual relation would have it."
        first, second = (
            self._form(binned[i], k)
            for i, k in zip(relation.columns, relation.features, strict=True)
        )
        change = np.subtract(*np.arctanh(0.999 * np.array(relation.correlations)))
        if change**2 < _SEEN**2 * (1 / self.pooled.sizes).sum():
            return f"The relation of {first} and {second} changed, given the other columns."
        now, before = (f"{round(value, 2) + 0.0:.2f}" for value in relation.correlations)
        return f"The correlation of {first} and {second} is {now} (was {before})."

    def _form(self, column: Binned, k: int) -> str:
        name = self.schema.labels[column.source.column]
        if column.kinds[k] == SHIFT:
            return name
        is_gap = column.kinds[k] == GAP
        return f"gaps in {name}" if is_gap else f"{name} = {self.bin(column, column.flagged[k])}"
