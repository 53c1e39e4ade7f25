"""The one solver: a Newton step on all terms, within which the evidence picks and shrinks them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..data.variance import dispersion
from ..engine.evidence import (
    INTERCEPT,
    LEAST_CHANGE,
    LEFT_OUT,
    ROUNDS,
    Block,
    Choice,
    choose_blocks,
    scale_of,
)
from .likelihood import Likelihood, State
from .model import TermModel
from .term import Member, Term

_HALVINGS = 12
_RULE_SCALE = scale_of(0.5)


class Fit(NamedTuple):
    rows: Likelihood
    model: TermModel
    state: State
    evidence: float = -np.inf  # Laplace's approximation, less the terms' prices
    predicted_decrease: float = np.inf  # the fall in loss that the last step expected
    edf: float = 0.0  # what the loss gains by chance
    covariance: np.ndarray = np.zeros((1, 1))

    @property
    def dispersion(self) -> float:
        return self.rows.dispersion

    @property
    def least_dispersion(self) -> float:
        """Of any term, in the evidence's unit. Rows of faint weight hardly move the loss."""
        return min((m.blocks[0].dispersion for m in self.members), default=1.0) / self.dispersion

    @property
    def members(self) -> tuple[Member, ...]:
        return self.model.members

    @property
    def terms(self) -> list[Term]:
        return [member.term for member in self.members]


def begin(rows: Likelihood, model: TermModel) -> Fit:
    return Fit(rows, model, rows.at(model))


def begin_with(fit: Fit, members: Sequence[Member]) -> Fit:
    """Only some of its members. Terms can cancel, so these may have to start from 0."""
    rows, model = fit.rows, fit.model.with_members(members)
    lost = np.average(fit.state.log_ratio - model.logarithm.values(rows.columns, rows.workers)[0])
    kept = begin(rows, replace(model, intercept=model.intercept + float(lost)))
    if kept.state.loss <= rows.null_loss:
        return kept
    return begin(
        rows, replace(model, intercept=0.0, members=tuple(m.term.flattened(m) for m in members))
    )


def step(
    fit: Fit, proposals: Sequence[Member] = (), *, chooses: bool = True, is_checked: bool = True
) -> Fit:
    """Unless it `chooses`, the members and their penalties stay as they are.

    Unless it `is_checked`, the loss is not computed again, and the step stands in any case.
    """
    fit = _with_rare_levels(fit, is_checked)
    rows, model = fit.rows, fit.model
    wide = model.with_members([*model.members, *proposals]) if proposals else model
    before, (gram, score) = wide.coefficients, rows.sums(wide.design, fit.state)
    blocks = [INTERCEPT, *(block for member in wide.members for block in member.blocks)]
    sizes = [block.profiles.shape[1] for block in blocks]
    if not rows.is_plain:
        noise = np.split(rows.noise(wide.design, fit.state), np.cumsum(sizes)[:-1], axis=1)
        blocks = [
            block._replace(dispersion=dispersion(sums * block.profiles[0], rows.weights))
            for block, sums in zip(blocks, noise, strict=True)
        ]
    first = 1
    for member in wide.members:
        own = slice(first, first := first + len(member.coefficients))
        member.term.add_penalty(member, gram[own, own], score[own])
    right_side = score + np.einsum("ij,j->i", gram, before)
    choice = _choose(gram, right_side, blocks, len(proposals), chooses)
    share = 1.0
    for _ in range(_HALVINGS):
        # The loadings of a projection that is still flat feel only their prior, so they stay.
        move = (choice.coefficients - before) * ((gram.diagonal() > 0) | ~choice.kept)
        slope, bend = float(score @ move), float(np.einsum("i,ij,j", move, gram, move))
        moved = _moved(wide, blocks, choice, before + share * move, chooses)
        state = rows.at(moved) if is_checked else fit.state
        # The step stands if the loss fell about as its quadratic model said.
        if (
            not is_checked
            or state.loss - fit.state.loss <= -share * slope + 0.9 * share**2 * bend + 0.1
        ):
            break
        if chooses and not proposals:  # penalties that were chosen by that model are suspect too
            chooses, choice = False, _choose(gram, right_side, blocks, 0, False)
        else:
            share /= 2
    factors = np.repeat([block.dispersion for block in blocks], sizes)[choice.kept]
    precision, after = choice.precision[choice.kept], (before + share * move)[choice.kept]
    used = 1 - precision * choice.covariance.diagonal()
    prices = sum(member.term.price for member in moved.members)
    evidence = (
        -(state.loss + 0.5 * precision @ after**2) / rows.dispersion - choice.log_determinant / 2
    )
    evidence += sum(own.evidence for own in moved.sparse) - prices
    is_whole = len(after) == len(moved.coefficients)
    return Fit(
        rows,
        moved,
        state,
        float(evidence),
        bend / (2 * factors.min()) if is_whole else np.inf,
        float(used @ factors) + sum(own.edf for own in moved.sparse),
        choice.covariance * np.sqrt(np.outer(factors, factors)),
    )


