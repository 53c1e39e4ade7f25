"""The automatic fit: compares starts and sets of axes, and builds the winner."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..engine.basis import count_terms, is_feasible
from ..engine.local import Advance, LocalFit
from ..engine.rows import View
from ..engine.samples import Sample
from ..engine.start import LogisticStart
from ..engine.widening import Widening
from .cells import WIDEST_UNIT, Cells
from .lattice import bin_samples, one_lattice
from .screening import MOST_AXES, rank_axes
from .search import Candidate, Search, bounded_mass, lattice_cells, top_degree, usual_mass
from .starts import StartChoice, UserStart, candidate_starts, tilt_of
from .survey import Survey

STAGES = 5  # as counted for the progress bar
_LOCAL_MARGIN = 2.0  # what a local fit must gain over its start alone
_AXIS_MARGIN = 1.0  # and for each further axis
_MOST_CELLS = 30_000
_INTERVAL_TERMS = 60


class Trial(NamedTuple):
    start: StartChoice
    ranking: np.ndarray
    axes: np.ndarray
    search: Search | None  # None for the start alone
    best: Candidate

    @property
    def score(self) -> float:
        margin = _LOCAL_MARGIN + _AXIS_MARGIN * (len(self.axes) - 1) if len(self.axes) else 0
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
            trials += self._try_start(choice)
            advance(3 / len(choices))
        trials.sort(key=lambda trial: trial.score)
        # Unequal axes can gain a good deal, so the runner-up gets its chance too.
        close = trials[0].score + 3 + 0.3 * trials[0].best.freedom
        local = [trial for trial in trials if trial.search and trial.score < close]
        winner = min([trials[0], *map(self._refine, local[:2])], key=lambda trial: trial.score)
        advance(1)
        return self._build(winner), self._build_for_intervals(winner)

    def _searches(self, start: StartChoice, sizes: list[tuple[np.ndarray, float]]) -> list[Search]:
        plans = [one_lattice(self.survey, axes, cells) for axes, cells in sizes]
        sums = bin_samples(self.samples, self.survey.scaling, plans, start.tilt, self.workers)
        searches = []
        for (axes, _), (x, y) in zip(sizes, sums, strict=True):
            degrees = range(top_degree(len(axes), self.samples) + 1)
            if self.degree is not None:
                degrees = range(self.degree, self.degree + 1)
            cells = Cells(x, y, self.kernel, self.workers)
            searches.append(Search(cells, self.samples, degrees, self.round_windows))
        return searches

    def _try_start(self, start: StartChoice) -> list[Trial]:
        ranking, worthwhile = rank_axes(self.samples, self.survey, start.tilt, self.workers)
        # Alone, a start pays one unit for its constant, as the local fits do for theirs.
        alone = Candidate(1.0, np.empty(0), 0.0, self.degree or 0, 1.0)
        trials = [Trial(start, ranking, ranking[:0], None, alone)]
        counts = [k for k in range(1, worthwhile + 1) if is_feasible(k, self.degree or 0)]
        if self.round_windows and worthwhile:
            trials, counts = [], [worthwhile]
        sizes = [(np.sort(ranking[:k]), float(lattice_cells(k, self.samples))) for k in counts]
        for (axes, _), search in zip(sizes, self._searches(start, sizes), strict=True):
            trials.append(Trial(start, ranking, axes, search, search.descend()))
        return trials

    def _refine(self, trial: Trial) -> Trial:
        assert trial.search is not None
        search, best = trial.search, trial.search.refine(trial.best)
        cells = float(lattice_cells(len(trial.axes), self.samples))
        rows = sum(sample.size for sample in self.samples)
        # A fit that nearly resolves single cells needs a finer lattice to be judged on.
        while (
            best.freedom > 0.2 * search.cells.count
            and search.cells.blur > 1e-9
            and 4 * search.cells.count < rows
            and (cells := 4 * cells) < _MOST_CELLS
        ):
            [search] = self._searches(trial.start, [(trial.axes, cells)])
            best = search.refine(search.trial(best.bandwidth, best.mass))
        return trial._replace(search=search, best=best)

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
            best.degree,
            best.bandwidth * spread,
            np.minimum(best.bandwidth, WIDEST_UNIT) * spread,
            self.kernel,
            self.trim,
            Widening(cells, best.mass),
            self.workers,
        )

    def _build_for_intervals(self, trial: Trial) -> LocalFit:
        """A fit whose bias is small beside its noise: richer, narrower, and with no shrinkage."""
        start, everything = trial.start, self.survey.axes
        if trial.search is None and len(everything):
            # The start alone was best, but only a local fit can vouch for its shape.
            axes = everything if len(everything) <= MOST_AXES else np.sort(trial.ranking[:2])
            [search] = self._searches(start, [(axes, min(8.0 ** len(axes), 300))])
            wide = Candidate(0, np.full(len(axes), np.inf), usual_mass(self.samples), 0, 0)
            trial = trial._replace(axes=axes, search=search, best=wide)
        axes, best = len(trial.axes), trial.best
        degree = richer_degree(axes, best.degree, _INTERVAL_TERMS)
        bandwidth = 0.8 * np.minimum(best.bandwidth, 2 * axes**0.5)
        mass = bounded_mass(max(0.8**axes * best.mass, 2 * count_terms(axes, degree)), self.samples)
        if isinstance(start.unbiased, LogisticStart) and axes < len(everything):
            start = start._replace(tilt=tilt_of(start.unbiased, self.samples, self.workers))
        best = best._replace(bandwidth=bandwidth, mass=mass, degree=degree)
        return replace(self._build(trial._replace(start=start, best=best)), trim=0.0)


def richer_degree(axes: int, degree: int, most_terms: int) -> int:
    """Two degrees more where that is affordable, else one where that is possible."""
    if is_feasible(axes, degree + 2) and count_terms(axes, degree + 2) <= most_terms:
        return degree + 2
    return degree + is_feasible(axes, degree + 1)
