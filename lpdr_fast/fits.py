"""The public face of many fitted models."""

import operator
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .engine.progress import progress_bar
from .inference.batches.divergences import Divergences, divergences_of
from .inference.batches.estimates import Estimates, estimate_many, gather_arrays
from .inference.batches.members import Members, forget_trees
from .inference.batches.weights import fill_weights
from .inference.equality.many_pairs import pair_tests_of
from .inference.overlap import Overlap, OverlapWarning
from .model import DensityRatio
from .phrases import counted


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """An estimate of r = f/g for each of many pairs of samples, as `fit_many` returns them.

    `fits[i]` is the `DensityRatio` that `fit` gives on the pair in position i, and `len(fits)` is
    the number of pairs. With `bandwidths` or `degrees`, the index also has a position in each of
    those, as in `fits[i, 0, 2]`. Indexing a pair that failed raises `ValueError`, with the cause.

    Every result has the fits along its first axis, then any bandwidths, then any degrees. It is NaN
    for a pair that failed. The *points* at which to evaluate are one table that all the fits share,
    or an array of shape (fits, points, d).
    """

    _members: Members = field(repr=False)

    @property
    def labels(self) -> Sequence[Hashable]:
        """Each fit's value of the column `by`, in rising order, or else its position."""
        return self._members.labels

    @property
    def failures(self) -> dict[Hashable, str]:
        """A mapping from the label of each pair that could not be fitted to the cause."""
        return {self.labels[fit]: cause for fit, cause in self._members.failures.items()}

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The columns' names, in the order that arrays follow, or None if they had no names."""
        return self._members.schema.names

    def predict(self, points: Any) -> np.ndarray:
        """Return each fit's ratio at some points. It is a faster `estimate(points).value`.

        Parameters
        ----------
        points : table of shape (points, d), or array of shape (fits, points, d)
            Where to evaluate the fits. The points must have the samples' columns.

        Returns
        -------
        ndarray of shape (fits, points)
            The ratios. Any axes for `bandwidths` and `degrees` come before that of the points.
        """
        read = self._members.read_points(points)
        pieces = self._members.pieces(read, None)
        parts = ((piece, piece.evaluation.predictions()[:, None]) for piece in pieces)
        return gather_arrays(self._members, read.each, parts, [np.nan])[0]

    def estimate(self, points: Any, *, derivative: Any = None, log: bool = False) -> Estimates:
        """Estimate each fit's ratio, or one of its partial derivatives, with its uncertainty.

        Parameters
        ----------
        points : table of shape (points, d), or array of shape (fits, points, d)
            Where to evaluate the fits. The points must have the samples' columns.
        derivative : sequence of d ints, optional
            The order of the derivative in each column, as for `DensityRatio.estimate`. Every degree
            that you gave must be at least the sum of these.
        log : bool, default False
            Whether to estimate log r, or its derivative, as `DensityRatio.estimate` does.

        Returns
        -------
        Estimates
            The arrays `value`, `standard_error` and `status`, with `confidence_interval()`.
        """
        read = self._members.read_points(points)
        return estimate_many(self._members, read, derivative, bool(log))

    def weights(self, **options: Any) -> np.ndarray | list[np.ndarray]:
        """Return each fit's importance weights, which are r at its denominator's rows.

        Parameters
        ----------
        **options
            Any options of `DensityRatio.weights`, such as `normalize` and `cap`. Each fit is
            normalised, capped or calibrated separately.

        Returns
        -------
        ndarray of shape (fits, rows), or list of ndarray
            The weights, in the order of the rows. They come as a list if the denominators differ in
            length. Any axes for `bandwidths` and `degrees` come before that of the rows.

        Warns
        -----
        OverlapWarning
            If part of any numerator lies where its denominator has no rows. One warning covers all.
        """
        members = self._members
        offsets = np.append(0, members.denominator_rows.cumsum())
        weights, overlaps = _all_weights(members, offsets, options)
        warn_of_many(members, {}, overlaps)
        if np.ptp(members.denominator_rows) == 0:
            by_fit = weights.reshape(len(weights), len(self), -1).swapaxes(0, 1)
            return by_fit.reshape(*members.shape, by_fit.shape[2])
        return np.split(weights.reshape(*members.shape[1:], -1), offsets[1:-1], axis=-1)

    def divergence(self, kind: str = "kl", *, rng: Any = 0) -> Divergences:
        """Estimate an f-divergence for each pair, under the options that it was fitted with.

        Parameters
        ----------
        kind : {"kl", "hellinger", "chi2", "jensen_shannon"}, default "kl"
            As for `DensityRatio.divergence`.
        rng : int or numpy.random.Generator, default 0
            The seed of each pair's cross-fitting folds. With a given bandwidth nothing is random.

        Returns
        -------
        Divergences
            The arrays `value` and `standard_error`, with `confidence_interval()` and `to_frame()`.

        Warns
        -----
        OverlapWarning
            If part of any numerator lies where its denominator has no rows. One warning covers all.
        """
        divergences, overlaps = divergences_of(self._members, kind, rng)
        warn_of_many(self._members, {}, overlaps)
        return divergences

    def test(self, *, rng: Any = 0) -> Any:
        """Test whether the two samples of each pair come from one distribution. It needs pandas.

        This is a permutation test. It looks for changes in each column's location, spread, shape,
        missing values and levels, and in pairs of columns. It reads the samples, with their weights
        and clusters, and not the fits, so bandwidths and degrees do not matter. P-values can be as
        small as about 1e-14.

        Parameters
        ----------
        rng : int or numpy.random.Generator, default 0
            The seed of the permutations. A pair's p-value depends only on this and on its own rows.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, indexed by its label. `pvalue` is NaN for a pair that failed.
            `qvalue` is Benjamini and Hochberg's adjustment, over the pairs that did not fail. Among
            the pairs with a q-value of at most 0.05, at most 5% are false discoveries on average.
            `exact` is as in `EqualityTest`.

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
        return pd.DataFrame(pair_tests_of(self._members, rng)._asdict(), index=index)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> DensityRatio:
        shape = self._members.shape
        positions = index if isinstance(index, tuple) else (index,)
        if len(positions) != len(shape) or not all(hasattr(at, "__index__") for at in positions):
            axes = ", ".join(["fit", *self._members.axes])
            raise TypeError(
                f"fits are indexed by position, as fits[{axes}], got {index!r}. "
                "fits.labels.index(label) is the position of a label"
            )
        # A range resolves a negative position, and raises IndexError for one that is too large.
        fit, *option_positions = (
            range(size)[operator.index(at)] for size, at in zip(shape, positions, strict=True)
        )
        place = int(np.ravel_multi_index((0, *option_positions), (1, *shape[1:])))
        return DensityRatio(*self._members.model(fit, place))

    def __repr__(self) -> str:
        members = self._members
        facts = [counted(len(self), "pair")]
        if members.by is not None:
            facts.append(f"by={members.by!r}")
        facts += [f"{name}s={values}" for name, values in members.axes.items()]
        if members.failures:
            facts.append(f"{len(members.failures):,} failed")
        return f"Fits({', '.join(facts)})"


def _all_weights(
    members: Members, offsets: np.ndarray, options: dict[str, Any]
) -> tuple[np.ndarray, dict[int, Overlap]]:
    """Returns the weights of all pairs side by side, and the overlaps that are poor.

    The weights have a row for each bandwidth and degree. Each pair's begin at its offset.
    """
    count = len(members.labels)
    weights = np.full((len(members.grid), offsets[-1]), np.nan)
    needs_model, overlaps = np.ones(count, bool), {}
    with progress_bar(members.progress, count, "weights", counted=True) as advance:
        if members.batch is not None:
            # The batch finds r for all its pairs. Only options or a doubtful overlap need a model.
            is_cleared = fill_weights(members.batch, offsets, weights, advance)
            if not options:
                needs_model = ~is_cleared
        needs_model[list(members.failures)] = False
        for fit in np.flatnonzero(needs_model).tolist():
            is_alone = fit in members.alone
            for place, row in enumerate(weights[:, offsets[fit] : offsets[fit + 1]]):
                model = DensityRatio(*members.model(fit, place))
                row[:] = model._weights_from(None if is_alone else row, **options)
                forget_trees(model.fitted)
                if model.fitted.overlap.is_poor:
                    overlaps[fit] = model.fitted.overlap
            if is_alone:
                advance(1)
    return weights, overlaps


def warn_of_many(members: Members, failures: dict[int, str], overlaps: dict[int, Overlap]) -> None:
    """Gives one warning for all these pairs, at the user's line that called this one's caller."""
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
