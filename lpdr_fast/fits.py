"""Many fitted models."""

import operator
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .engine.progress import progress_bar
from .inference.divergences import Divergences, divergences_of
from .inference.equality.screen import screen_of
from .inference.estimates import Estimates, estimate_many, gathered
from .inference.many_weights import fill_weights
from .inference.members import Members, forget_trees
from .inference.overlap import Overlap, OverlapWarning
from .model import DensityRatio


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """An estimate of r = f/g for each of many pairs of samples, as `fit_many` gives them.

    `fits[i]` is the `DensityRatio` that `fit` gives on the pair in position i, and `len(fits)` is
    the number of pairs. With `bandwidths` or `degrees`, the index has a position in each of those
    too, as in `fits[i, 0, 2]`. A pair that failed raises `ValueError`, with the cause.

    Every result has the fits along its first axis, then any bandwidths, then any degrees. It is NaN
    for a pair that failed. *Points* are a table that all the fits share, or an array of shape
    (fits, points, d).
    """

    _members: Members = field(repr=False)

    @property
    def labels(self) -> Sequence[Hashable]:
        """Each fit's value of the column `by`, in rising order; or else its position."""
        return self._members.labels

    @property
    def failures(self) -> dict[Hashable, str]:
        """The label of each pair that could not be fitted, and the cause."""
        return {self.labels[fit]: cause for fit, cause in self._members.failures.items()}

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The columns' names, in the order that arrays follow; None if the samples had none."""
        return self._members.schema.names

    def predict(self, points: Any) -> np.ndarray:
        """Each fit's ratio at some points. It is `estimate(points).value`, at less cost.

        Parameters
        ----------
        points : table of shape (points, d), or array of shape (fits, points, d)
            With the samples' columns.

        Returns
        -------
        ndarray of shape (fits, points)
            With an axis for any `bandwidths`, and one for any `degrees`, in between.
        """
        read = self._members.read_points(points)
        pieces = self._members.pieces(read, None)
        parts = ((piece, piece.evaluation.predictions()[:, None]) for piece in pieces)
        return gathered(self._members, read.each, parts, [np.nan])[0]

    def estimate(self, points: Any, *, derivative: Any = None, log: bool = False) -> Estimates:
        """Each fit's ratio, or one of its partial derivatives, with its uncertainty.

        Parameters
        ----------
        points : table of shape (points, d), or array of shape (fits, points, d)
            With the samples' columns.
        derivative : sequence of d ints, optional
            How often to differentiate along each column, as for `DensityRatio.estimate`. Every
            given degree must be at least their sum.
        log : bool, default False
            Give log r, or its derivative, as `DensityRatio.estimate` does.

        Returns
        -------
        Estimates
            With `value`, `standard_error`, `status` and `confidence_interval()`.
        """
        read = self._members.read_points(points)
        return estimate_many(self._members, read, derivative, bool(log))

    def weights(self, **options: Any) -> np.ndarray | list[np.ndarray]:
        """Each fit's r at its denominator's rows, in their order.

        Parameters
        ----------
        **options
            Those of `DensityRatio.weights`, such as `normalize` and `cap`. Each fit is normalised,
            capped or calibrated by itself.

        Returns
        -------
        ndarray of shape (fits, rows), or list of ndarray
            A list if the denominators differ in length. Any axes for `bandwidths` and `degrees`
            come before that of the rows.

        Warns
        -----
        OverlapWarning
            Once, if part of some numerators lies where their denominators have no rows.
        """
        members, overlaps, batch = self._members, {}, self._members.batch
        offsets = np.append(0, members.denominator_rows.cumsum())
        found, is_done = (
            np.full((len(members.grid), offsets[-1]), np.nan),
            np.zeros(len(self), bool),
        )
        with progress_bar(members.progress, len(self), "weights", counted=True) as advance:
            if batch is not None:
                is_done = fill_weights(batch, offsets, found, advance) & (not options)
            is_done[list(members.failures)] = True
            for fit in (~is_done).nonzero()[0].tolist():
                for place, row in enumerate(found[:, offsets[fit] : offsets[fit + 1]]):
                    model = DensityRatio(*members.model(fit, place))
                    row[:] = model._weights_from(None if fit in members.alone else row, **options)
                    forget_trees(model.fitted)
                    if model.fitted.overlap.is_poor:
                        overlaps[fit] = model.fitted.overlap
                advance(fit in members.alone)
        warn_of_many(members, {}, overlaps)
        if np.ptp(members.denominator_rows) == 0:
            by_fit = found.reshape(len(found), len(self), -1).swapaxes(0, 1)
            return by_fit.reshape(*members.shape, by_fit.shape[2])
        return np.split(found.reshape(*members.shape[1:], -1), offsets[1:-1], axis=-1)

    def divergence(self, kind: str = "kl", *, rng: Any = 0) -> Divergences:
        """An f-divergence for each pair, under the fits' options.

        Parameters
        ----------
        kind : {"kl", "hellinger", "chi2", "jensen_shannon"}, default "kl"
            As for `DensityRatio.divergence`.
        rng : int or numpy.random.Generator, default 0
            Seeds each automatic fit's folds. With a given bandwidth nothing is random.

        Returns
        -------
        Divergences
            With `value`, `standard_error`, `confidence_interval()` and `to_frame()`.

        Warns
        -----
        OverlapWarning
            Once, if part of some numerators lies where their denominators have no rows.
        """
        found, overlaps = divergences_of(self._members, kind, rng)
        warn_of_many(self._members, {}, overlaps)
        return found

    def test(self, *, rng: Any = 0) -> Any:
        """Test in each pair whether its samples come from one distribution. Needs pandas.

        It is a permutation test, of changes in each column's location, spread, shape, gaps and
        levels, and in pairs of columns. It reads the samples, with their weights and clusters, and
        not the fits, so bandwidths and degrees do not matter. P-values resolve to about 1e-14.

        Parameters
        ----------
        rng : int or numpy.random.Generator, default 0
            Seeds the relabellings. A pair's p-value depends on this and on its own rows alone.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, indexed by its label. `pvalue` is NaN for a pair that failed.
            `qvalue` is Benjamini and Hochberg's, over the others: of the pairs in which it is at
            most 0.05, at most 5% are false discoveries on average. `exact` is as in `EqualityTest`.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> xs, ys = np.random.default_rng(0).normal(size=(2, 100, 200, 1))
        >>> xs[7] += 0.6
        >>> xs[42] *= 2
        >>> tests = lp.fit_many(xs, ys).test()
        >>> tests.index[tests["qvalue"] < 0.01].tolist()
        [7, 42]
        """
        import pandas as pd

        name = "fit" if self._members.by is None else self._members.by
        index = pd.Index(self.labels, name=name, tupleize_cols=False)
        return pd.DataFrame(screen_of(self._members, rng)._asdict(), index=index)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> DensityRatio:
        shape, places = self._members.shape, index if isinstance(index, tuple) else (index,)
        if len(places) != len(shape) or not all(hasattr(own, "__index__") for own in places):
            axes = ", ".join(["fit", *self._members.axes])
            raise TypeError(
                f"fits are indexed by position, as fits[{axes}], got {index!r}. "
                "fits.labels.index(label) is the position of a label"
            )
        fit, *rest = (
            range(size)[operator.index(at)] for size, at in zip(shape, places, strict=True)
        )
        place = int(np.ravel_multi_index((0, *rest), (1, *shape[1:])))
        return DensityRatio(*self._members.model(fit, place))

    def __repr__(self) -> str:
        members = self._members
        facts = [f"{len(self):,} {'pair' if len(self) == 1 else 'pairs'}"]
        facts += [f"by={members.by!r}"] * (members.by is not None)
        facts += [f"{name}s={values}" for name, values in members.axes.items()]
        facts += [f"{len(members.failures):,} failed"] * bool(members.failures)
        return f"Fits({', '.join(facts)})"


def warn_of_many(members: Members, failures: dict[int, str], overlaps: dict[int, Overlap]) -> None:
    """One warning in all, at the line that called the caller."""
    labels, sentences = members.labels, []
    if failures:
        first = min(failures)
        sentences.append(
            f"{len(failures):,} of {len(labels):,} pairs could not be fitted, and give NaN; "
            f"`failures` has each cause. In pair {labels[first]!r}, {failures[first]}"
        )
    if overlaps:
        worst = max(overlaps, key=lambda fit: overlaps[fit].uncovered)
        sentences.append(
            f"The overlap is poor in at least {len(overlaps):,} of {len(labels):,} pairs. In pair "
            f"{labels[worst]!r}, {overlaps[worst].message}"
        )
    if sentences:
        category = RuntimeWarning if failures else OverlapWarning
        warnings.warn(". ".join(sentences), category, stacklevel=3)
