"""Proposes rules from histograms of the residuals, and moves the cuts of those in the model.

A set of rows is ranked by the gain in log likelihood that a step on it would bring, to second
order: score^2 / (2 curvature), once the intercept has been allowed for.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from ..data.clusters import row_keys
from ..data.prepare import Circular, Levels, Prepared
from ..engine.terms.cuts import best_cuts
from .likelihood import Likelihood
from .rule import Cut, Rule, numeric_cut
from .solver import TermFit
from .term import FittedTerm

_DISTINCT_CUTS = 200  # A cut's penalty counts no more places, since close ones are nearly the same.
_LEVEL_RIDGE = 5.0  # It is added to each level's curvature, so that rare ones do not rank first.
_STEP_RIDGE = 2.0  # It is added to the curvature of a step, as in the kernel for numeric cuts.
_RAMP_QUANTILES = np.array([0.1, 0.9])  # A cut is soft between these quantiles of its posterior.
# These are added to the degrees of freedom of Pearson's dispersion. In a smaller table, rules can
# fit every cell at little cost.
_EXTRA_CELLS = 500

Cuts = dict[int, Cut]  # The keys are positions in `CutSearch.columns`.


class _Candidate(NamedTuple):
    cuts: Cuts
    net_gain: float  # This is the predicted gain, less the cuts' penalties.


class CutSearch:
    """Searches for rules on some rows, whose columns it bins once.

    Its methods pass around `derivatives`: each row's curvature and score, over the dispersion.
    """

    def __init__(self, columns: Sequence[Prepared], rows: Likelihood) -> None:
        # One cut cannot part a circle, so the steps of a periodic column are left to grids.
        columns = [column for column in columns if not isinstance(column, Circular)]
        self.columns, self.rows = columns, rows
        self.positions = {column: i for i, column in enumerate(columns)}
        self.bins = np.empty((len(columns), len(rows)), dtype=np.uint16)
        for bins, column in zip(self.bins, columns, strict=True):
            bins[:] = column.bins(rows.columns)
        self.bin_counts = np.array([column.bin_count for column in columns])
        distinct_cuts = np.clip(self.bin_counts - 2, 1, _DISTINCT_CUTS)
        self.penalties = math.log(len(columns) or 1) + np.log(distinct_cuts)
        self.is_categorical = np.array([isinstance(column, Levels) for column in columns])

    def new_rules(self, fit: TermFit, seeds: int, most_cuts: int, least: float) -> list[Rule]:
        """Returns the rules with a net gain above `least`, among those that it grows.

        They are grown one cut at a time, from both sides of the best few single cuts, the `seeds`.
        """
        if not self.columns:
            return []
        derivatives = fit.state.weights / self._dispersion(fit)
        singles = self._extensions(derivatives, {}, seeds)
        candidates = list(singles)
        for single in singles:
            flipped = {i: cut.flipped() for i, cut in single.cuts.items()}
            for cuts in single.cuts, flipped:
                for _ in range(min(most_cuts, len(self.columns)) - 1):
                    candidates.append(self._lengthened(derivatives, cuts))
                    cuts = candidates[-1].cuts
        distinct = {_key(cuts): cuts for cuts, net_gain in candidates if net_gain > least}
        return [Rule(list(cuts.values())) for cuts in distinct.values()]

    def variants(self, fit: TermFit, most_cuts: int) -> list[Rule]:
        """Returns the model's rules with one cut dropped, added or replaced."""
        dispersion = self._dispersion(fit)
        variants, known = [], set()
        for fitted in fit.fitted_terms:
            if not isinstance(rule := fitted.term, Rule):
                continue
            cuts = {self.positions[cut.column]: cut for cut in rule.cuts}
            known.add(_key(cuts))
            # A rule that does not stand out from the scatter between cells is not worth varying.
            if (fitted.net_gain + rule.penalty) * fit.dispersion < rule.penalty * dispersion:
                continue
            derivatives = fit.state.weights / dispersion
            variants += self._variants_of(cuts, fitted.coefficients[0], derivatives, most_cuts)
        distinct = {_key(cuts): cuts for cuts in variants}
        return [Rule(list(cuts.values())) for key, cuts in distinct.items() if key not in known]

    def _variants_of(
        self, cuts: Cuts, height: float, derivatives: np.ndarray, most_cuts: int
    ) -> list[Cuts]:
        """Returns the variants of one rule. It changes the scores in `derivatives`."""
        # To first order, the scores are put back to what they would be without the rule.
        curvature, score = derivatives
        inside = np.prod([cut.inside.take(self.bins[i]) for i, cut in cuts.items()], axis=0)
        score += curvature * height * (inside - np.average(inside, weights=curvature))
        shorter = [_without(cuts, i) for i in cuts] if len(cuts) > 1 else []
        can_grow = len(cuts) < min(most_cuts, len(self.columns))
        stems = [cuts, *shorter] if can_grow else shorter
        longer = [each for stem in stems for each in self._extensions(derivatives, stem, 2)]
        return shorter + [candidate.cuts for candidate in longer if candidate.net_gain > 0]

    @cached_property
    def _cells(self) -> np.ndarray:
        """Returns a number for each row, which equal rows of either sample share."""
        return np.unique(row_keys(self.rows.columns), return_inverse=True)[1]

    def _dispersion(self, fit: TermFit) -> float:
        """Returns the dispersion of the rows, or Pearson's between the cells if that is greater.

        Where each cell of a table has an effect of its own, large counts would make any set of
        cells a rule. So, as in a quasi-likelihood, a rule must stand out from that scatter.
        """
        curvature, score = (np.bincount(self._cells, values) for values in fit.state.weights)
        pearson = (score**2 / (curvature + fit.dispersion)).sum()
        return max(fit.dispersion, float(pearson) / (len(score) + _EXTRA_CELLS))

    def _extensions(
        self, derivatives: np.ndarray, cuts: Cuts, count: int, wanted: np.ndarray | None = None
    ) -> list[_Candidate]:
        """Returns the `count` best ways to add one cut, on a `wanted` column or any unused one."""
        if wanted is None:
            wanted = np.delete(np.arange(len(self.columns)), list(cuts))
        totals = float(derivatives[0].sum()) + 1e-300, float(derivatives[1].sum())
        is_inside = np.ones(len(self.rows), bool)
        for i, cut in cuts.items():
            is_inside &= cut.is_inside.take(self.bins[i])
        [rows] = is_inside.nonzero()
        at_rows = derivatives.take(rows, axis=1) if cuts else derivatives
        histograms, best = best_cuts(
            self.bins, self.bin_counts, wanted, rows, at_rows, totals, self.rows.workers
        )
        net_gains = best[:, 0] - self.penalties[wanted]
        subsets = {}
        for k in self.is_categorical[wanted].nonzero()[0]:
            curvature, score = histograms[k, : 2 * self.bin_counts[wanted[k]]].reshape(-1, 2).T
            subsets[k], net_gains[k] = self._best_subset(wanted[k], curvature, score, totals)

        candidates, paid = [], sum(cut.penalty for cut in cuts.values())
        # Gains are rounded, so that the order of a sum cannot break a tie.
        for k in np.argsort(-net_gains.round(6), kind="stable")[:count]:
            i = int(wanted[k])
            if k in subsets:
                cut = subsets[k]
            else:
                _, first_above, is_above, if_missing = best[k]
                edge = max(int(first_above) - 1, 0)
                cut = numeric_cut(
                    self.columns[i], (edge, edge), bool(is_above), if_missing, self.penalties[i]
                )
            candidates.append(_Candidate(cuts | {i: cut}, float(net_gains[k]) - paid))
        return candidates

    def _best_subset(
        self, i: int, curvature: np.ndarray, score: np.ndarray, totals: tuple[float, float]
    ) -> tuple[Cut, float]:
        """Returns the best subset of a column's levels, and its net gain.

        The levels are ranked by their estimated effects, and a subset is a run from either end.
        Its penalty counts all the subsets of its size.
        """
        total_curvature, total_score = totals
        levels = len(score)
        score = score - curvature * (total_score / total_curvature)
        order = np.argsort(score / (curvature + _LEVEL_RIDGE), kind="stable")
        orders, sizes = np.array([order, order[::-1]]), np.arange(1, levels)
        inside = curvature[orders].cumsum(1)[:, :-1]
        scores = score[orders].cumsum(1)[:, :-1]
        information = inside * (1 - inside / total_curvature) + _STEP_RIDGE
        penalties = math.log(len(self.columns)) - betaln(sizes + 1, levels - sizes + 1)
        net_gains = scores**2 / (2 * information) - penalties
        end, last = divmod(int(net_gains.round(6).argmax()), levels - 1)
        chosen = np.zeros(levels)
        chosen[orders[end, : last + 1]] = 1
        return Cut(self.columns[i], chosen, float(penalties[last])), float(net_gains[end, last])

    def _lengthened(self, derivatives: np.ndarray, cuts: Cuts) -> _Candidate:
        """Adds the best further cut, and then moves each earlier one to its best place."""
        [best] = self._extensions(derivatives, cuts, 1)
        for i in cuts:
            [best] = self._extensions(derivatives, _without(best.cuts, i), 1, np.array([i]))
        return best

    def recut(self, fit: TermFit) -> TermFit:
        """Replaces each cut by its posterior under the exact loss, with all else held fixed.

        It returns the same object if the model has no rule.
        """
        if not any(isinstance(term, Rule) for term in fit.terms):
            return fit
        log_ratio = fit.state.log_ratio.copy()
        fitted_terms = [
            self._recut(fitted, fitted.term, log_ratio) if isinstance(fitted.term, Rule) else fitted
            for fitted in fit.fitted_terms
        ]
        model = fit.model.with_terms(fitted_terms)
        return fit._replace(model=model, state=fit.rows.at(model))

    def _recut(self, fitted: FittedTerm, rule: Rule, log_ratio: np.ndarray) -> FittedTerm:
        """Returns one rule with new cuts, and updates `log_ratio` in place to match."""
        cuts, height = list(rule.cuts), float(fitted.coefficients[0])
        bins = [self.bins[self.positions[cut.column]] for cut in cuts]
        inside = [cut.inside.take(row_bins) for cut, row_bins in zip(cuts, bins, strict=True)]
        log_ratio -= height * np.prod(inside, axis=0)
        for k, cut in enumerate(cuts):
            others = np.prod([np.ones(len(log_ratio)), *inside[:k], *inside[k + 1 :]], axis=0)
            [rows] = others.nonzero()
            if_outside = log_ratio[rows]
            if_inside = if_outside + height * others[rows]
            gains = self.rows.losses(if_outside, rows) - self.rows.losses(if_inside, rows)
            by_bin = np.bincount(bins[k][rows], gains, len(cut.inside))
            cuts[k] = _posterior_cut(cut, by_bin / fitted.blocks[0].dispersion)
            inside[k] = cuts[k].inside.take(bins[k])
        log_ratio += height * np.prod(inside, axis=0)
        return fitted._replace(term=Rule(cuts))


