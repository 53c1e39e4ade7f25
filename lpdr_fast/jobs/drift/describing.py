"""From two samples to what a report says of each column, and its pictures. No ratio is needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.samples import Samples
from ...data.schema import Schema
from ...engine.options import read_options
from ...inference.explanation import Difference
from ...phrases import listing
from ...plots.profiles import Profile
from .absences import find_absences
from .features import PooledRows, bin_columns
from .findings import COMBINED, FOLLOWS, MOVED, STEADY, SUSPECTED, ColumnChange, Combination
from .groups import Groups, merged, with_directions
from .matching import Matched, match_on_others
from .profiles import matched_profile, profile_of
from .ranking import rank_columns
from .wording import Words

MOST_PICTURES, _FEWEST_PICTURES = 8, 2
_NOTABLE = 0.15  # the share at which a column, or a part of the fit, is worth a mention
_VISIBLE = 2.5  # standard errors, for a suspected change to be put into words


class Description:
    """What changed between two samples, which were read with a level for every label.

    `changed` says whether they differ as a whole, and `parts` are those of a fit, if there is one.
    `columns` begins with the `mismatches`, and goes on with the most responsible.
    """

    def __init__(
        self,
        schema: Schema,
        samples: Samples,
        changed: bool,
        groups: Groups,
        mismatches: Sequence[ColumnChange],
        parts: Sequence[Difference] = (),
    ) -> None:
        plain, self._width = PooledRows.of(samples), len(schema)
        binned = bin_columns(schema, plain)
        schema, pooled = with_directions(schema, plain, binned, groups)
        binned += bin_columns(schema, pooled, first=self._width)
        self._binned = {column.source.column: column for column in binned}
        self._names = list(schema.names or schema.labels)
        self._pooled, self._words = pooled, Words(schema, pooled)
        self._absences = find_absences(schema, pooled)
        self._ranking = ranking = rank_columns(binned, pooled, len(schema))
        self._matched: dict[int, Matched] = {}
        self.combinations: tuple[Combination, ...] = ()
        if changed:
            self._match()
            self.combinations = self._combinations(parts, groups)
            self._add_fitted_parts(parts)
        else:
            ranking.roles[:] = [STEADY] * len(schema)
        shares = ranking.parts / (ranking.parts.sum() or 1)
        unmatched = {column.name for column in mismatches}
        found = {
            i: self._column(i, float(shares[i]), changed)
            for i, name in enumerate(self._names)
            if name not in unmatched
        }
        # Each finding, by the place of the column whose picture stands for it.
        self._shown = dict(sorted(self._grouped(found, groups), key=lambda item: -item[1].share))
        self.columns = (*mismatches, *self._shown.values())

    def profiles(self, workers: int, most: int = MOST_PICTURES) -> dict[Any, Profile]:
        """The pictures of the leading columns, by name."""
        leading = [i for i, c in self._shown.items() if c.role != STEADY or i in self._matched]
        count = min(max(len(leading), _FEWEST_PICTURES), most)
        places = [i for i in dict.fromkeys([*leading, *self._shown]) if i in self._binned]
        schema, found = self._words.schema, {}
        options = read_options(schema, workers=workers)
        for i in places[:count]:
            name, absences = self._shown[i].name, self._absences[i]
            if i in self._matched:
                profile = matched_profile(self._matched[i], absences, schema, options)
            else:
                profile = profile_of(self._binned[i], absences, self._pooled, self._words, options)
            if i >= self._width:
                profile = profile._replace(note="Along the direction of the change.")
            elif name != self._names[i]:
                profile = profile._replace(note=f"Its column {self._names[i]}. {profile.note}")
            found[name] = profile
        return found

    def _match(self) -> None:
        """Finds the leading columns whose change shows only for given values of other columns."""
        ranking = self._ranking
        left_behind = {r.columns[1] for r in ranking.relations if r.features is None}
        order = np.argsort(-ranking.parts[: self._width], kind="stable").tolist()
        wanted = [i for i in order if ranking.roles[i] == MOVED or i in left_behind]
        for i in wanted[:MOST_PICTURES]:
            # A column is not explained by its own followers, nor by one that it has explained.
            barred = {i, *(j for j, own in self._matched.items() if i in own.given)}
            others = [
                column
                for j, column in self._binned.items()
                if j < self._width and j not in barred and ranking.leaders[j] != i
            ]
            signs = ranking.signs[i]
            if i in left_behind and ranking.roles[i] != MOVED:
                signs = np.eye(len(signs))[0]
            if found := match_on_others(self._binned[i], signs, others, self._pooled):
                self._matched[i] = found

    def _conditional(self, i: int) -> str:
        """A column's change for given values of other columns, if it has such a change."""
        if (own := self._matched.get(i)) is None:
            return ""
        words = Words(self._words.schema, own.pooled)
        return words.conditional(own.column, own.feature, own.has_risen, own.given)

    def _add_fitted_parts(self, parts: Sequence[Difference]) -> None:
        """Where no simple cause was found, the fit may still know of a finer pattern."""
        for part in parts if set(self._ranking.roles) == {STEADY} else ():
            # The causes' sizes are on the scale of chi-squared, where a fitted term must pass 10.
            places = [self._names.index(name) for name in part.columns]
            self._ranking.parts[places] += 10 * part.share / len(places)

    def _combinations(self, parts: Sequence[Difference], groups: Groups) -> tuple[Combination, ...]:
        ranking, names = self._ranking, self._names
        found: dict[frozenset[Any], Combination] = {}

        def add(columns: Sequence[Any], text: str) -> None:
            own = tuple(dict.fromkeys(groups.get(name, name) for name in columns))
            found.setdefault(frozenset(own), Combination(own, text))

        for relation in sorted(ranking.relations, key=lambda relation: -relation.size):
            text = self._words.relation(relation, self._binned)
            if relation.features is None and (more := self._conditional(relation.columns[1])):
                text += f" It is, {more}."
            add([names[i] for i in relation.columns], text)
        # The ratio also needs a column's neighbours to say that the column alone was edited.
        has_cause = set(ranking.roles) != {STEADY}
        blamed = {
            n for n, role in zip(names, ranking.roles, strict=True) if role in (MOVED, COMBINED)
        }
        for part in parts:
            is_notable = len(part.columns) > 1 and part.share > _NOTABLE
            if not is_notable or (has_cause and not blamed.issuperset(part.columns)):
                continue
            if part.kind == "rule":
                add(part.columns, f"One group of rows changed its share: {part.description}.")
            elif not has_cause or (part.kind == "pair" and not ranking.relations):
                add(part.columns, f"The way that {listing(part.columns)} go together changed.")
        return tuple(found.values())

    def _column(self, i: int, share: float, changed: bool) -> ColumnChange:
        ranking, absences, words, names = self._ranking, self._absences[i], self._words, self._names
        role, signs = ranking.roles[i], ranking.signs.get(i, np.zeros(1))
        if role == STEADY and changed and share > _NOTABLE:
            role = SUSPECTED
        has_own = role in (MOVED, FOLLOWS) or (role == SUSPECTED and np.abs(signs).max() > _VISIBLE)
        if i >= self._width:
            text = words.direction(i) if has_own else ""
        elif role != STEADY and (text := self._conditional(i)):
            text = "; ".join(filter(None, [text, words.change(None, signs, absences, i)]))
        else:
            text = words.change(self._binned.get(i) if has_own else None, signs, absences, i)
        if role != FOLLOWS and (absences.gaps_changed or absences.new or absences.vanished):
            role = MOVED
        partners = [names[sum(r.columns) - i] for r in ranking.relations if i in r.columns]
        if role == COMBINED:
            text = f"goes differently with {listing(list(dict.fromkeys(partners)))}"
        new, vanished = (
            tuple(words.levels(i)[code] for code in own)
            for own in (absences.new, absences.vanished)
        )
        leader = names[ranking.leaders[i]] if role == FOLLOWS else None
        x_gaps, y_gaps = absences.gaps.tolist()
        return ColumnChange(
            names[i],
            share,
            role,
            leader,
            text,
            x_gaps,
            y_gaps,
            absences.gaps_changed,
            new,
            vanished,
        )

    def _grouped(
        self, found: dict[int, ColumnChange], groups: Groups
    ) -> list[tuple[int, ColumnChange]]:
        """One finding for each group and each other column, with the place of its picture."""
        directions = {c.name: c for i, c in found.items() if i >= self._width}
        places, members, shown = {id(c): i for i, c in found.items()}, dict[Any, list](), []
        for i, column in found.items():
            if i < self._width and column.name in groups:
                members.setdefault(groups[column.name], []).append(column)
            elif i < self._width:
                shown.append(
                    (i, column._replace(follows=groups.get(column.follows, column.follows)))
                )
        for name, own in members.items():
            change, pictured = merged(name, own, directions.get(name), groups)
            shown.append((places[id(pictured)], change))
        return shown
