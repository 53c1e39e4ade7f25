"""The fewest causes that account for the features' shifts.

A column can change in two ways. Rows may be *selected* by its value, and then all that is
correlated with it follows. Or its values may be *edited*, as by a new instrument or a broken
join, and then nothing follows. One-column tests blame the followers of a selection, and the
ratio, like any classifier, blames the neighbours of an edit. So both ways are offered, for each
column and for pairs, and the evidence chooses among them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ...engine.evidence import LEFT_OUT, Block, choose_blocks, scale_of
from .contrast import Contrast
from .features import FLAG, GAP, SHAPE, SHIFT, SPREAD, Binned

SELECTED, EDITED, LOOSENED, PAIRED = "selected", "edited", "loosened", "paired"
_TIES = "ties"  # an edit also weakens or strengthens all of a column's correlations
# Relative prior variances, for a change mostly of place, of spread, or of gaps and single values.
_PROFILES = {
    SHIFT: (1, 0.3, 0.02),
    SPREAD: (0.05, 1, 0.02),
    SHAPE: (0.02, 0.15, 0.02),
    GAP: (0.02, 0.02, 1),
    FLAG: (0.1, 0.3, 0.3),
    _TIES: (0.02, 0.5, 0.1),
}
_PRICE = 2.0  # in nats, beyond the log of the number of causes of a kind
_SIMPLER = 2.0  # what a plain trend saves: it is the commonest selection, and has no shape to pick
_LEAST_VARIANCE = 4  # times the noise: a cause must claim an effect that could be seen
_MISFIT = 0.001  # of a selection's size: what its few features fail to pass on to its followers
_ROUNDS = 6


class Candidate(NamedTuple):
    kind: str
    columns: tuple[int, ...]  # places among the binned columns
    loadings: np.ndarray  # (features, coefficients): how it moves the features' means
    profiles: np.ndarray  # (shapes, coefficients)
    price: float
    pair: int = -1


class Cause(NamedTuple):
    kind: str
    columns: tuple[int, ...]
    pair: int  # its product, if it has one
    worth: float  # its log odds, given the admitted causes
    size: float  # on the scale of chi-squared
    moves: np.ndarray  # of each feature's mean; empty unless it was admitted

    @property
    def is_admitted(self) -> bool:
        return bool(len(self.moves))


def column_profiles(kinds: Sequence[str]) -> np.ndarray:
    return np.array([_PROFILES[kind] for kind in kinds], dtype=float).T


def find_causes(columns: Sequence[Binned], contrast: Contrast, width: int) -> list[Cause]:
    """Every candidate, weighed. `width` counts the table's columns."""
    candidates = [
        *_of_columns(columns, contrast, math.log(2 * width) + _PRICE),
        *_of_pairs(contrast, math.log(max(len(contrast.forms), width) ** 2) + _PRICE),
    ]
    root = np.linalg.cholesky(contrast.noise)
    design = solve_triangular(root, np.hstack([c.loadings for c in candidates]), lower=True)
    gram, noise = design.T @ design, np.median(contrast.noise.diagonal())
    score = design.T @ solve_triangular(root, contrast.shifts, lower=True)
    causes = _weighed(candidates, design, gram, score, noise)

    # Great changes are not quite linear, and what is left over must not pass for further causes.
    selections = [cause for cause in causes if cause.kind == SELECTED and cause.is_admitted]
    slack = 1 + _MISFIT * sum(cause.size for cause in selections)
    bend = contrast.side_effects(total_moves(causes, contrast))
    bend -= contrast.side_effects(total_moves(selections, contrast))
    if slack > 1.5 or bend @ contrast.precision @ bend > 2:
        score = design.T @ solve_triangular(root, contrast.shifts - bend, lower=True)
        causes = _weighed(candidates, design, gram / slack, score / slack, noise * slack)
    return causes


def total_moves(causes: Sequence[Cause], contrast: Contrast) -> np.ndarray:
    return sum((c.moves for c in causes if c.is_admitted), np.zeros(len(contrast.shifts)))


