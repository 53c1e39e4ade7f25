"""Other accounts of what a start has found: many small terms can imitate one large one."""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import Prepared
from ..starts.cutting import CutSearch
from ..starts.directions import Directions
from ..starts.model import TermModel
from ..starts.projection import Projection
from ..starts.rule import Rule
from ..starts.solver import Fit, begin, begin_with, settle, step
from ..starts.term import Member, Term
from . import policy


def best(*fits: Fit) -> Fit:
    return max(fits, key=lambda fit: fit.evidence)


def least_gain(fit: Fit) -> float:
    """What is worth having, beside the error that so many coefficients bring in any case."""
    return policy.LEAST_GAIN + policy.GAIN_PER_EDF * fit.edf / fit.dispersion


def settled(fit: Fit, target: float = -np.inf) -> Fit:
    return settle(fit, policy.SETTLED * least_gain(fit), policy.MOST_STEPS, target)


def proposed_rules(fit: Fit, cutter: CutSearch) -> list[Term]:
    ranked = cutter.ranked_rules(fit, policy.RULE_SEEDS, policy.RULE_DEPTH, -policy.SCREEN_MARGIN)
    return [*ranked, *cutter.variants(fit, policy.RULE_DEPTH)]


def rules_alone(fit: Fit, cutter: CutSearch) -> Fit:
    """Grow the rules alone, for as long as they may catch up; then offer the other terms again."""
    rules = [member for member in fit.members if isinstance(member.term, Rule)]
    others = [m for m in fit.members if not isinstance(m.term, Rule | Projection)]
    if not rules or all(member.term.kind == "linear" for member in others):
        return fit
    rival = step(begin_with(fit, rules))
    for left in range(policy.RULE_ROUNDS, 0, -1):
        before = rival.evidence
        rival = step(rival, [rule.proposed() for rule in proposed_rules(rival, cutter)])
        rival = step(cutter.recut(rival))
        if rival.evidence - before < max(policy.LEAST_GAIN, (fit.evidence - rival.evidence) / left):
            break
    if (
        rival.evidence
        < fit.evidence
        - (1 - policy.RULE_SHARE) * (rival.rows.null_loss - fit.state.loss) / fit.dispersion
    ):
        return fit
    rival = settled(step(rival, [member.term.proposed() for member in others]), fit.evidence)
    return rival if rival.evidence > fit.evidence + policy.LEAST_GAIN else fit


class ProjectionSearch:
    """Tries a projection beside a start's terms, and in their place."""

    def __init__(self, columns: Sequence[Prepared], linear: list[Term]) -> None:
        self.columns, self.linear = columns, linear
        self._directions: Directions | None = None
        self._imitated = 0.0  # the worth of the terms that one last tried to replace

    def with_projection(self, fit: Fit) -> Fit:
        if len(self.columns) < 2:
            return fit
        rows, bases, options = fit.rows, [fit], [fit]
        if self._directions is None:
            self._directions = Directions(
                self.columns, rows, fit.state.log_ratio, policy.PROJECTION_PRICE
            )
        planes = [member for member in fit.members if member.term.kind == "plane"]
        imitators = [m for m in fit.members if m.term.kind not in ("plane", "linear")]
        worth = sum(min(member.worth, fit.state.loss) + member.term.price for member in imitators)
        if worth > 2 * self._imitated:
            self._imitated = worth
            bases.append(step(begin_with(fit, planes)))
        for base in bases:
            trend = fit.state.log_ratio - (0 if base is fit else base.state.log_ratio)
            for found in _turned(self._directions, base, trend, fit.evidence - base.evidence):
                joined = begin(rows, base.model.with_members([*base.members, found]))
                linear = [t.proposed() for t in self.linear if t in fit.terms and base is not fit]
                options.append(settled(step(joined, linear), fit.evidence))
        return best(*options)


def _turned(
    directions: Directions, base: Fit, trend: np.ndarray, needed: float
) -> tuple[Member, ...]:
    """The winner of a race between some directions, unless it gains far less than `needed`."""
    rest = base.rows.offset_by(base.state)

    def flat(*loadings: np.ndarray) -> list[Fit]:
        return [step(begin(rest, TermModel((member,)))) for member in directions.along(*loadings)]

    line = nothing = step(begin(rest, TermModel()))
    first = directions.following(rest, trend)
    for found in flat(first) if base.members or needed else []:
        if found.evidence > nothing.evidence:
            line = best(nothing, found := step(step(found)))
            [first] = directions.terms[0].loadings(found.members[0].coefficients)
    (second, third), bend = directions.bending(rest, line.state.weights[1])
    racers = []
    if bend > policy.CLEAR_BEND * base.dispersion**0.5:
        racers = flat(first, second) + flat(first, third) + flat(second, third) + flat(second)
    for count, turns in policy.RACE:
        racers = sorted(racers, key=lambda racer: -racer.evidence)[:count]
        for _ in range(turns):
            racers = [step(racer) for racer in racers]
    winner = best(line, *racers)
    return (
        winner.members if winner.evidence - nothing.evidence > policy.RIVAL_SHARE * needed else ()
    )
