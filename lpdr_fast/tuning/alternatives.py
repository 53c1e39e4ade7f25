"""Alternative starts, in which rules or one projection replace the many terms that imitate them.

A stepwise search cannot reach these by itself, since each would have to displace several terms at
once.
"""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import Prepared
from ..starts.cutting import CutSearch
from ..starts.directions import Directions
from ..starts.likelihood import Likelihood
from ..starts.model import TermModel
from ..starts.projection import Projection
from ..starts.rule import Rule
from ..starts.solver import TermFit, begin, begin_with, step
from ..starts.term import FittedTerm, Term
from . import policy
from .convergence import converged


def _best(*fits: TermFit) -> TermFit:
    return max(fits, key=lambda fit: fit.evidence)


def proposed_rules(fit: TermFit, cuts: CutSearch) -> list[Term]:
    """Returns the new rules that nearly gain their penalty, and variants of the model's."""
    new = cuts.new_rules(fit, policy.RULE_SEEDS, policy.MOST_RULE_CUTS, -policy.SCREEN_MARGIN)
    return [*new, *cuts.variants(fit, policy.MOST_RULE_CUTS)]


def with_rules_first(fit: TermFit, cuts: CutSearch) -> TermFit:
    """Grows a fit's rules alone, and then offers the other terms again. Returns the better fit."""
    rules = [fitted for fitted in fit.fitted_terms if isinstance(fitted.term, Rule)]
    others = [term for term in fit.terms if not isinstance(term, Rule | Projection)]
    if not rules or all(term.kind == "linear" for term in others):
        return fit
    alternative = step(begin_with(fit, rules))
    for rounds_left in range(policy.RULE_ROUNDS, 0, -1):
        before = alternative.evidence
        proposals = [rule.proposed() for rule in proposed_rules(alternative, cuts)]
        alternative = step(cuts.recut(step(alternative, proposals)))
        pace_needed = (fit.evidence - alternative.evidence) / rounds_left
        if alternative.evidence - before < max(policy.LEAST_GAIN, pace_needed):
            break
    gain = (fit.rows.null_loss - fit.state.loss) / fit.dispersion
    if alternative.evidence < fit.evidence - (1 - policy.RULES_GAIN_SHARE) * gain:
        return fit
    alternative = converged(step(alternative, [term.proposed() for term in others]), fit.evidence)
    return alternative if alternative.evidence > fit.evidence + policy.LEAST_GAIN else fit


class ProjectionSearch:
    """Tries a projection beside a start's terms, and in their place."""

    def __init__(self, columns: Sequence[Prepared], linear: list[Term]) -> None:
        self.columns, self.linear = columns, linear
        self._directions: Directions | None = None
        self._gain_last_tried = 0.0  # The terms that it last tried to replace had this gain.

    def with_projection(self, fit: TermFit) -> TermFit:
        """Returns the fit, or one with a further projection if that has more evidence."""
        if len(self.columns) < 2:
            return fit
        if self._directions is None:
            trend = fit.state.log_ratio
            self._directions = Directions(self.columns, fit.rows, trend, policy.PROJECTION_PENALTY)
        candidates = [fit]
        beside = _best_projection(self._directions, fit, fit.state.log_ratio, 0.0)
        if beside is not None:
            candidates.append(_joined(fit, beside, [], fit.evidence))

        # Replacing the terms is costly, so it is tried again only once their gain has doubled.
        replaceable = [f for f in fit.fitted_terms if f.term.kind not in ("plane", "linear")]
        gain = sum(map(fit.gain_of, replaceable))
        if gain > 2 * self._gain_last_tried:
            self._gain_last_tried = gain
            base = step(begin_with(fit, [f for f in fit.fitted_terms if f.term.kind == "plane"]))
            trend = fit.state.log_ratio - base.state.log_ratio
            instead = _best_projection(self._directions, base, trend, fit.evidence - base.evidence)
            if instead is not None:
                linear = [term.proposed() for term in self.linear if term in fit.terms]
                candidates.append(_joined(base, instead, linear, fit.evidence))
        return _best(*candidates)


def _joined(
    base: TermFit, projection: FittedTerm, proposals: list[FittedTerm], target: float
) -> TermFit:
    """Fits a projection jointly with the terms of `base`, for as long as it may reach `target`."""
    model = base.model.with_terms([*base.fitted_terms, projection])
    return converged(step(begin(base.rows, model), proposals), target)


def _best_projection(
    directions: Directions, base: TermFit, trend: np.ndarray, needed: float
) -> FittedTerm | None:
    """Returns the best of a few projections, each fitted roughly to what `base` leaves.

    One begins along the `trend` in log r, and others where the residuals curve most. It returns
    None if the best gains far less than the evidence that is `needed`.
    """
    rows = base.rows.offset_by(base.state)
    line = nothing = step(begin(rows, TermModel()))
    first = directions.of_trend(rows, trend)
    if base.fitted_terms or needed:  # Otherwise the trend is flat.
        for begun in _begun(directions, rows, [(first,)]):
            if begun.evidence > nothing.evidence:
                turned = step(step(begun))
                line = _best(nothing, turned)
                [first] = directions.line.loadings(turned.fitted_terms[0].coefficients)

    (second, third), hessian_ratio = directions.of_curvature(rows, line.state.weights[1])
    racers = []
    if hessian_ratio > policy.LEAST_HESSIAN_RATIO * base.dispersion**0.5:
        spans = [(first, second), (first, third), (second, third), (second,)]
        racers = _begun(directions, rows, spans)
    for count, steps in policy.PROJECTION_HEATS:
        racers = sorted(racers, key=lambda racer: -racer.evidence)[:count]
        for _ in range(steps):
            racers = [step(racer) for racer in racers]

    winner = _best(line, *racers)
    gain = winner.evidence - nothing.evidence
    if winner.fitted_terms and gain > policy.PROJECTION_GAIN_SHARE * needed:
        return winner.fitted_terms[0]
    return None


def _begun(
    directions: Directions, rows: Likelihood, spans: Sequence[tuple[np.ndarray, ...]]
) -> list[TermFit]:
    """Returns a projection after one step for each span of directions, unless they coincide."""
    projections = [directions.projection_along(*span) for span in spans]
    return [step(begin(rows, TermModel((p,)))) for p in projections if p is not None]
