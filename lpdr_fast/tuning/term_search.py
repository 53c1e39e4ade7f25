"""The stepwise search for terms: screens propose some in each round, while the evidence rises."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..data.prepare import Levels, Numbers, Prepared
from ..engine.terms.evidence import scale_of
from ..starts.curve import COMMON_LEVELS, Curve, EdgeBends
from ..starts.cutting import CutSearch
from ..starts.likelihood import Likelihood
from ..starts.linear import linear_terms
from ..starts.model import TermModel
from ..starts.rare import RareLevels
from ..starts.screens import Ranked, Screens, quadratic_terms
from ..starts.solver import TermFit, begin, begin_with, step, with_full_covariance
from ..starts.term import Term
from . import policy
from .alternatives import ProjectionSearch, proposed_rules, with_rules_first
from .convergence import converged, least_gain

# So many pairs of columns are ranked for each that is wanted, since some are in or were refused.
_SPARE = 3


class TermSearch:
    """Finds the terms of a model in some columns, on ever larger subsamples.

    `empty` is the model to begin from. It has no terms, but may have an offset.
    """

    def __init__(
        self, columns: Sequence[Prepared], subsamples: Sequence[Likelihood], empty: TermModel
    ) -> None:
        self.columns, self.empty = columns, empty
        self.screens = Screens(columns, subsamples[0], policy.CURVE_PENALTY, policy.PAIR_PENALTY)
        self.linear = linear_terms(columns, policy.LINEAR_PENALTY)
        self.quadratic = quadratic_terms(columns, policy.QUADRATIC_PENALTY)
        linear_model = empty.with_terms([term.proposed() for term in self.linear])
        self.subsamples = [rows.with_dispersion_of(linear_model) for rows in subsamples]
        self._small_quadratic = [
            term for term in self.quadratic if term.basis_size < policy.SMALL_QUADRATIC_SIZE
        ]
        self._refused_at: dict[Term, float] = {}  # A term had this statistic when last refused.

    def named_fit(self, start: str | None) -> TermFit:
        """Returns the fit of the start None, "linear" or "quadratic", whatever its evidence."""
        terms = {None: [], "linear": self.linear, "quadratic": self.linear + self.quadratic}[start]
        proposals = [term.proposed().forced() for term in terms]
        return converged(step(begin(self.subsamples[-1], self.empty), proposals))

    def grow(self) -> TermFit:
        """Returns the best model that the search finds, fitted to the last subsample."""
        if not self.columns:
            return self.named_fit(None)
        penalty = math.log(len(self.columns)) + policy.CURVE_PENALTY
        rare = tuple(
            RareLevels.zero(column, penalty)
            for column in self.columns
            if isinstance(column, Levels) and len(column.order) > COMMON_LEVELS
        )
        model = replace(self.empty, rare=rare)
        projections = ProjectionSearch(self.columns, self.linear)
        for rows in self.subsamples:
            self._refused_at.clear()
            fit = self._grow_on(begin(rows, model), CutSearch(self.columns, rows), projections)
            model = fit.model
        return fit

    def _grow_on(self, fit: TermFit, cuts: CutSearch, projections: ProjectionSearch) -> TermFit:
        """Runs the rounds on one subsample, from the model of the one before."""
        if fit.fitted_terms or fit.model.given_column >= 0:
            fit = step(fit)
            recut = cuts.recut(fit)
            if recut is not fit:
                fit = step(recut)
        for round_number in range(policy.MOST_ROUNDS):
            before = fit
            fit = self._round(fit, cuts)
            if fit.evidence < before.evidence:
                # A step was cut short, so its gain is still to come.
                fit = converged(fit)
            has_stalled = not has_grown(before, fit)
            if has_stalled or round_number % policy.ROUNDS_PER_ALTERNATIVE == 1:
                before = converged(fit)
                fit = with_rules_first(before, cuts)
                fit = projections.with_projection(fit)
                fit = self._with_large_quadratic(fit)
                if has_stalled and not has_grown(before, fit):
                    break
        return converged(fit)

    def _round(self, fit: TermFit, cuts: CutSearch) -> TermFit:
        """Offers the best curves, pairs and rules to the solver, and then moves the rules' cuts."""
        screens, pair_count = self.screens, policy.PAIRS_PER_ROUND
        pairs = screens.ranked_pairs(fit, _SPARE * pair_count)
        pairs = [(term, z_score) for term, z_score in pairs if z_score > policy.PAIR_Z_SCORE]
        screened = self._best_new(fit, screens.ranked_curves(fit), policy.CURVES_PER_ROUND)
        screened += self._best_new(fit, pairs, pair_count)
        screened += self._best_new(fit, screens.pairs_behind_rules(fit.terms), pair_count)
        others = proposed_rules(fit, cuts)
        if screened or others or not fit.fitted_terms:
            others += self.linear + self._small_quadratic
        fit = self._offered(fit, screened, others)
        recut = cuts.recut(fit)
        if recut is not fit or fit.predicted_decrease > least_gain(fit):
            return step(recut)
        return fit

    def _best_new(self, fit: TermFit, ranked: Ranked, count: int) -> Ranked:
        """Returns the best few terms that are neither in the model nor lately refused."""
        new = [
            (term, statistic)
            for term, statistic in ranked
            if statistic > self._refused_at.get(term, -math.inf) + policy.SCREEN_MARGIN
            and term not in fit.terms
        ]
        return _best_first(new)[:count]

    def _offered(self, fit: TermFit, screened: Ranked, others: Iterable[Term] = ()) -> TermFit:
        """Takes a step in which these terms may enter, and notes the screened ones that do not."""
        distinct = dict.fromkeys([*others, *(term for term, _ in screened)])
        proposals = [term.proposed() for term in distinct if term not in fit.terms]
        if not proposals and fit.predicted_decrease < policy.NEWTON_TOLERANCE:
            return fit
        fit = step(fit, proposals)
        self._refused_at |= {term: value for term, value in screened if term not in fit.terms}
        return fit

    def _with_large_quadratic(self, fit: TermFit) -> TermFit:
        """Offers a quadratic that is too costly for every round, if the residuals call for it."""
        if self._small_quadratic or not self.quadratic:
            return fit
        z_score = self.screens.quadratic_z_score(fit)
        screened = [(self.quadratic[0], z_score)] if z_score > policy.QUADRATIC_Z_SCORE else []
        return converged(self._offered(fit, self._best_new(fit, screened, 1)))

    def simpler_in(self, fit: TermFit, columns: Sequence[Prepared]) -> list[TermFit]:
        """Returns starts that leave the shape in some columns to a local fit.

        The first lacks the terms that lie within those columns. A second has linear and quadratic
        terms there instead, if they gain enough.
        """
        kept = [f for f in fit.fitted_terms if not set(f.term.sources) <= set(columns)]
        bare = converged(step(begin_with(fit, kept)))
        polynomials = self.linear + quadratic_terms(columns, policy.QUADRATIC_PENALTY)
        subsets = math.comb(len(self.columns), len(columns))
        if subsets > 1:
            # A slope in these columns alone need not pay for the coefficients of idle ones.
            polynomials += linear_terms(columns, policy.LINEAR_PENALTY + math.log(subsets))
        proposals = [term.proposed() for term in polynomials if term not in bare.terms]
        polynomial = converged(step(bare, proposals))
        return [bare, polynomial] if has_grown(bare, polynomial) else [bare]

    def with_nearly_admitted(self, fit: TermFit, local_columns: Sequence[Prepared]) -> TermFit:
        """Forces in the terms that came nearest to entering, to show what the fit may have missed.

        It adds none within the `local_columns`, where a rougher local fit shows that.
        """
        if not self.columns:
            return fit

        def is_new(term: Term) -> bool:
            return term not in fit.terms and not set(term.sources) <= set(local_columns)

        def best(ranked: Ranked, count: int) -> list[Term]:
            return [term for term, _ in _best_first(ranked) if is_new(term)][:count]

        pair_count = policy.NEARLY_ADMITTED_PAIRS
        curves = best(self.screens.ranked_curves(fit), policy.NEARLY_ADMITTED_CURVES)
        pairs = best(self.screens.ranked_pairs(fit, pair_count + 1), pair_count)
        variance = policy.NEARLY_ADMITTED_VARIANCE * fit.dispersion / fit.state.weights[0].sum()
        proposals = [
            term.proposed().forced(scale_of(variance / term.profiles[0].sum() ** 0.5))
            for term in [*filter(is_new, self.linear), *curves, *pairs]
        ]
        # Waves level off towards the ends, so they cannot show a wrong slope at a hard edge.
        curved = [term.sources[0] for term in [*curves, *fit.terms] if isinstance(term, Curve)]
        proposals += [
            EdgeBends(column).proposed().forced(scale_of(variance * policy.EDGE_BEND_VARIANCE))
            for column in dict.fromkeys(curved)
            if isinstance(column, Numbers) and column.has_edge and column not in local_columns
        ]
        model = fit.model.with_terms([fitted.forced() for fitted in fit.fitted_terms])
        # On any rows but the last subsample, a check of the step would cost a pass over all rows.
        is_checked = fit.rows is self.subsamples[-1]
        richer = step(fit._replace(model=model), proposals, is_checked=is_checked)
        return with_full_covariance(richer)


def _best_first(ranked: Ranked) -> Ranked:
    return sorted(ranked, key=lambda entry: -entry[1])


def has_grown(before: TermFit, after: TermFit) -> bool:
    """Tells whether a model has gained a term of a new kind or in new columns, and enough by it."""
    known = {(term.kind, term.sources) for term in before.terms}
    has_new = any((term.kind, term.sources) not in known for term in after.terms)
    return has_new and after.evidence > before.evidence + least_gain(after)
