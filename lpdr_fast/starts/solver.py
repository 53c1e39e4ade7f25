"""The one solver: a Newton step on all terms, within which the evidence picks and shrinks them."""

from collections.abc import Sequence
from dataclasses import replace
from os import environ as E
from typing import NamedTuple

import numpy as np

from ..data.units import dispersion
from ..engine.evidence import LEFT_OUT, VARIANCES, Block, Choice, choose_blocks, scale_of
from .likelihood import Pooled, State
from .model import TermModel
from .term import Member

_TOP = len(VARIANCES) - 1
_INTERCEPT = Block(np.ones((1, 1)), _TOP, 0, -np.inf, 1.0, _TOP, _TOP)
_ROUNDS = 3  # of visits to every term, within a step
_LEAST_CHANGE = 0.03  # in evidence: less is not worth the sweep
_HALVINGS = 12


class Fit(NamedTuple):
    rows: Pooled
    model: TermModel
    state: State
    evidence: float = -np.inf  # Laplace's approximation, less the terms' prices
    promise: float = np.inf  # the fall in loss that the last step expected
    freedom: float = 0.0  # what the loss gains by chance
    covariance: np.ndarray = np.zeros((1, 1))
    dispersion: float = 1.0  # of a typical coefficient
    refused: tuple[Member, ...] = ()  # in the last step, each with its worth

    @property
    def members(self) -> tuple[Member, ...]:
        return self.model.members


def begin(rows: Pooled, model: TermModel) -> Fit:
    return Fit(rows, model, rows.at(model))


def step(fit: Fit, proposals: Sequence[Member] = (), *, chooses: bool = True) -> Fit:
    """Unless it `chooses`, the members and their penalties stay as they are."""
    fit = _with_rare_levels(fit)
    rows, model = fit.rows, fit.model
    wide = model.with_members([*model.members, *proposals]) if proposals else model
    before, (gram, pull) = wide.coefficients, rows.sums(wide.design, fit.state)
    blocks = [_INTERCEPT, *(block for member in wide.members for block in member.blocks)]
    sizes = [block.profiles.shape[1] for block in blocks]
    if not rows.is_plain:
        noise = np.split(rows.noise(wide.design, fit.state), np.cumsum(sizes)[:-1], axis=1)
        blocks = [
            block._replace(dispersion=dispersion(*(sums * block.profiles[0]), rows.weights))
            for block, sums in zip(blocks, noise, strict=True)
        ]
    first = 1
    for member in wide.members:
        own = slice(first, first := first + len(member.coefficients))
        member.term.steady(member, gram[own, own], pull[own])
    score = pull + np.einsum("ij,j->i", gram, before)
    choice = _choose(gram, score, blocks, len(proposals), chooses)
    share = 1.0
    for halvings in range(_HALVINGS):
        # The loadings of a projection that is still flat feel only their prior, so they stay.
        move = (choice.coefficients - before) * ((gram.diagonal() > 0) | ~choice.kept)
        slope, bend = float(pull @ move), float(np.einsum("i,ij,j", move, gram, move))
        moved, refused = _moved(wide, blocks, choice, before + share * move, chooses)
        state = rows.at(moved)
        # The step stands if the loss fell about as its quadratic model said.
        if state.loss - fit.state.loss <= -share * slope + 0.9 * share**2 * bend + 0.1:
            break
        if chooses and not proposals:  # penalties that were chosen by that model are suspect too
            chooses, choice = False, _choose(gram, score, blocks, 0, False)
        else:
            share /= 2
    if E.get("W"):
        print(
            "      ",
            len(rows),
            len(before),
            halvings,
            round(slope, 1),
            round(bend, 1),
            round(state.loss, 1),
            round(0.5 * choice.precision @ (before + share * move) ** 2, 1),
            choice.scales[:5],
            choice.shapes[:5],
        )
    factors = np.repeat([block.dispersion for block in blocks], sizes)[choice.kept]
    precision, after = choice.precision[choice.kept], (before + share * move)[choice.kept]
    used = 1 - precision * choice.covariance.diagonal()
    typical = float(used @ factors / used.sum()) if used.sum() > 0.1 else float(factors[0])
    prices = sum(member.term.price for member in moved.members)
    evidence = -(state.loss + 0.5 * precision @ after**2) / typical - choice.log_determinant / 2
    evidence += sum(levels.evidence for levels in moved.rare) - prices
    is_whole = len(after) == len(moved.coefficients)
    return Fit(
        rows,
        moved,
        state,
        float(evidence),
        bend / (2 * typical) if is_whole else np.inf,
        float(used @ factors) + sum(levels.freedom for levels in moved.rare),
        choice.covariance * np.sqrt(np.outer(factors, factors)),
        typical,
        refused,
    )


def _choose(
    gram: np.ndarray, score: np.ndarray, blocks: list[Block], proposed: int, chooses: bool
) -> Choice:
    choice = choose_blocks(gram, score, blocks, _ROUNDS * chooses, _LEAST_CHANGE)
    if proposed and len(blocks) > 4:
        # Members that imitate a newcomer would keep it out, so the newcomers also go first.
        known = len(blocks) - proposed
        afresh = [b if b.price == -np.inf else b._replace(scale=LEFT_OUT) for b in blocks]
        all_in = blocks[:known] + [
            b._replace(scale=scale_of(0.5)) if b.profiles.shape[1] <= int(E.get("ALLIN", 1)) else b
            for b in blocks[known:]
        ]
        for other in [afresh] * int(E.get("AF", 1)) * (known > 1) + [all_in] * int(E.get("AI", 1)):
            rival = choose_blocks(gram, score, other, _ROUNDS, _LEAST_CHANGE)
            choice = rival if rival.evidence > choice.evidence + _LEAST_CHANGE else choice
    return choice


def _moved(
    wide: TermModel, blocks: list[Block], choice: Choice, coefficients: np.ndarray, chose: bool
) -> tuple[TermModel, tuple[Member, ...]]:
    """The model at these coefficients, and the members that it has refused.

    After a halved step, one that is on its way out still has a value. It stays for now.
    """
    members, refused, k, first = [], [], 1, 1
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
        else:
            refused.append(moved)
        k, first = k + count, first + len(own)
    return replace(wide, members=tuple(members), intercept=float(coefficients[0])), tuple(refused)


def _with_rare_levels(fit: Fit) -> Fit:
    rows, model, state = fit.rows, fit.model, fit.state
    for place, levels in enumerate(model.rare):
        factor = 1.0
        if not rows.is_plain:
            factor = dispersion(*rows.level_noise(levels.column, state), rows.weights)
        refitted = levels.refitted(rows.level_sums(place, levels.column, state), factor)
        if refitted.freedom or levels.freedom:
            model = replace(model, rare=(*model.rare[:place], refitted, *model.rare[place + 1 :]))
            state = rows.at(model)
    return fit._replace(model=model, state=state)


def settle(fit: Fit, tolerance: float, most_steps: int) -> Fit:
    """Step until one promises less than `tolerance`."""
    for _ in range(most_steps):
        if fit.promise < tolerance:
            break
        fit = step(fit)
    while len(fit.covariance) != len(fit.model.coefficients):
        fit = step(fit, chooses=False)
    return fit