def _choose(
    gram: np.ndarray, right_side: np.ndarray, blocks: list[Block], proposed: int, chooses: bool
) -> Choice:
    """The last `proposed` blocks are new. Members may imitate one, so other orders are tried."""
    known, orders = len(blocks) - proposed, [blocks]
    if proposed and known > 2:
        orders.append([b if b.price == -np.inf else b._replace(scale=LEFT_OUT) for b in blocks])
    singles = [i >= known and block.profiles.shape[1] == 1 for i, block in enumerate(blocks)]
    if sum(singles) > 1:
        orders.append(
            [
                b._replace(scale=_RULE_SCALE) if single else b
                for b, single in zip(blocks, singles, strict=True)
            ]
        )
    choices = (choose_blocks(gram, right_side, order, ROUNDS * chooses) for order in orders)
    return reduce(lambda a, b: b if b.evidence > a.evidence + LEAST_CHANGE else a, choices)


def _moved(
    wide: TermModel, blocks: list[Block], choice: Choice, coefficients: np.ndarray, chose: bool
) -> TermModel:
    """The model at these coefficients, without the members that were refused.

    After a halved step, one that is on its way out still has a value. It stays for now.
    """
    members, k, first = [], 1, 1
    for member in wide.members:
        own, count = coefficients[first : first + len(member.coefficients)], len(member.blocks)
        chosen = tuple(
            blocks[i]._replace(scale=choice.scales[i], shape=choice.shapes[i])
            for i in range(k, k + count)
        )
        moved = Member(member.term, own, chosen, choice.worths[k] if chose else member.worth)
        if chosen[0].scale != LEFT_OUT:
            members.append(moved)
        elif own.any():
            members.append(moved._replace(blocks=member.blocks))
        k, first = k + count, first + len(own)
    return replace(wide, members=tuple(members), intercept=float(coefficients[0]))


def _with_rare_levels(fit: Fit, is_checked: bool) -> Fit:
    rows, model, state = fit.rows, fit.model, fit.state
    for place, levels in enumerate(model.rare):
        factor = 1.0
        if not rows.is_plain:
            factor = dispersion(rows.level_noise(levels.column, state), rows.weights)
        refitted = levels.refitted(rows.level_sums(place, levels.column, state), factor)
        if refitted.edf or levels.edf:
            model = replace(model, rare=(*model.rare[:place], refitted, *model.rare[place + 1 :]))
            state = rows.at(model) if is_checked else state
    return fit._replace(model=model, state=state)


def settle(fit: Fit, tolerance: float, most_steps: int, target: float = -np.inf) -> Fit:
    """Step until one promises or brings under `tolerance`, or `target` is out of reach."""
    for _ in range(most_steps):
        if fit.predicted_decrease < tolerance or fit.evidence + 2 * fit.predicted_decrease < target:
            break
        before, fit = fit, step(fit)
        if abs(fit.evidence - before.evidence) < tolerance * min(fit.least_dispersion, 1):
            fit = fit._replace(predicted_decrease=0.0)
    while len(fit.covariance) != len(fit.model.coefficients):
        fit = step(fit, chooses=False)
    return fit