def _posterior_cut(cut: Cut, gains: np.ndarray) -> Cut:
    """Returns the soft cut, given the log likelihood that each bin would gain by being inside."""
    if isinstance(cut.column, Levels):
        prior = (cut.inside.sum() + 1) / (len(gains) + 2)
        return cut._replace(inside=expit(gains + math.log(prior / (1 - prior))).round(3))
    below = np.append(0, gains[1:-1].cumsum())
    log_likelihood = -below if cut.is_above else below
    cumulative = np.exp(log_likelihood - log_likelihood.max()).cumsum()
    # The small factor keeps rounding from deciding where a quantile falls exactly on an edge.
    first, last = cumulative.searchsorted(_RAMP_QUANTILES * cumulative[-1] * (1 + 1e-9)).tolist()
    if_missing = float(expit(gains[0]).round(3)) if cut.column.has_gaps else 0.0
    return numeric_cut(cut.column, (first, last), cut.is_above, if_missing, cut.penalty)


def _without(cuts: Cuts, i: int) -> Cuts:
    return {j: cut for j, cut in cuts.items() if j != i}


def _key(cuts: Cuts) -> frozenset:
    """Returns a key that is equal for rules that hold the same bins, however soft their cuts."""
    return frozenset((i, cut.is_inside.tobytes()) for i, cut in cuts.items())
