"""The call that begins with many pairs of samples."""

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from .data.notices import warn_of_columns
from .data.pairs import Pairs, read_pairs, shapes_of, split_pairs
from .data.periods import asked_periods, with_periods
from .data.reading import SharedRows, check_vectors
from .data.stacks import numeric_schema, stack_of
from .data.weights import check_counts
from .engine.local import Advance
from .engine.options import Options, check_periods, listed_options, read_options
from .engine.progress import progress_bar
from .fits import Fits, warn_of_many
from .inference.batch import Batch, can_batch, survey_batch
from .inference.fitted import fit_pair
from .inference.members import Members, Model, forget_trees
from .inference.tuned_batch import tuned_batch
from .tuning.narrow.fitting import is_narrow


def fit_many(
    numerators: Any,
    denominators: Any,
    *,
    by: Hashable | None = None,
    periodic: Any = None,
    degree: int | str = "auto",
    bandwidth: Any = "auto",
    degrees: Iterable[int] | None = None,
    bandwidths: Iterable[Any] | None = None,
    kernel: str = "epanechnikov",
    trim: float = 0.0,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    counts: bool | str = "auto",
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    start: str | Callable[[Any], Any] | None = "auto",
    method: str = "auto",
    workers: int = -1,
    progress: bool = False,
) -> Fits:
    """Estimate the density ratio in each of many pairs of samples, as `fit` would.

    With a given bandwidth and degree, on numbers or dates, all the pairs are fitted together in
    compiled code, in a microsecond or two for each small one. So are automatic fits in up to three
    continuous columns, in a few milliseconds or less. Other pairs are fitted one after another.

    Parameters
    ----------
    numerators, denominators : array of shape (fits, rows, d), list of tables, or one table
        The samples in a list may differ in length. One table, such as an array of shape (rows, d),
        is shared by all the fits, and is read once. Arrays of over 65,536 values in all are not
        copied, so leave them as they are while you use the fits; a change raises `ValueError`.
    by : column name, optional
        Both arguments are then tables, and there is a fit for each value of this column, and one
        for its gaps. A table that lacks the column is shared.
    periodic, degree, bandwidth : optional
        As for `fit`.
    degrees, bandwidths : sequence, optional
        Several in place of one. Every combination is fitted, in one pass over the rows. Each adds
        an axis to the results, after that of the fits, the bandwidths first.
    kernel, trim, counts, start, method : optional
        As for `fit`.
    numerator_weights, denominator_weights : array_like, optional
        An array of shape (fits, rows) or a list of vectors; or one vector for all the samples. With
        `by`, one value for each row of the table.
    numerator_clusters, denominator_clusters : array_like, optional
        Labels of rows that depend on each other, in the same forms as the weights.
    workers : int, default -1
        Threads, or -1 for all. They share out fits as well as points. Results do not depend on it.
    progress : bool, default False
        Show a progress bar over the fits, here and in each later call. Needs tqdm.

    Returns
    -------
    Fits
        With `predict`, `estimate`, `weights`, `divergence` and `test`. `fits[i]` is one model.

    Raises
    ------
    ValueError, TypeError
        For a bad option or shape, or if no pair can be fitted.

    Warns
    -----
    RuntimeWarning
        If some pairs cannot be fitted. They give NaN, and `Fits.failures` has their causes.
    OverlapWarning
        If part of a numerator lies where its denominator has no rows. Of pairs that are fitted
        together, only the likeliest is checked here; `weights` and `divergence` check them all.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> xs, ys = rng.random((2000, 500, 1)) ** 0.5, rng.random((2000, 500, 1))  # r(z) = 2z
    >>> fits = lp.fit_many(xs, ys, degree=1, bandwidths=[0.2, 0.4])
    >>> found = fits.estimate([0.5, 1.0])
    >>> found.value.shape
    (2000, 2, 2)
    >>> found.value.mean(axis=0).round(1).tolist()
    [[1.0, 2.1], [1.0, 2.0]]
    """
    data, weights = (numerators, denominators), (numerator_weights, denominator_weights)
    clusters, are_counts = (numerator_clusters, denominator_clusters), check_counts(counts)
    check_vectors(data, weights, clusters)
    pairs = (
        read_pairs(data, weights, clusters)
        if by is None
        else split_pairs(data, weights, clusters, by)
    )
    axes = listed_options(bandwidth, degree, bandwidths, degrees)
    common = {"degree": degree, "bandwidth": bandwidth, "kernel": kernel, "trim": trim}
    common |= {"start": start, "method": method, "workers": workers}
    asked = [
        common | dict(zip(axes, own, strict=True)) for own in itertools.product(*axes.values())
    ]
    grid = [read_options(pairs.columns, **own) for own in asked]
    asked_periods(periodic, pairs.columns)
    with progress_bar(progress, len(pairs.labels), "fitting", counted=True) as advance:
        batch = _batch(pairs, grid, are_counts, periodic, advance)
        rest = (
            range(len(pairs.labels)) if batch is None else (batch.kinds < 0).nonzero()[0].tolist()
        )
        alone, failures = _one_by_one(pairs, rest, asked, counts, periodic, advance)
    below = pairs.sides[1]
    rows = (
        np.full(len(pairs.labels), below.samples.rows)
        if below.is_shared
        else shapes_of(below.samples)[:, 0]
    )
    members = Members(
        pairs.labels,
        pairs.by,
        axes,
        grid,
        pairs.columns,
        rows,
        [own is not None for own in clusters],
        batch,
        alone,
        failures,
        bool(progress),
    )
    warn_of_columns(own[0][0].schema for own in alone.values())
    checked = [*alone] + ([] if batch is None or batch.suspect is None else [batch.suspect])
    overlaps = {fit: members.model(fit, 0)[0].overlap for fit in checked}
    warn_of_many(members, failures, {fit: own for fit, own in overlaps.items() if own.is_poor})
    return Fits(members)


