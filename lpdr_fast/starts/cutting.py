"""Proposes rules from histograms of the residuals, and moves the cuts of those that are in."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import betaln, expit

from ..data.clusters import row_keys
from ..data.prepare import Circular, Levels, Prepared
from ..engine.cuts import best_cuts
from .likelihood import Likelihood
from .rule import Cut, Rule, numeric_cut
from .solver import Fit
from .term import Member

_PLACES = 200  # about so many cuts of one column are really different
_SHRINKAGE = 5.0  # curvature added to each level, so that rare ones do not lead the order
_RAMP = np.array([0.1, 0.9])  # the quantiles of a cut's posterior between which it is soft
_FEW_CELLS = 500  # added to a table's own: rules can fit each cell of a smaller one at little cost

Cuts = dict[int, Cut]  # by their column's place


class CutSearch:
    def __init__(self, columns: Sequence[Prepared], rows: Likelihood) -> None:
        # One cut cannot part a circle, so the steps of a periodic column are left to grids.
        columns = [column for column in columns if not isinstance(column, Circular)]
        self.columns, self.rows = columns, rows
        self.places = {column: i for i, column in enumerate(columns)}
        self.bins = np.empty((len(columns), len(rows)), dtype=np.uint16)
        for bins, column in zip(self.bins, columns, strict=True):
            bins[:] = column.bins(rows.columns)
        self.sizes = np.array([column.bin_count for column in columns])
        self.prices = math.log(len(columns) or 1) + np.log(np.clip(self.sizes - 2, 1, _PLACES))
        self.is_categorical = np.array([isinstance(column, Levels) for column in columns])

    @cached_property
    def _cells(self) -> np.ndarray:
        """Equal rows, of either sample, have the same number."""
        return np.unique(row_keys(self.rows.columns), return_inverse=True)[1]

    def _scatter(self, fit: Fit) -> float:
        """The dispersion of the rows, or that between the cells if it is greater.

        Where each cell of a table has an effect of its own, large counts would make any set of
        cells a rule. As in a quasi-likelihood, a rule must stand out from Pearson's dispersion.
        """
        curvature, score = (np.bincount(self._cells, own) for own in fit.state.weights)
        misfit = (score**2 / (curvature + fit.dispersion)).sum()
        return max(fit.dispersion, float(misfit) / (len(score) + _FEW_CELLS))

    def _best(
        self, weights: np.ndarray, cuts: Cuts, wanted: np.ndarray, count: int
    ) -> list[tuple[Cuts, float]]:
        """The best ways to add a cut on one of the `wanted` columns, each with its gain."""
        totals, inside = (
            (float(weights[0].sum()) + 1e-300, float(weights[1].sum())),
            np.ones(len(self.rows), bool),
        )
        for i, cut in cuts.items():
            inside &= (cut.inside > 0.5).take(self.bins[i])
        rows = inside.nonzero()[0]
        own = weights.take(rows, axis=1) if cuts else weights
        sums, found = best_cuts(self.bins, self.sizes, wanted, rows, own, totals, self.rows.workers)
        gains, subsets = found[:, 0] - self.prices[wanted], {}
        for k in self.is_categorical[wanted].nonzero()[0]:
            curvature, score = sums[k, : 2 * self.sizes[wanted[k]]].reshape(-1, 2).T
            subsets[k], gains[k] = self._best_subset(wanted[k], curvature, score, totals)
        options, paid = [], sum(cut.price for cut in cuts.values())
        for k in np.argsort(-gains.round(6), kind="stable")[:count]:
            i, (_, first, is_above, takes_gaps) = int(wanted[k]), found[k]
            edge = max(int(first) - 1, 0)
            cut = subsets.get(k) or numeric_cut(
                self.columns[i], (edge, edge), bool(is_above), takes_gaps, self.prices[i]
            )
            options.append((cuts | {i: cut}, float(gains[k]) - paid))
        return options

    def _best_subset(
        self, i: int, curvature: np.ndarray, score: np.ndarray, totals: tuple[float, float]
    ) -> tuple[Cut, float]:
        """A subset of the levels pays for all others of its size."""
        size, score = len(score), score - curvature * (totals[1] / totals[0])
        order = np.argsort(score / (curvature + _SHRINKAGE), kind="stable")
        orders, taken = np.array([order, order[::-1]]), np.arange(1, size)
        inside, score_sums = curvature[orders].cumsum(1)[:, :-1], score[orders].cumsum(1)[:, :-1]
        prices = math.log(len(self.columns)) - betaln(taken + 1, size - taken + 1)
        gains = score_sums**2 / (2 * inside * (1 - inside / totals[0]) + 4) - prices
        side, last = divmod(int(gains.round(6).argmax()), size - 1)
        chosen = np.zeros(size)
        chosen[orders[side, : last + 1]] = 1
        return Cut(self.columns[i], chosen, float(prices[last])), float(gains[side, last])

    def _lengthened(self, weights: np.ndarray, cuts: Cuts) -> tuple[Cuts, float]:
        """With the best further cut, and then each earlier one in its best place."""
        every = np.arange(len(self.columns))
        [(cuts, gain)] = self._best(weights, cuts, np.delete(every, list(cuts)), 1)
        for i in list(cuts)[:-1]:
            [(cuts, gain)] = self._best(weights, _without(cuts, i), every[i : i + 1], 1)
        return cuts, gain

    def ranked_rules(self, fit: Fit, count: int, depth: int, least: float) -> list[Rule]:
        """Grown from each side of the best single cuts, if they promise more than `least`."""
        if not self.columns:
            return []
        weights = fit.state.weights / self._scatter(fit)
        found = self._best(weights, {}, np.arange(len(self.columns)), count)
        for first, _ in list(found):
            for cuts in first, {i: cut.flipped() for i, cut in first.items()}:
                for _ in range(min(depth, len(self.columns)) - 1):
                    found.append(self._lengthened(weights, cuts))
                    cuts = found[-1][0]
        distinct = {_key(cuts): cuts for cuts, gain in found if gain > least}
        return [Rule(list(cuts.values())) for cuts in distinct.values()]

    def variants(self, fit: Fit, depth: int) -> list[Rule]:
        """Of the rules that stand out: with a cut fewer, a cut more, or another for the last."""
        found, known, scatter = [], set(), self._scatter(fit)
        for member in fit.members:
            if isinstance(rule := member.term, Rule):
                cuts = {self.places[cut.column]: cut for cut in rule.cuts}
                known.add(_key(cuts))
                if (member.worth + rule.price) * fit.dispersion < rule.price * scatter:
                    continue
                weights = fit.state.weights / scatter
                inside = np.prod([cut.inside.take(self.bins[i]) for i, cut in cuts.items()], axis=0)
                weights[1] += (
                    weights[0]
                    * member.coefficients[0]
                    * (inside - np.average(inside, weights=weights[0]))
                )
                shorter = [_without(cuts, i) for i in cuts if len(cuts) > 1]
                found += shorter
                for stem in [cuts] * (len(cuts) < min(depth, len(self.columns))) + shorter:
                    wanted = np.delete(np.arange(len(self.columns)), list(stem))
                    found += [
                        more for more, gain in self._best(weights, stem, wanted, 2) if gain > 0
                    ]
        distinct = {_key(cuts): cuts for cuts in found}
        return [Rule(list(cuts.values())) for key, cuts in distinct.items() if key not in known]

    def recut(self, fit: Fit) -> Fit:
        """Give each cut its posterior, by the exact loss, with all else held."""
        if not any(isinstance(member.term, Rule) for member in fit.members):
            return fit
        log_ratio = fit.state.log_ratio.copy()
        members = [
            self._recut(member, member.term, log_ratio) if isinstance(member.term, Rule) else member
            for member in fit.members
        ]
        model = replace(fit.model, members=tuple(members))
        return fit._replace(model=model, state=fit.rows.at(model))

    def _recut(self, member: Member, rule: Rule, log_ratio: np.ndarray) -> Member:
        cuts, height = list(rule.cuts), float(member.coefficients[0])
        bins = [self.bins[self.places[cut.column]] for cut in cuts]
        shares = [cut.inside.take(own) for cut, own in zip(cuts, bins, strict=True)]
        log_ratio -= height * np.prod(shares, axis=0)
        for k, cut in enumerate(cuts):
            others = np.prod([np.ones(len(log_ratio)), *shares[:k], *shares[k + 1 :]], axis=0)
            rows = others.nonzero()[0]
            without = log_ratio[rows]
            gains = self.rows.losses(without, rows) - self.rows.losses(
                without + height * others[rows], rows
            )
            gains = np.bincount(bins[k][rows], gains, len(cut.inside)) / member.blocks[0].dispersion
            cuts[k] = _posterior_cut(cut, gains)
            shares[k] = cuts[k].inside.take(bins[k])
        log_ratio += height * np.prod(shares, axis=0)
        return member._replace(term=Rule(cuts))


def _posterior_cut(cut: Cut, gains: np.ndarray) -> Cut:
    """From what each bin would gain by being inside."""
    if isinstance(cut.column, Levels):
        share = (cut.inside.sum() + 1) / (len(gains) + 2)
        return cut._replace(inside=expit(gains + math.log(share / (1 - share))).round(3))
    below = np.append(0, gains[1:-1].cumsum())
    likelihood = -below if cut.is_above else below
    chance = np.exp(likelihood - likelihood.max()).cumsum()
    first, last = chance.searchsorted(_RAMP * chance[-1] * (1 + 1e-9)).tolist()
    gaps = float(expit(gains[0]).round(3)) if cut.column.has_gaps else 0.0
    return numeric_cut(cut.column, (first, last), cut.is_above, gaps, cut.price)


def _without(cuts: Cuts, i: int) -> Cuts:
    return {j: cut for j, cut in cuts.items() if j != i}


def _key(cuts: Cuts) -> frozenset:
    return frozenset((i, (cut.inside > 0.5).tobytes()) for i, cut in cuts.items())
