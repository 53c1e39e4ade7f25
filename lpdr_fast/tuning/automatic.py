"""The automatic fit: compares starts and sets of axes, and builds the winner."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.samples import Sample
from ..engine.basis import count_terms, is_feasible
from ..engine.local import Advance, LocalFit
from ..engine.rows import View
from ..engine.widening import Widening
from .cells import WIDEST_UNIT, Cells
from .emphasis import emphasis
from .lattice import bin_samples, one_lattice
from .screening import MOST_AXES, rank_axes
from .search import FEWEST_FOR_DETAIL, Candidate, Search, bounded_mass, lattice_cells
from .starts import StartChoice, UserStart, candidate_starts, required_gain, tilt_of
from .survey import Survey

STAGES = 5  # as counted for the progress bar
_AXIS_MARGIN = 0.5  # what each axis after the first must gain
_INTERVAL_TERMS = 60
_MOST_REFINEMENTS = 4  # a column of few values never fills a finer lattice


class Trial(NamedTuple):
    start: StartChoice
    axes: np.ndarray
    search: Search | None  # None for the start alone
    best: Candidate

    @property
    def score(self) -> float:
        if self.search is None:
            return self.start.score + self.best.score
        margin = required_gain(self.search.samples) + _AXIS_MARGIN * (len(self.axes) - 1)
        return self.start.score + self.best.score + margin


class Tuner(NamedTuple):
    samples: tuple[Sample, Sample]
    survey: Survey
    degree: int | None
    kernel: str
    trim: float
    workers: int
    round_windows: bool

    def tune(self, start: str | UserStart | None, advance: Advance) -> tuple[LocalFit, LocalFit]:
        """The fit of least estimated error, and the rougher fit that its intervals come from."""
        choices = candidate_starts(start, self.samples, self.survey, self.workers)
        advance(1)
        trials = []
        for choice in choices:
            trials += self._try_start(choice, is_simplest=choice is choices[0])
            advance(3 / len(choices))
        fullest = min(trials, key=lambda trial: (-len(trial.axes), trial.score))
        leader = self._ranked(trials)[0]
        for trial in [fullest] if leader is fullest else [fullest, leader]:
            if trial.search and (deeper := trial.search.dig(trial.best)) is not trial.best:
                trials.append(trial._replace(best=deeper))
        trials = self._ranked(trials)
        # Unequal axes can gain a good deal, so a close rival on other axes gets its chance too.
        close, refined = trials[0].score + 2 + 0.2 * trials[0].best.freedom, set()
        for trial in list(trials):
            if trial.search and trial.score < close and len(trial.axes) not in refined:
                trials.insert(0, self._refine(trial, trial.search))
                refined.add(len(trial.axes))
        trials = self._ranked(trials)
        trials = self._ranked(trials + self._sharpened(trials[0]))
        advance(1)
        return self._build(trials[0]), self._build_for_intervals(trials)

    def _ranked(self, trials: list[Trial]) -> list[Trial]:
        """Best first, leaving out leaders whose weights fall well short of a mean of one.

        Logistic loss hardly feels an error in a very large ratio, but reweighting does.
        """
        trials = sorted(trials, key=lambda trial: trial.score)
        for first, trial in enumerate(trials):
            if trial.score > max(0.5 * trials[0].score, trials[0].score):
                break
            if trial.search is None or trial.search.keeps_weight(trial.best):
                return trials[first:]
        return trials

    def _searches(self, start: StartChoice, sizes: list[tuple[np.ndarray, int]]) -> list[Search]:
        plans = [one_lattice(self.survey, axes, cells) for axes, cells in sizes]
        sums = bin_samples(self.samples, self.survey.scaling, plans, start.tilt, self.workers)
        return [
            Search(
                Cells(x, y, self.kernel, self.workers),
                self.samples,
                self.degree,
                self.round_windows,
            )
            for x, y in sums
        ]

    def _try_start(self, start: StartChoice, is_simplest: bool) -> list[Trial]:
        ranking, worthwhile = rank_axes(self.samples, self.survey, start.tilt, self.workers)
        # Alone, a start pays one unit for its constant, as the local fits do for theirs.
        alone = Candidate(1.0, np.empty(0), 0.0, self.degree or 0, 1.0)
        trials = [Trial(start, ranking[:0], None, alone)]
        is_small = max(sample.size for sample in self.samples) < FEWEST_FOR_DETAIL
        if is_small and len(self.survey.axes) == 1 and not is_simplest:
            return trials  # so few rows on one axis cannot pay for both a start and a local fit
        counts = list(range(1, worthwhile + 1))
        if worthwhile < len(ranking) == len(self.survey.axes):
            counts.append(len(ranking))  # pairs can miss what only all the axes show
        counts = [k for k in counts if is_feasible(k, self.degree or 0)]
        if self.round_windows and worthwhile:
            counts = [worthwhile]
        sizes = [(np.sort(ranking[:k]), lattice_cells(k, self.samples)) for k in counts]
        for (axes, _), search in zip(sizes, self._searches(start, sizes), strict=True):
            trials.append(Trial(start, axes, search, search.descend()))
        return trials

    def _refine(self, trial: Trial, search: Search) -> Trial:
        best, cells = trial.best, lattice_cells(len(trial.axes), self.samples)
        for _ in range(_MOST_REFINEMENTS):
            best = search.refine(best)
            if not (search.is_coarse(best) and search.can_afford_finer()):
                break
            cells *= 3
            [search] = self._searches(trial.start, [(trial.axes, cells)])
            best = search.trial(best.bandwidth, best.mass, best.degree + 1.5)
        return trial._replace(search=search, best=best)

    def _sharpened(self, trial: Trial) -> list[Trial]:
        """A rival whose windows are narrow only near the places where r changes fast."""
        search, best = trial.search, trial.best
        if search is None or emphasis(search, best) is None:
            return []
        narrow = best._replace(bandwidth=best.bandwidth / 2)
        if search.is_coarse(narrow) and search.can_afford_finer():
            [search] = self._searches(trial.start, [(trial.axes, 3 * search.cells.count)])
        if (factors := emphasis(search, best)) is None:
            return []
        search = Search(
            search.cells.emphasised(factors), self.samples, self.degree, self.round_windows
        )
        mass = bounded_mass(
            2 * max(best.mass, search.cells.typical_mass(best.bandwidth)), self.samples
        )
        sharp = search.refine(search.trial(narrow.bandwidth, mass, best.degree + 1.5))
        # The places were picked on the same rows that score them.
        sharp = sharp._replace(
            score=sharp.score + 2 * required_gain(self.samples) + 0.1 * sharp.freedom
        )
        return [trial._replace(search=search, best=sharp)]

    def _build(self, trial: Trial) -> LocalFit:
        scaling, best, axes = self.survey.scaling, trial.best, trial.axes
        spread = scaling.spread[axes]
        cells = np.empty((1, 0))
        if trial.search is not None:
            cells = trial.search.cells.denominator.copy()
            cells[: len(axes)] = cells[: len(axes)] * spread[:, None] + scaling.centre[axes, None]
            cells[len(axes) : -1] *= spread[:, None] ** 2
        return LocalFit(
            *self.samples,
            View(axes, 1 / (best.bandwidth * spread), scaling, trial.start.tilt),
            math.ceil(best.degree),
            best.bandwidth * spread,
            np.minimum(best.bandwidth, WIDEST_UNIT) * spread,
            self.kernel,
            self.trim,
            Widening(cells, best.mass),
            self.workers,
            top_share=best.degree % 1 or 1.0,
        )

    def _build_for_intervals(self, trials: list[Trial]) -> LocalFit:
        """A fit whose bias is small beside its noise: richer, narrower, and with no shrinkage."""
        if len(self.survey.axes) <= MOST_AXES:
            # A cap puts a kink in the start, which no local polynomial absorbs.
            trials = [trial for trial in trials if not trial.start.is_capped] or trials
        # An axis that was dropped on a near tie may still matter, so it is taken back.
        close = trials[0].score + 8 + 0.3 * trials[0].best.freedom
        rivals = [trial for trial in trials if trial.search and trial.score < close]
        trial = max(rivals, key=lambda trial: len(trial.axes), default=None)
        trial = trial or next((trial for trial in trials if trial.search), trials[0])
        start, axes, best = trial.start, len(trial.axes), trial.best
        degree = richer_degree(axes, int(best.degree), _INTERVAL_TERMS)
        bandwidth = 0.8 * np.minimum(best.bandwidth, 2 * axes**0.5)
        mass = bounded_mass(max(0.8**axes * best.mass, 2 * count_terms(axes, degree)), self.samples)
        if start.unshrunk and axes < len(self.survey.axes):
            start = start._replace(tilt=tilt_of(start.unshrunk, self.samples, self.workers))
        best = best._replace(bandwidth=bandwidth, mass=mass, degree=degree)
        return replace(self._build(trial._replace(start=start, best=best)), trim=0.0)


def richer_degree(axes: int, degree: int, most_terms: int) -> int:
    """Two degrees more where that is affordable, else one where that is possible."""
    if is_feasible(axes, degree + 2) and count_terms(axes, degree + 2) <= most_terms:
        return degree + 2
    return degree + is_feasible(axes, degree + 1)