def _batch(
    pairs: Pairs, grid: list[Options], counts: bool | None, periodic: Any, advance: Advance
) -> Batch | None:
    if not can_batch(grid) or any(side.clusters is not None for side in pairs.sides):
        return None
    is_tuned = grid[0].bandwidth is None
    if (schema := numeric_schema(pairs, is_tuned)) is None:
        return None
    schema = with_periods(schema, periodic)
    for options in grid:
        check_periods(options.bandwidth, schema)
    if is_tuned and not is_narrow(schema, len(schema), grid[0]):
        return None
    x, y = (stack_of(side, schema, counts) for side in pairs.sides)
    batch = survey_batch(
        schema, (x, y), len(pairs.labels), grid, counts, float if is_tuned else advance
    )
    return tuned_batch(batch, advance) if is_tuned else batch


def _one_by_one(
    pairs: Pairs,
    fits: Iterable[int],
    asked: list[dict[str, Any]],
    counts: Any,
    periodic: Any,
    advance: Advance,
) -> tuple[dict[int, list[Model]], dict[int, str]]:
    """Each pair's models, or why it has none."""
    models, failures, shared = (
        {},
        {},
        SharedRows({side.label for side in pairs.sides if side.is_shared}, {}),
    )
    for fit in fits:
        data, weights, clusters = zip(*(side.of_fit(fit) for side in pairs.sides), strict=True)
        try:
            models[fit] = [
                fit_pair(data, weights, clusters, counts, own, periodic, shared) for own in asked
            ]
        except (ValueError, TypeError) as error:
            failures[fit] = str(error)
            if len(failures) == len(pairs.labels):
                error.add_note(f"No pair could be fitted. This is pair {pairs.labels[fit]!r}.")
                raise
        for fitted, _ in models.get(fit, ()):
            forget_trees(fitted)
        advance(1)
    return models, failures
