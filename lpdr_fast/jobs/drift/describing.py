"""Works out what a report says of each column, and which pictures it shows. No fit is needed."""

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
from .features import table_features
from .findings import COMBINED, FOLLOWS, MOVED, STEADY, SUSPECTED, ColumnChange, Combination
from .groups import Groups, group_finding, with_directions
from .matching import Matched, match_on_others
from .pooled import PooledRows
from .profiles import matched_profile, profile_of
from .ranking import rank_columns
from .wording import Words

_MOST_PICTURES, _FEWEST_PICTURES = 8, 2
_NOTABLE_SHARE = 0.15  # A column, or a part of the fit, is worth a mention above this share.
_SUSPECTED_Z = 2.5  # A suspected change is put into words above this many standard errors.
_FITTED_SIZE = 10  # A term of the fit has at least about this size, on the scale of chi-squared.


class Description:
    """What changed between two samples, which must have been read with a level for every label.

    `changed` says whether the samples differ as a whole, and `parts` are the parts of a fit, if
    there is one. The attribute `columns` begins with the `mismatches`, and goes on with the most
    responsible columns. Methods know a column by its place. The places after the table's own
    columns belong to the directions of groups.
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
        self._width = len(schema)
        pooled = PooledRows.of(samples)
        features = table_features(schema, pooled)
        schema, pooled, features = with_directions(schema, pooled, features, groups)
        self._schema, self._pooled = schema, pooled
        self._features = {column.place: column for column in features}
        self._names = list(schema.names or schema.labels)
        self._words = Words(schema, pooled)
        self._absences = find_absences(schema, pooled)
        self._ranking = ranking = rank_columns(features, pooled, len(schema))
        self._matched: dict[int, Matched] = {}
        self.combinations: tuple[Combination, ...] = ()
        if changed:
            self._match()
            self.combinations = self._combinations(parts, groups)
            if not self._has_cause:
                self._credit_fitted_parts(parts)
        else:
            ranking.roles[:] = [STEADY] * len(schema)

        shares = ranking.contributions / (ranking.contributions.sum() or 1)
        mismatched = {column.name for column in mismatches}
        findings = {
            place: self._finding(place, float(shares[place]), changed)
            for place, name in enumerate(self._names)
            if name not in mismatched
        }
        grouped = self._grouped(findings, groups)
        self._findings = dict(sorted(grouped.items(), key=lambda item: -item[1].share))
        self.columns = (*mismatches, *self._findings.values())

    def profiles(self, workers: int, most: int = _MOST_PICTURES) -> dict[Any, Profile]:
        """Returns the pictures of the leading columns, by name."""
        findings, schema = self._findings, self._schema
        leading = [i for i, c in findings.items() if c.role != STEADY or i in self._matched]
        count = min(max(len(leading), _FEWEST_PICTURES), most)
        places = [i for i in dict.fromkeys([*leading, *findings]) if i in self._features]
        options = read_options(schema, workers=workers)
        profiles = {}
        for place in places[:count]:
            name, absences = findings[place].name, self._absences[place]
            if place in self._matched:
                profile = matched_profile(self._matched[place], absences, schema, options)
            else:
                profile = profile_of(self._features[place], absences, self._words, options)
            if self._is_direction(place):
                profile = profile._replace(note="Along the direction of the change.")
            elif name != self._names[place]:
                profile = profile._replace(note=f"Its column {self._names[place]}. {profile.note}")
            profiles[name] = profile
        return profiles

    @property
    def _has_cause(self) -> bool:
        return any(role != STEADY for role in self._ranking.roles)

    def _is_direction(self, place: int) -> bool:
        return place >= self._width

    def _match(self) -> None:
        """Finds the leading columns whose change shows only for given values of other columns."""
        ranking = self._ranking
        left_behind = {r.columns[1] for r in ranking.relations if r.features is None}
        order = np.argsort(-ranking.contributions[: self._width], kind="stable").tolist()
        wanted = [i for i in order if ranking.roles[i] == MOVED or i in left_behind]
        for place in wanted[:_MOST_PICTURES]:
            # A column is not explained by its own followers, nor by one that it has explained.
            barred = {place, *(j for j, matched in self._matched.items() if place in matched.given)}
            others = [
                column
                for j, column in self._features.items()
                if not self._is_direction(j) and j not in barred and ranking.leaders[j] != place
            ]
            z_scores = ranking.z_scores[place]
            if ranking.roles[place] != MOVED:  # It failed to follow, so its first feature tells.
                z_scores = np.eye(len(z_scores))[0]
            match = match_on_others(self._features[place], z_scores, others, self._pooled)
            if match is not None:
                self._matched[place] = match

    def _conditional_text(self, place: int) -> str:
        """Describes a column's change for given values of other columns, if it has one."""
        matched = self._matched.get(place)
        if matched is None:
            return ""
        return Words(self._schema, matched.pooled).conditional_change(matched)

    def _credit_fitted_parts(self, parts: Sequence[Difference]) -> None:
        """Credits the columns of the fit's parts, which may hold a pattern that no cause does."""
        for part in parts:
            places = [self._names.index(name) for name in part.columns]
            self._ranking.contributions[places] += _FITTED_SIZE * part.share / len(places)

    def _combinations(self, parts: Sequence[Difference], groups: Groups) -> tuple[Combination, ...]:
        """Returns a sentence for each set of columns whose relation changed."""
        ranking, names = self._ranking, self._names
        combinations: dict[frozenset[Any], Combination] = {}

        def add(columns: Sequence[Any], text: str) -> None:
            shown = tuple(dict.fromkeys(groups.get(name, name) for name in columns))
            combinations.setdefault(frozenset(shown), Combination(shown, text))

        for relation in sorted(ranking.relations, key=lambda relation: -relation.size):
            if relation.features is None:
                detail = self._conditional_text(relation.columns[1])
                text = self._words.failure_to_follow(relation, detail)
            else:
                text = self._words.correlation_change(relation, self._features)
            add([names[place] for place in relation.columns], text)
        # The fit needs a column's neighbours to say that the column alone was edited. So where
        # there are causes, a part of the fit counts only if they blame all of its columns.
        blamed = {names[i] for i, role in enumerate(ranking.roles) if role in (MOVED, COMBINED)}
        for part in parts:
            is_notable = len(part.columns) > 1 and part.share > _NOTABLE_SHARE
            if not is_notable or (self._has_cause and not blamed.issuperset(part.columns)):
                continue
            if part.kind == "rule":
                add(part.columns, f"One group of rows changed its share: {part.description}.")
            elif not self._has_cause or (part.kind == "pair" and not ranking.relations):
                add(part.columns, f"The way that {listing(part.columns)} go together changed.")
        return tuple(combinations.values())

    def _finding(self, place: int, share: float, changed: bool) -> ColumnChange:
        absences, levels = self._absences[place], self._words.levels(place)
        role = self._ranking.roles[place]
        if role == STEADY and changed and share > _NOTABLE_SHARE:
            role = SUSPECTED
        description = self._change_text(place, role)
        if role != FOLLOWS and (absences.missing_changed or absences.new or absences.vanished):
            role = MOVED
        if role == COMBINED:
            description = f"goes differently with {listing(self._partners(place))}"
        new_missing, old_missing = absences.missing_shares.tolist()
        return ColumnChange(
            name=self._names[place],
            share=share,
            role=role,
            follows=self._names[self._ranking.leaders[place]] if role == FOLLOWS else None,
            description=description,
            numerator_gaps=new_missing,
            denominator_gaps=old_missing,
            gaps_changed=absences.missing_changed,
            new_levels=tuple(levels[code] for code in absences.new),
            vanished_levels=tuple(levels[code] for code in absences.vanished),
        )

    def _change_text(self, place: int, role: str) -> str:
        """Describes how a column's own distribution changed."""
        words, absences = self._words, self._absences[place]
        z_scores = self._ranking.z_scores.get(place, np.zeros(1))
        is_visible = role == SUSPECTED and np.abs(z_scores).max() > _SUSPECTED_Z
        has_changed = role in (MOVED, FOLLOWS) or is_visible
        if self._is_direction(place):
            return words.direction_change(place) if has_changed else ""
        if role != STEADY and place in self._matched:
            return "; ".join([self._conditional_text(place), *words.absences(place, absences)])
        if has_changed:
            return words.change(self._features[place], z_scores, absences)
        return "; ".join(words.absences(place, absences))

    def _partners(self, place: int) -> list[Any]:
        """Returns the names of the columns whose relation to this one changed."""
        pairs = [r.columns for r in self._ranking.relations if place in r.columns]
        return list(dict.fromkeys(self._names[j] for pair in pairs for j in pair if j != place))

    def _grouped(
        self, findings: dict[int, ColumnChange], groups: Groups
    ) -> dict[int, ColumnChange]:
        """Merges each group's findings. The keys are the places of the columns to picture."""
        grouped, directions = {}, {}
        members: dict[Any, list[ColumnChange]] = {}
        for place, finding in findings.items():
            if self._is_direction(place):
                directions[finding.name] = finding
            elif finding.name in groups:
                members.setdefault(groups[finding.name], []).append(finding)
            else:
                leader = groups.get(finding.follows, finding.follows)
                grouped[place] = finding._replace(follows=leader)
        # A direction may share its name with a member, so findings are told apart by identity.
        places = {id(finding): place for place, finding in findings.items()}
        for name, of_group in members.items():
            finding, pictured = group_finding(name, of_group, directions.get(name), groups)
            grouped[places[id(pictured)]] = finding
        return grouped
