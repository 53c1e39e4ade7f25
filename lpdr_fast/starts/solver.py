"""Fits a sum of terms by Newton's method, and selects the terms within each step.

A step expands the loss to second order. In that ridge regression the marginal likelihood has a
closed form, which picks each term's prior variance and leaves out the terms that do not gain their
penalty. The evidence of the result is Laplace's approximation,

    -(loss + c' P c / 2) / dispersion - log det(I + P^-1 G) / 2 - the terms' penalties,

where c are the coefficients, P is their prior precision, and G is the Gram matrix.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.variance import dispersion
from ..engine.terms.evidence import (
    INTERCEPT,
    LEFT_OUT,
    ROUNDS,
    BlockChoice,
    RidgeBlock,
    choose_blocks,
    scale_of,
)
from .likelihood import Likelihood, ModelAtRows
from .model import TermModel
from .term import FittedTerm, Term

_MOST_HALVINGS = 12
# A step stands if the loss is no higher than its expansion would be with this many times the
# curvature, give or take so many nats.
_CURVATURE_SLACK = 1.8
_LOSS_SLACK = 0.1
_RULE_PRIOR = scale_of(0.5)  # Proposed rules begin at this variance, if they begin in the model.


class TermFit(NamedTuple):
    """A model on some rows, with what the last Newton step learned about it.

    Before the first step, the last four fields hold only placeholders.
    """

    rows: Likelihood
    model: TermModel
    state: ModelAtRows
    evidence: float = -np.inf
    predicted_decrease: float = np.inf  # The last step expected the loss to fall by this much.
    edf: float = 0.0  # The effective degrees of freedom are each counted times their dispersion.
    covariance: np.ndarray = np.zeros((1, 1))  # This is the coefficients' posterior covariance.

    @property
    def dispersion(self) -> float:
        return self.rows.dispersion

    @property
    def fitted_terms(self) -> tuple[FittedTerm, ...]:
        return self.model.fitted_terms

    @property
    def terms(self) -> list[Term]:
        return [fitted.term for fitted in self.fitted_terms]

    def gain_of(self, fitted: FittedTerm) -> float:
        """Returns the evidence that one of its terms brings, before the penalty.

        A term that is forced in has an infinite net gain, so the loss serves as a cap.
        """
        return fitted.term.penalty + min(fitted.net_gain, self.state.loss)


class _NewtonSystem(NamedTuple):
    """The expansion of the loss about a model, which includes any proposed terms."""

    model: TermModel
    coefficients: np.ndarray
    blocks: list[RidgeBlock]
    gram: np.ndarray
    score: np.ndarray
    score_at_zero: np.ndarray  # The expansion has this score where all coefficients are zero.
    workers: int


def begin(rows: Likelihood, model: TermModel) -> TermFit:
    """Returns a fit that has taken no step yet."""
    return TermFit(rows, model, rows.at(model))


def begin_with(fit: TermFit, kept: Sequence[FittedTerm]) -> TermFit:
    """Begins again with only some of a fit's terms. The intercept takes up the others' mean."""
    rows, model = fit.rows, fit.model.with_terms(kept)
    lost = np.average(fit.state.log_ratio - rows.log_ratio(model))
    reduced = begin(rows, replace(model, intercept=model.intercept + float(lost)))
    if reduced.state.loss <= rows.null_loss:
        return reduced
    # Terms can cancel each other, so those that are left may be worse than none.
    zeroed = tuple(fitted.zeroed() for fitted in kept)
    return begin(rows, replace(model, intercept=0.0, fitted_terms=zeroed))


def step(
    fit: TermFit,
    proposals: Sequence[FittedTerm] = (),
    *,
    selects: bool = True,
    is_checked: bool = True,
) -> TermFit:
    """Returns the fit after one Newton step, in which the `proposals` may enter.

    Unless it `selects`, the terms and their priors stay as they are. If it `is_checked`, the step
    is halved until the loss falls as it should. Otherwise the loss is not computed again.
    """
    fit = _with_rare_levels_refitted(fit, is_checked)
    system = _newton_system(fit, proposals)
    choice = _select(system, len(proposals), selects)
    length, state = 1.0, fit.state
    for _ in range(_MOST_HALVINGS):
        # The loadings of a projection that is still zero feel only their prior, so they must stay.
        can_move = (system.gram.diagonal() > 0) | ~choice.kept
        move = (choice.coefficients - system.coefficients) * can_move
        slope = float(system.score @ move)
        curvature = float(np.einsum("i,ij,j", move, system.gram, move))
        coefficients = system.coefficients + length * move
        model = _model_at(system, choice, coefficients, selects)
        if not is_checked:
            break
        state = fit.rows.at(model)
        allowed = -length * slope + _CURVATURE_SLACK / 2 * length**2 * curvature + _LOSS_SLACK
        if state.loss - fit.state.loss <= allowed:
            break
        if selects and not proposals:
            # The expansion was poor, so the priors that it chose are suspect too.
            selects = False
            choice = _select(system, 0, selects)
        else:
            length /= 2
    moved = TermFit(fit.rows, model, state)
    return _with_posterior(moved, system.blocks, choice, coefficients, curvature / 2)


def _newton_system(fit: TermFit, proposals: Sequence[FittedTerm]) -> _NewtonSystem:
    rows = fit.rows
    model = fit.model.with_terms([*fit.fitted_terms, *proposals]) if proposals else fit.model
    gram, score = rows.newton_sums(model, fit.state)
    blocks = [INTERCEPT, *(block for fitted in model.fitted_terms for block in fitted.blocks)]
    if not rows.is_plain:
        stops = np.cumsum([block.profiles.shape[1] for block in blocks])
        noises = np.split(rows.noise(model.design, fit.state), stops[:-1], axis=1)
        blocks = [
            block._replace(dispersion=dispersion(noise * block.profiles[0], rows.weights))
            for block, noise in zip(blocks, noises, strict=True)
        ]
    first = 1
    for fitted in model.fitted_terms:
        span = slice(first, first + len(fitted.coefficients))
        fitted.term.constrain_step(fitted, gram[span, span], score[span])
        first = span.stop
    coefficients = model.coefficients
    score_at_zero = score + np.einsum("ij,j->i", gram, coefficients)
    return _NewtonSystem(model, coefficients, blocks, gram, score, score_at_zero, rows.workers)


def _select(system: _NewtonSystem, proposed: int, selects: bool) -> BlockChoice:
    """Returns the priors of most evidence, and the solution under them.

    The last `proposed` blocks are new. The search changes one block at a time, so terms that are
    already in can keep out a better one that they imitate. It therefore also begins from no terms,
    and from all the proposed rules at once.
    """
    blocks = system.blocks
    known = len(blocks) - proposed
    beginnings = [blocks]
    if proposed and known > 2:
        beginnings.append(
            [
                block if block.penalty == -np.inf else block._replace(scale=LEFT_OUT)
                for block in blocks
            ]
        )
    is_new_rule = [i >= known and block.profiles.shape[1] == 1 for i, block in enumerate(blocks)]
    if sum(is_new_rule) > 1:
        beginnings.append(
            [
                block._replace(scale=_RULE_PRIOR) if is_rule else block
                for block, is_rule in zip(blocks, is_new_rule, strict=True)
            ]
        )
    rounds = ROUNDS if selects else 0
    return choose_blocks(system.gram, system.score_at_zero, beginnings, rounds, system.workers)


def _model_at(
    system: _NewtonSystem, choice: BlockChoice, coefficients: np.ndarray, selected: bool
) -> TermModel:
    """Returns the model with these coefficients, and without the terms that were left out."""
    kept = []
    first_block = first = 1  # The intercept comes before the terms.
    for fitted in system.model.fitted_terms:
        values = coefficients[first : first + len(fitted.coefficients)]
        blocks = tuple(
            system.blocks[i]._replace(scale=choice.scales[i], shape=choice.shapes[i])
            for i in range(first_block, first_block + len(fitted.blocks))
        )
        net_gain = choice.worths[first_block] if selected else fitted.net_gain
        if blocks[0].scale != LEFT_OUT:
            kept.append(FittedTerm(fitted.term, values, blocks, net_gain))
        elif values.any():
            # After a halved step, a term on its way out still has a value, so it stays for now.
            kept.append(FittedTerm(fitted.term, values, fitted.blocks, net_gain))
        first_block += len(blocks)
        first += len(values)
    return replace(system.model, fitted_terms=tuple(kept), intercept=float(coefficients[0]))


def _with_posterior(
    fit: TermFit,
    blocks: list[RidgeBlock],
    choice: BlockChoice,
    coefficients: np.ndarray,
    decrease: float,
) -> TermFit:
    """Returns a fit that has just moved, with its evidence, edf and covariance filled in.

    `decrease` is what the full step predicted, before any allowance for the dispersion.
    """
    model = fit.model
    sizes = [block.profiles.shape[1] for block in blocks]
    dispersions = np.repeat([block.dispersion for block in blocks], sizes)[choice.kept]
    precision, kept = choice.precision[choice.kept], coefficients[choice.kept]
    edfs = 1 - precision * choice.covariance.diagonal()
    ridge_loss = fit.state.loss + 0.5 * precision @ kept**2
    evidence = -ridge_loss / fit.dispersion - choice.log_determinant / 2
    penalties = sum(fitted.term.penalty for fitted in model.fitted_terms)
    evidence += sum(effects.evidence for effects in model.sparse_effects) - penalties
    # While a term is on its way out, the fit must not seem to have converged.
    is_leaving = len(kept) != len(model.coefficients)
    return fit._replace(
        evidence=float(evidence),
        predicted_decrease=np.inf if is_leaving else decrease / dispersions.min(),
        edf=float(edfs @ dispersions) + sum(effects.edf for effects in model.sparse_effects),
        covariance=choice.covariance * np.sqrt(np.outer(dispersions, dispersions)),
    )


def _with_rare_levels_refitted(fit: TermFit, is_checked: bool) -> TermFit:
    """Returns the fit after the rare levels of each column have taken a step of their own."""
    rows, model, state = fit.rows, fit.model, fit.state
    for i, levels in enumerate(model.rare):
        level_dispersion = 1.0
        if not rows.is_plain:
            level_dispersion = dispersion(rows.level_noise(levels.column, state), rows.weights)
        refitted = levels.refitted(rows.level_sums(i, levels.column, state), level_dispersion)
        if refitted.edf or levels.edf:
            model = replace(model, rare=(*model.rare[:i], refitted, *model.rare[i + 1 :]))
            if is_checked:
                state = rows.at(model)
    return fit._replace(model=model, state=state)


def iterate(fit: TermFit, tolerance: float, most_steps: int, target: float = -np.inf) -> TermFit:
    """Takes Newton steps until one predicts or brings a gain below `tolerance`.

    It stops early if an evidence of `target` is out of reach.
    """
    for _ in range(most_steps):
        if fit.predicted_decrease < tolerance or fit.evidence + 2 * fit.predicted_decrease < target:
            break
        before = fit.evidence
        fit = step(fit)
        if abs(fit.evidence - before) < tolerance * min(_least_relative_dispersion(fit), 1):
            fit = fit._replace(predicted_decrease=0.0)
    return with_full_covariance(fit)


def _least_relative_dispersion(fit: TermFit) -> float:
    """Returns the least dispersion of any term, over that of the rows.

    A term that acts on rows of small weight hardly moves the loss, and needs a finer tolerance.
    """
    by_term = (fitted.blocks[0].dispersion for fitted in fit.fitted_terms)
    return min(by_term, default=1.0) / fit.dispersion


def with_full_covariance(fit: TermFit) -> TermFit:
    """Returns a fit whose covariance covers all its terms, even one that was on its way out."""
    while len(fit.covariance) != len(fit.model.coefficients):
        fit = step(fit, selects=False)
    return fit
