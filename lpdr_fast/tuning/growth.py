"""Grows the start: screens propose terms, round after round, until the evidence stops rising."""

from collections.abc import Sequence
from dataclasses import replace
from os import environ as E
from typing import Any

import numpy as np

from ..data.prepare import Levels, Prepared
from ..engine.evidence import scale_of
from ..starts.curve import COMMON_LEVELS
from ..starts.cutting import Cutter
from ..starts.directions import Directions
from ..starts.likelihood import Pooled
from ..starts.linear import linear_terms
from ..starts.model import TermModel
from ..starts.projection import Projection
from ..starts.rare import RareLevels
from ..starts.rule import Rule
from ..starts.screens import Screens, quadratic_term
from ..starts.solver import Fit, begin, settle, step
from ..starts.term import Member, Term
from . import policy


def best(*fits: Fit) -> Fit:
    return max(fits, key=lambda fit: fit.evidence)


def settled(fit: Fit) -> Fit:
    return settle(fit, policy.SETTLED, policy.MOST_STEPS)


class Growth:
    def __init__(
        self, columns: Sequence[Prepared], stages: Sequence[Pooled], empty: TermModel
    ) -> None:
        """`stages` are ever larger subsamples."""
        self.columns, self.stages, self.empty = columns, stages, empty
        self.screens = Screens(columns, stages[0], policy.CURVE_PRICE, policy.PAIR_PRICE)
        self.linear = linear_terms(columns, policy.LINEAR_PRICE)
        self.quadratic = quadratic_term(columns, policy.QUADRATIC_PRICE)
        self.directions = None
        self.rivalled = 0.0
        self.refusals: dict[Term, float] = {}  # the screen's figure, when a term was last refused

    def asked(self, start: Any) -> Fit:
        """None, "linear" or "quadratic", whatever their worth."""
        terms: list[Term] = [*self.linear] * (start is not None) + [*self.quadratic] * (
            start == "quadratic"
        )
        return settled(
            step(begin(self.stages[-1], self.empty), [term.proposed().forced() for term in terms])
        )

    def grow(self) -> Fit:
        model = self.empty
        if not self.columns:
            return settled(begin(self.stages[-1], model))
        many = [c for c in self.columns if isinstance(c, Levels) and len(c.order) > COMMON_LEVELS]
        model = replace(
            model, rare=tuple(RareLevels.of(c, np.log(len(self.columns))) for c in many)
        )
        for rows in self.stages:
            self.refusals.clear()
            fit = self._grow_on(begin(rows, model), Cutter(self.columns, rows))
            model = fit.model
        return fit

    def without(self, fit: Fit, columns: Sequence[Prepared]) -> list[Fit]:
        """With nothing in place of the terms that lie within `columns`; and with a linear and a quadratic."""
        kept = [m for m in fit.members if not set(m.term.sources) <= set(columns)]
        bare = settled(step(begin(self.stages[-1], fit.model.with_members(kept))))
        inside = {member.term for member in bare.members}
        simple = [*self.linear, *quadratic_term(columns, policy.QUADRATIC_PRICE)]
        fuller = settled(step(bare, [term.proposed() for term in simple if term not in inside]))
        return [bare, fuller] if _has_grown(bare, fuller) else [bare]

    def relaxed(self, fit: Fit, absorbed: Sequence[Prepared]) -> Fit:
        """With the terms that came nearest to being admitted, for an idea of what is left out."""
        if not self.columns:
            return fit
        inside, here = {member.term for member in fit.members}, fit._replace(rows=self.stages[-1])
        here = here if fit.rows is self.stages[-1] else begin(self.stages[-1], fit.model)
        ranked = sorted(self.screens.ranked_curves(here), key=lambda pair: -pair[1])
        curves = [
            term for term, _ in ranked if term not in inside and term.sources[0] not in absorbed
        ]
        pairs = [
            term
            for term, _ in self.screens.ranked_pairs(here, 3)[0]
            if term not in inside and not set(term.sources) <= set(absorbed)
        ]
        terms = (
            [term for term in self.linear if term not in inside]
            + curves[: int(E.get("RC", 4))]
            + pairs[:2]
        )
        members = []
        for term in terms:
            member = term.proposed().forced()
            lowest = scale_of(
                float(E.get("FL", 1))
                * fit.dispersion
                / fit.state.weights[0].sum()
                / max(1, term.profiles[0].sum()) ** 0.5
            )
            members.append(member._replace(blocks=(member.blocks[0]._replace(lowest=lowest),)))
        fit = fit._replace(model=fit.model.with_members([m.forced() for m in fit.members]))
        return settle(
            step(
                fit
                if fit.rows is self.stages[-1]
                else begin(fit.rows, fit.model.with_members([*fit.members, *members])),
                members * (fit.rows is self.stages[-1]),
            ),
            np.inf,
            0,
        )

    def _grow_on(self, fit: Fit, cutter: Cutter) -> Fit:
        fit = step(cutter.recut(step(fit))) if fit.members else step(fit)
        rivalled = False  # since the last round that brought a term
        for round_number in range(policy.MOST_ROUNDS):
            before = fit
            fit = self._round(fit, cutter)
            has_grown = _has_grown(before, fit)
            if E.get("V"):
                print(
                    len(fit.rows),
                    round_number,
                    round(fit.evidence, 1),
                    round(fit.promise, 1),
                    [
                        (
                            m.term.kind[:4],
                            [s.column for s in m.term.sources[:3]],
                            round(m.worth) if m.worth < 1e9 else 0,
                        )
                        for m in fit.members
                    ],
                )
            # Not only last, or pairs pile up to imitate what a rival would say in one term.
            if not has_grown or round_number % 3 == 1:
                before = fit = settled(fit)
                fit = self._with_quadratic(self._with_projection(self._with_rules(fit, cutter)))
                if not (has_grown or _has_grown(before, fit)):
                    break
        return settled(fit)

    def _promising(
        self, fit: Fit, ranked: Sequence[tuple[Term, float]], count: int
    ) -> list[tuple[Term, float]]:
        inside = {member.term for member in fit.members}
        fresh = [
            (t, g) for t, g in ranked if t not in inside and g > self.refusals.get(t, -np.inf) + 2
        ]
        return sorted(fresh, key=lambda pair: -pair[1])[:count]

    def _proposing(
        self, fit: Fit, ranked: list[tuple[Term, float]], others: Sequence[Term] = ()
    ) -> Fit:
        fit = step(fit, [term.proposed() for term in [*others, *(term for term, _ in ranked)]])
        refused = {member.term for member in fit.refused}
        self.refusals |= {term: figure for term, figure in ranked if term in refused}
        return fit

    def _round(self, fit: Fit, cutter: Cutter) -> Fit:
        pairs, self.products = self.screens.ranked_pairs(fit, 3 * policy.PAIRS_PER_ROUND)
        ranked = self._promising(fit, self.screens.ranked_curves(fit), policy.CURVES_PER_ROUND)
        ranked += self._promising(
            fit, [(t, g) for t, g in pairs if g > 1.5], 2 * policy.PAIRS_PER_ROUND
        )
        ranked += [
            (t, g)
            for t, g in cutter.ranked_rules(fit, policy.RULE_SEEDS, policy.RULE_DEPTH)
            if g > -2
        ]
        inside = {member.term for member in fit.members}
        always = [
            t
            for t in self.linear + [q for q in self.quadratic if len(q.pairs) < 16]
            if t not in inside
        ]
        fit = self._proposing(fit, ranked, always + cutter.variants(fit, policy.RULE_DEPTH))
        return step(cutter.recut(fit)) if fit.promise > policy.SETTLED else fit

    def _with_quadratic(self, fit: Fit) -> Fit:
        """A wide one is costly, so it waits for what the others leave."""
        if not self.quadratic or len(self.quadratic[0].pairs) < 16 or self.products < 2.5:
            return fit
        figure = self.screens.ranked_pairs(fit, 0)[1]
        ranked = self._promising(fit, [(self.quadratic[0], figure)], int(figure > 2.5))
        return settled(self._proposing(fit, ranked)) if ranked else fit

    def _with_rules(self, fit: Fit, cutter: Cutter) -> Fit:
        """Curves and pairs that imitate a rule hide it, so rules are also grown without them."""
        rules = [member for member in fit.members if isinstance(member.term, Rule)]
        if not rules or len(rules) == len(fit.members):
            return fit
        rival = step(begin(fit.rows, fit.model.with_members(rules)))
        for left in range(policy.RULE_ROUNDS, 0, -1):
            before = rival.evidence
            found = [
                rule
                for rule, gain in cutter.ranked_rules(rival, policy.RULE_SEEDS, policy.RULE_DEPTH)
                if gain > -2
            ]
            rival = step(
                rival,
                [rule.proposed() for rule in found + cutter.variants(rival, policy.RULE_DEPTH)],
            )
            rival = step(cutter.recut(rival))
            if rival.evidence - before < max(
                policy.LEAST_GAIN, (fit.evidence - rival.evidence) / left
            ):
                break
        others = [
            m.term.proposed() for m in fit.members if not isinstance(m.term, Rule | Projection)
        ]
        if E.get("V"):
            print("   rules", left, rival.evidence)
        rival = settled(step(rival, others))
        return rival if rival.evidence > fit.evidence + policy.LEAST_GAIN else fit

    def _with_projection(self, fit: Fit) -> Fit:
        """Try a projection beside the other terms, and in their place."""
        if len(self.columns) < 2:
            return fit
        rows, options = fit.rows, [fit]
        if self.directions is None:
            self.directions = Directions(
                self.columns, rows, fit.state.log_ratio, policy.PROJECTION_PRICE
            )
        bases = [fit]
        imitators = sum(
            max(m.worth, 0) + m.term.price
            for m in fit.members
            if m.term.kind in ("pair", "quadratic", "column", "rule")
        )
        imitators += 20 * sum(m.term.kind == "direction" for m in fit.members)
        if imitators > self.rivalled * 2:
            self.rivalled = imitators
            bases.append(
                step(
                    begin(
                        rows,
                        fit.model.with_members([m for m in fit.members if m.term.kind == "plane"]),
                    )
                )
            )
        for base in bases:
            trend = fit.state.log_ratio - (0 if base is fit else base.state.log_ratio)
            if (found := self._turned(base, trend, fit.evidence - base.evidence)) is not None:
                joined = begin(rows, base.model.with_members([*base.members, found]))
                linear = [
                    m.term.proposed()
                    for m in fit.members
                    if m.term in self.linear and base is not fit
                ]
                options.append(settled(step(joined, linear)))
        if E.get("V"):
            print("   proj", [round(o.evidence) for o in options])
        return best(*options)

    def _turned(self, base: Fit, trend: np.ndarray, needed: float) -> Member | None:
        """The winner of a race between some starting directions, unless it gains far less than is `needed`."""
        directions, rest = self.directions, base.rows.offset_by(base.state)
        line = nothing = step(begin(rest, TermModel()))
        first = directions.following(rest, trend)
        for member in directions.along(first):
            line = step(begin(rest, TermModel((member,))))
            if E.get("V"):
                print("     line", line.evidence - nothing.evidence, needed)
            if line.evidence > nothing.evidence:
                line = step(step(line))
                [first] = member.term.loadings(line.members[0].coefficients)
            line = best(nothing, line)
        (second, third), bend = directions.bending(rest, line.state.weights[1])
        if E.get("V"):
            print("     bend", bend)
        racers = []
        if bend > float(E.get("B", 0.95)) * base.dispersion**0.5:
            starts = [(first, second), (first, third), (second, third), (second,)]
            racers = [
                step(begin(rest, TermModel((m,))))
                for start in starts
                for m in directions.along(*start)
            ]
        for count, turns in (4, 1), (2, 1), (1, 3):
            racers = sorted(racers, key=lambda racer: -racer.evidence)[:count]
            for _ in range(turns):
                racers = [step(racer) for racer in racers]
            if E.get("V"):
                print(
                    "     race",
                    [round(r.evidence - nothing.evidence) for r in racers],
                    round(line.evidence - nothing.evidence),
                )
        winner = best(line, *racers)
        return (
            winner.members[0]
            if winner.members
            and winner.evidence - nothing.evidence > float(E.get("ND", 0.85)) * needed
            else None
        )


def _has_grown(before: Fit, after: Fit) -> bool:
    known = {(member.term.kind, member.term.sources) for member in before.members}
    is_new = any((member.term.kind, member.term.sources) not in known for member in after.members)
    return is_new and after.evidence > before.evidence + policy.LEAST_GAIN