def _weighed(
    candidates: list[Candidate],
    design: np.ndarray,
    gram: np.ndarray,
    score: np.ndarray,
    noise: float,
) -> list[Cause]:
    lowest = scale_of(_LEAST_VARIANCE * noise)

    def chosen_from(inside: Sequence[bool]) -> tuple[float, list[Cause]]:
        blocks = [
            Block(c.profiles, lowest + 4 if is_in else LEFT_OUT, 0, c.price, 1.0, lowest)
            for c, is_in in zip(candidates, inside, strict=True)
        ]
        choice, causes, first = choose_blocks(gram, score, blocks, _ROUNDS), [], 0
        for c, scale, worth in zip(candidates, choice.scales, choice.worths, strict=True):
            own = slice(first, first := first + c.loadings.shape[1])
            moves, size = np.empty(0), 2 * float(np.logaddexp(0, worth + c.price))
            if scale != LEFT_OUT:
                moves = c.loadings @ choice.coefficients[own]
                size = float(np.square(design[:, own] @ choice.coefficients[own]).sum())
            causes.append(Cause(c.kind, c.columns, c.pair, worth, size, moves))
        return choice.evidence, causes

    # A first pick may be a follower that stands between two causes, so the search also sets out
    # from every column at once, in either way.
    found = [chosen_from([c.kind == kind for c in candidates]) for kind in ("", SELECTED, EDITED)]
    return max(found, key=lambda pair: pair[0])[1]


def _of_columns(columns: Sequence[Binned], contrast: Contrast, price: float) -> Iterator[Candidate]:
    usual, form_owners = contrast.correlations[1], contrast.owners[contrast.forms]
    for i, column in enumerate(columns):
        own = np.flatnonzero(contrast.owners == i)
        profiles = column_profiles(column.kinds)
        yield Candidate(SELECTED, (i,), contrast.within[:, own], profiles, price)
        if column.kinds[0] == SHIFT:
            trend = contrast.within[:, own[:1]]
            yield Candidate(SELECTED, (i,), trend, np.ones((1, 1)), price - _SIMPLER)
        ties = [
            _on_products(contrast, a, usual[a]) for a in np.flatnonzero(form_owners == i).tolist()
        ]
        alone = np.arange(len(contrast.shifts))[:, None] == own
        profiles = column_profiles([*column.kinds, *[_TIES] * len(ties)])
        yield Candidate(EDITED, (i,), np.column_stack([alone, *ties]) * 1.0, profiles, price)
        if flags := [k for k in own if column.kinds[k - own[0]] in (FLAG, GAP)]:
            # One level or value among many may have changed alone. It pays for being picked.
            top = max(flags, key=lambda k: contrast.shifts[k] ** 2 / contrast.noise[k, k])
            choices = 1 if column.kinds[top - own[0]] == GAP else column.source.bin_count
            single = alone[:, [top - own[0]]] * 1.0
            yield Candidate(EDITED, (i,), single, np.ones((1, 1)), price + math.log(choices))
        if ties:
            yield Candidate(
                LOOSENED, (i,), np.sum(ties, axis=0)[:, None], np.ones((1, 1)), price + 1
            )


def _of_pairs(contrast: Contrast, price: float) -> Iterator[Candidate]:
    usual, form_owners = contrast.correlations[1], contrast.owners[contrast.forms]
    for pair, (a, b) in enumerate(contrast.pairs):
        own, columns = len(contrast.owners) + pair, (int(form_owners[a]), int(form_owners[b]))
        yield Candidate(PAIRED, columns, contrast.within[:, [own]], np.ones((1, 1)), price, pair)
        # Either column may have come to lean on the other, and so on all that goes with that.
        leanings = np.column_stack(
            [
                _on_products(contrast, i, usual[j] - usual[i, j] * usual[i])
                for i, j in ((a, b), (b, a))
            ]
        )
        leanings[own] = (1 - usual[a, b] ** 2) / contrast.scales[pair]
        yield Candidate(PAIRED, columns, leanings, np.eye(2) + 1e-3, price, pair)


def _on_products(contrast: Contrast, form: int, changes: np.ndarray) -> np.ndarray:
    """What `changes` in one form's correlations with each other form do to the features."""
    first, second = contrast.pairs.T
    moves = (first == form) * changes[second] + (second == form) * changes[first]
    return np.append(np.zeros(len(contrast.owners)), moves * contrast.is_strong / contrast.scales)
