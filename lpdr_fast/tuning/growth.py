"""Grows the start: screens propose terms, round after round, until the evidence stops rising."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..data.prepare import Levels, Numbers, Prepared
from ..engine.evidence import scale_of
from ..starts.curve import COMMON_LEVELS, Curve, Ends
from ..starts.cutting import CutSearch
from ..starts.likelihood import Likelihood
from ..starts.linear import linear_terms
from ..starts.model import TermModel
from ..starts.rare import RareLevels
from ..starts.screens import Screens, quadratic_term
from ..starts.solver import Fit, begin, begin_with, settle, step
from ..starts.term import Term
from . import policy
from .rivals import ProjectionSearch, least_gain, proposed_rules, rules_alone, settled

Ranked = list[tuple[Term, float]]  # each with its screen's figure


class Growth:
    def __init__(
        self, columns: Sequence[Prepared], stages: Sequence[Likelihood], empty: TermModel
    ) -> None:
        """`stages` are ever larger subsamples."""
        self.columns, self.empty = columns, empty
        self.screens = Screens(columns, stages[0], policy.CURVE_PRICE, policy.PAIR_PRICE)
        self.linear: list[Term] = [*linear_terms(columns, policy.LINEAR_PRICE)]
        linear = empty.with_members([term.proposed() for term in self.linear])
        self.stages = [rows.measured(linear) for rows in stages]
        self.quadratic: list[Term] = [*quadratic_term(columns, policy.QUADRATIC_PRICE)]
        self._small = [t for t in self.quadratic if t.profiles.shape[1] < policy.SMALL_TERM]
        self._refusals: dict[Term, float] = {}  # the screen's figure, when a term was last refused

    def asked(self, start: Any) -> Fit:
        """None, "linear" or "quadratic", whatever their worth."""
        terms = self.linear * (start is not None) + self.quadratic * (start == "quadratic")
        return settled(
            step(begin(self.stages[-1], self.empty), [t.proposed().forced() for t in terms])
        )

    def grow(self) -> Fit:
        if not self.columns:
            return self.asked(None)
        many = [c for c in self.columns if isinstance(c, Levels) and len(c.order) > COMMON_LEVELS]
        price = math.log(len(self.columns)) + policy.CURVE_PRICE
        model = replace(self.empty, rare=tuple(RareLevels.of(column, price) for column in many))
        projections = ProjectionSearch(self.columns, self.linear)
        for rows in self.stages:
            self._refusals.clear()
            fit = self._grow_on(begin(rows, model), CutSearch(self.columns, rows), projections)
            model = fit.model
        return fit

    def _grow_on(self, fit: Fit, cutter: CutSearch, projections: ProjectionSearch) -> Fit:
        if fit.members or fit.model.given_column >= 0:
            fit = step(fit)
            fit = step(recut) if (recut := cutter.recut(fit)) is not fit else fit
        for round_number in range(policy.MOST_ROUNDS):
            before, fit = fit, self._round(fit, cutter)
            if (
                fit.evidence < before.evidence
            ):  # a hard step was cut short, so its score is not yet in
                fit = settled(fit)
            is_done = not has_grown(before, fit)
            if is_done or round_number % policy.RIVAL_EVERY == 1:
                before = fit = settled(fit)
                fit = self._with_quadratic(projections.with_projection(rules_alone(fit, cutter)))
                if is_done and not has_grown(before, fit):
                    break
        return settled(fit)

    def _promising(self, fit: Fit, ranked: Ranked, count: int) -> Ranked:
        """A term that was refused comes up again only once its screen's figure has risen."""
        fresh = [
            (term, figure)
            for term, figure in ranked
            if figure > self._refusals.get(term, -math.inf) + policy.SCREEN_MARGIN
            and term not in fit.terms
        ]
        return sorted(fresh, key=lambda pair: -pair[1])[:count]

    def _proposing(self, fit: Fit, ranked: Ranked, others: Iterable[Term] = ()) -> Fit:
        terms = [
            term
            for term in dict.fromkeys([*others, *(term for term, _ in ranked)])
            if term not in fit.terms
        ]
        if not terms and fit.predicted_decrease < policy.SETTLED:
            return fit
        fit = step(fit, [term.proposed() for term in terms])
        self._refusals |= {term: figure for term, figure in ranked if term not in fit.terms}
        return fit

    def _round(self, fit: Fit, cutter: CutSearch) -> Fit:
        pairs = self.screens.ranked_pairs(fit, 3 * policy.PAIRS_PER_ROUND)[0]
        ranked = self._promising(fit, self.screens.ranked_curves(fit), policy.CURVES_PER_ROUND)
        ranked += self._promising(
            fit, [pair for pair in pairs if pair[1] > 1.5], policy.PAIRS_PER_ROUND
        )
        others = proposed_rules(fit, cutter)
        ranked += self._promising(fit, self.screens.pairs_under(fit.terms), policy.PAIRS_PER_ROUND)
        if ranked or others or not fit.members:
            others += self.linear + self._small
        fit = self._proposing(fit, ranked, others)
        recut = cutter.recut(fit)
        return step(recut) if fit.predicted_decrease > least_gain(fit) or recut is not fit else fit

    def _with_quadratic(self, fit: Fit) -> Fit:
        """A wide one is costly, so it waits for what the other terms leave."""
        if self._small or not self.quadratic:
            return fit
        figure = self.screens.ranked_pairs(fit, 0)[1]
        ranked = self._promising(
            fit, [(self.quadratic[0], figure)], int(figure > policy.CLEAR_PRODUCTS)
        )
        return settled(self._proposing(fit, ranked))

    def without(self, fit: Fit, columns: Sequence[Prepared]) -> list[Fit]:
        """With nothing for the terms within `columns`; and with a linear and a quadratic."""
        kept = [member for member in fit.members if not set(member.term.sources) <= set(columns)]
        bare = settled(step(begin_with(fit, kept)))
        simple = [*self.linear, *quadratic_term(columns, policy.QUADRATIC_PRICE)]
        if (sets := math.comb(len(self.columns), len(columns))) > 1:
            # A slope in these columns alone does not pay for the idle ones.
            simple += linear_terms(columns, policy.LINEAR_PRICE + math.log(sets))
        fuller = settled(step(bare, [term.proposed() for term in simple if term not in bare.terms]))
        return [bare, fuller] if has_grown(bare, fuller) else [bare]

    def with_nearly_admitted(self, fit: Fit, absorbed: Sequence[Prepared]) -> Fit:
        """With the terms that came nearest to being admitted, for an idea of what is left out.

        The `absorbed` columns have a local fit to tell that.
        """
        if not self.columns:
            return fit

        def nearly_admitted(ranked: Ranked, count: int) -> list[Term]:
            terms = [term for term, _ in sorted(ranked, key=lambda pair: -pair[1])]
            return [t for t in terms if t not in fit.terms and not set(t.sources) <= set(absorbed)][
                :count
            ]

        terms = nearly_admitted([(term, 0) for term in self.linear], len(self.linear))
        terms += (
            curves := nearly_admitted(
                self.screens.ranked_curves(fit), policy.NEARLY_ADMITTED_CURVES
            )
        )
        terms += nearly_admitted(self.screens.ranked_pairs(fit, 3)[0], policy.NEARLY_ADMITTED_PAIRS)
        noise = policy.NEARLY_ADMITTED_SIZE * fit.dispersion / fit.state.weights[0].sum()
        members = [
            term.proposed().forced(scale_of(noise / term.profiles[0].sum() ** 0.5))
            for term in terms
        ]
        # Waves level off towards the ends, so they cannot doubt the slope at a hard edge.
        bent = [term.sources[0] for term in [*curves, *fit.terms] if isinstance(term, Curve)]
        members += [
            Ends(column).proposed().forced(scale_of(noise * policy.NEARLY_ADMITTED_ENDS))
            for column in dict.fromkeys(bent)
            if isinstance(column, Numbers) and column.has_edge and column not in absorbed
        ]
        fit = fit._replace(
            model=fit.model.with_members([member.forced() for member in fit.members])
        )
        return settle(step(fit, members, is_checked=fit.rows is self.stages[-1]), math.inf, 0)


def has_grown(before: Fit, after: Fit) -> bool:
    known = {(term.kind, term.sources) for term in before.terms}
    is_new = any((term.kind, term.sources) not in known for term in after.terms)
    return is_new and after.evidence > before.evidence + least_gain(after)
