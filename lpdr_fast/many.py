"""The public call that fits many pairs of samples: together where it can, and else one by one."""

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
from .engine.fitting.local import Advance
from .engine.options import Options, check_periods, listed_options, read_options
from .engine.progress import progress_bar
from .fits import Fits, warn_of_many
from .inference.batches.batch import Batch, can_batch, survey_batch
from .inference.batches.members import Members, Model, forget_trees
from .inference.batches.tuned_batch import tuned_batch
from .inference.fitted import fit_pair
from .inference.overlap import Overlap
from .tuning.low_dim.fitting import suits_low_dim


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

    Two kinds of pair are fitted together, in compiled code. With a given bandwidth and degree, on
    numbers or dates, a small pair takes a microsecond or two. An automatic fit in up to three
    continuous columns takes a few milliseconds or less. Other pairs are fitted one after another.

    Parameters
    ----------
    numerators, denominators : array of shape (fits, rows, d), list of tables, or one table
        The samples. Those in a list may differ in length. One table, such as an array of shape
        (rows, d), is shared by all the fits and is read once. Arrays of over 65,536 values in all
        are not copied, so do not change them while you use the fits; a change raises `ValueError`.
    by : column name, optional
        A column to group by. Both arguments are then tables, and there is a fit for each value of
        this column, and one for its missing values. A table that lacks the column is shared.
    periodic, degree, bandwidth : optional
        As for `fit`.
    degrees, bandwidths : sequence, optional
        Several degrees or bandwidths, in place of one. Every combination is fitted, in one pass
        over the rows. Each of these options adds an axis to the results, which then run over the
        fits, the bandwidths and the degrees, in that order.
    kernel, trim, counts, start, method : optional
        As for `fit`.
    numerator_weights, denominator_weights : array_like, optional
        Row weights, as an array of shape (fits, rows), a list of vectors, or one vector for all the
        samples. With `by`, give one value for each row of the table.
    numerator_clusters, denominator_clusters : array_like, optional
        Labels of rows that depend on each other, in the same forms as the weights.
    workers : int, default -1
        The number of threads, or -1 for all. They share out the fits as well as the points. Results
        do not depend on it.
    progress : bool, default False
        Whether to show a progress bar over the fits, here and in each later call. It needs tqdm.

    Returns
    -------
    Fits
        The fitted models, with `predict`, `estimate`, `weights`, `divergence` and `test`. `fits[i]`
        is one of them.

    Raises
    ------
    ValueError, TypeError
        If an option or a shape is wrong, or if no pair can be fitted.

    Warns
    -----
    RuntimeWarning
        If some pairs cannot be fitted. They give NaN, and `Fits.failures` has the causes.
    OverlapWarning
        If part of a numerator lies where its denominator has no rows. Among pairs that are fitted
        together, this call checks only the most suspect one. `weights` and `divergence` check all.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> xs, ys = rng.random((2000, 500, 1)) ** 0.5, rng.random((2000, 500, 1))  # r(z) = 2z
    >>> fits = lp.fit_many(xs, ys, degree=1, bandwidths=[0.2, 0.4])
    >>> result = fits.estimate([0.5, 1.0])
    >>> result.value.shape
    (2000, 2, 2)
    >>> result.value.mean(axis=0).round(1).tolist()
    [[1.0, 2.1], [1.0, 2.0]]
    """
    data = numerators, denominators
    weights = numerator_weights, denominator_weights
    clusters = numerator_clusters, denominator_clusters
    are_counts = check_counts(counts)
    check_vectors(data, weights, clusters)
    if by is None:
        pairs = read_pairs(data, weights, clusters)
    else:
        pairs = split_pairs(data, weights, clusters, by)

    axes = listed_options(bandwidth, degree, bandwidths, degrees)
    common = {"degree": degree, "bandwidth": bandwidth, "kernel": kernel, "trim": trim}
    common |= {"start": start, "method": method, "workers": workers}
    combinations = itertools.product(*axes.values())
    asked = [common | dict(zip(axes, values, strict=True)) for values in combinations]
    grid = [read_options(pairs.columns, **options) for options in asked]
    asked_periods(periodic, pairs.columns)  # A bad period is an error of the call, not of a pair.

    with progress_bar(progress, len(pairs.labels), "fitting", counted=True) as advance:
        batch = _together(pairs, grid, are_counts, periodic, advance)
        left: Iterable[int] = range(len(pairs.labels))
        if batch is not None:
            left = np.flatnonzero(batch.kinds < 0).tolist()
        alone, failures = _one_by_one(pairs, left, asked, counts, periodic, advance)
    members = Members(
        pairs.labels,
        pairs.by,
        axes,
        grid,
        pairs.columns,
        _denominator_rows(pairs),
        [labels is not None for labels in clusters],
        batch,
        alone,
        failures,
        bool(progress),
    )
    warn_of_columns(models[0][0].schema for models in alone.values())
    warn_of_many(members, failures, _poor_overlaps(members))
    return Fits(members)


def _together(
    pairs: Pairs, grid: list[Options], counts: bool | None, periodic: Any, advance: Advance
) -> Batch | None:
    """Returns a batch of the pairs that can be fitted together, or None if none can be."""
    if not can_batch(grid) or any(side.clusters is not None for side in pairs.sides):
        return None
    is_tuned = grid[0].bandwidth is None
    if (schema := numeric_schema(pairs, is_tuned)) is None:
        return None
    schema = with_periods(schema, periodic)
    for options in grid:
        check_periods(options.bandwidth, schema)
    if is_tuned and not suits_low_dim(schema, len(schema), grid[0]):
        return None
    x, y = (stack_of(side, schema, counts) for side in pairs.sides)
    if not is_tuned:
        return survey_batch(schema, (x, y), len(pairs.labels), grid, counts, advance)
    # The tuning takes nearly all the time, so it is what the progress bar counts.
    batch = survey_batch(schema, (x, y), len(pairs.labels), grid, counts, lambda _: None)
    return tuned_batch(batch, advance)


def _one_by_one(
    pairs: Pairs,
    fits: Iterable[int],
    asked: list[dict[str, Any]],
    counts: Any,
    periodic: Any,
    advance: Advance,
) -> tuple[dict[int, list[Model]], dict[int, str]]:
    """Fits the pairs at some positions under each set of options that was `asked`.

    It returns the models of those that succeed, and the error message of those that fail.
    """
    models, failures = {}, {}
    shared = SharedRows({side.label for side in pairs.sides if side.is_shared}, {})
    for fit in fits:
        data, weights, clusters = zip(*(side.of_fit(fit) for side in pairs.sides), strict=True)
        try:
            models[fit] = [
                fit_pair(data, weights, clusters, counts, options, periodic, shared)
                for options in asked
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


def _denominator_rows(pairs: Pairs) -> np.ndarray:
    denominators = pairs.sides[1]
    if denominators.is_shared:
        return np.full(len(pairs.labels), denominators.samples.rows)
    return shapes_of(denominators.samples)[:, 0]


def _poor_overlaps(members: Members) -> dict[int, Overlap]:
    """Returns the poor overlaps among the pairs fitted one by one, and the batch's most suspect."""
    checked = list(members.alone)
    if members.batch is not None and members.batch.suspect is not None:
        checked.append(members.batch.suspect)
    overlaps = {fit: members.model(fit, 0)[0].overlap for fit in checked}
    return {fit: overlap for fit, overlap in overlaps.items() if overlap.is_poor}
