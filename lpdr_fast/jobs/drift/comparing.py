"""Defines `compare`, which turns two tables into a drift report."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...data.notices import warn_of_columns
from ...data.reading import check_vectors, read_samples
from ...data.samples import Samples
from ...data.schema import Schema
from ...data.tables import Table, index_of, read_table
from ...engine.options import read_options, whole_number
from ...inference.divergence import divergence_of
from ...inference.equality.running import equality_of
from ...inference.explanation import explanation_of
from ...inference.fitted import fit_samples
from .describing import Description
from .examples import find_examples
from .groups import read_groups
from .mismatches import match_columns, without_mismatches
from .report import DriftReport

PERMUTATIONS, MOST_PERMUTATIONS = 999, 999_999
_TAIL_DRAWS = 10  # There are enough permutations for this many to fall beyond the level.
_MOST_EXAMPLES = 1000
# Each fold of the divergence costs most of a fit, and in a wide table the test costs another.
_WIDE_COLUMNS, _WIDE_FOLDS = 100, 2


class EncodedSamples(NamedTuple):
    """Both samples, with the schema that encoded them."""

    schema: Schema
    samples: Samples


def read_twice(
    new: Table,
    old: Table,
    weights: tuple[Any, Any],
    clusters: tuple[Any, Any],
    counts: Any,
    periodic: Any,
) -> tuple[EncodedSamples, EncodedSamples]:
    """Returns the samples as the test and the fit take them, and with a level for every label.

    The fit pools rare levels, but a report must name a new level however few rows it has.
    """

    def read(pools_levels: bool) -> EncodedSamples:
        schema, samples, _ = read_samples(
            new, old, weights, clusters, counts, pools_levels=pools_levels, periodic=periodic
        )
        return EncodedSamples(schema, samples)

    return read(pools_levels=True), read(pools_levels=False)


def compare(
    numerator: Any,
    denominator: Any,
    *,
    periodic: Any = None,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: bool | str = "auto",
    significance_level: float = 0.05,
    groups: Mapping[Any, Any] | None = None,
    periods: Sequence[Any] | None = None,
    examples: int = 0,
    rng: Any = 0,
    workers: int = -1,
    progress: bool = False,
) -> DriftReport:
    """Report whether a table changed, by how much, in which columns, and how.

    Parameters
    ----------
    numerator, denominator
        The new rows and the old ones: any tables that `fit` takes. A column that only one has, or
        that holds another kind of value in each, is reported and left out of the comparison.
    periodic : mapping, optional
        The period of each column that comes round again, as in `fit`.
    numerator_weights, denominator_weights : array of shape (rows,), optional
        Row weights. The weighted distributions are compared.
    numerator_clusters, denominator_clusters : array of shape (rows,), optional
        A label for each row. Rows with one label, in either sample, may depend on each other.
    counts : bool or "auto"
        Whether the weights count independent rows, as in `fit`.
    significance_level : float, default 0.05
        The table counts as changed if the p-value is no greater. It must be at least 0.00001.
    groups : mapping, optional
        Sets of columns to report as one, each with a list of names or a pattern, as in
        ``{"place": ["lat", "lon"], "text": "emb_*"}``.
    periods : (str, str), optional
        What to call the new rows and the old ones in the headline, such as ``("July", "May")``.
    examples : int, default 0
        How many of the most changed new rows to show. The report then holds their values.
    rng : int or numpy.random.Generator, default 0
        The seed of the test's relabellings and the divergence's folds.
    workers : int, default -1
        The number of threads, or -1 for all.
    progress : bool, default False
        Show progress bars. Needs tqdm.

    Returns
    -------
    DriftReport

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> def people(rows, height):
    ...     height = rng.normal(height, 9, rows)
    ...     weight = height - rng.normal(95, 8, rows)
    ...     return {"age": rng.uniform(20, 70, rows), "height": height, "weight": weight}
    >>> report = lp.compare(people(400, 175), people(4000, 170))
    >>> report.pvalue, sorted((column.name, column.role) for column in report.columns)
    (0.001, [('age', 'steady'), ('height', 'moved'), ('weight', 'follows')])
    """
    level = check_significance(significance_level)
    permutations = max(round(_TAIL_DRAWS / level) - 1, PERMUTATIONS)
    examples = whole_number("examples", examples, 0, _MOST_EXAMPLES)
    periods = _check_periods(periods)
    weights = numerator_weights, denominator_weights
    clusters = numerator_clusters, denominator_clusters
    tables = read_table(numerator, "numerator"), read_table(denominator, "denominator")
    check_vectors((numerator, denominator), weights, clusters)
    new, old, mismatches = match_columns(*tables)
    periodic = without_mismatches(periodic, mismatches)
    (schema, samples), all_levels = read_twice(new, old, weights, clusters, counts, periodic)
    groups = read_groups(groups, [*(schema.names or schema.labels), *(c.name for c in mismatches)])
    options = read_options(schema, workers=workers, progress=progress)
    warn_of_columns([schema])
    pvalue = equality_of(schema, samples, clusters, options, permutations, rng).pvalue
    fitted = fit_samples(schema, samples, options)
    parts = explanation_of(fitted).parts
    description = Description(*all_levels, pvalue <= level, groups, mismatches, parts)
    folds = _WIDE_FOLDS if len(schema) > _WIDE_COLUMNS else None
    changed_rows = find_examples(fitted, new, numerator_weights, index_of(numerator), examples)
    return DriftReport(
        pvalue=pvalue,
        significance_level=level,
        divergence=divergence_of(fitted, "kl", rng, folds),
        columns=description.columns,
        combinations=description.combinations,
        rows=(samples[0].rows, samples[1].rows),
        permutations=permutations,
        _profiles=description.profiles(workers),
        periods=periods,
        examples=tuple(changed_rows),
    )


def check_significance(level: Any) -> float:
    """Returns the level as a float, if the test can reach it with its most permutations."""
    least = _TAIL_DRAWS / (MOST_PERMUTATIONS + 1)
    if not (isinstance(level, numbers.Real) and least <= float(level) < 1):
        raise ValueError(f"significance_level must be from {least:.5f} to below 1, got {level!r}")
    return float(level)


def _check_periods(periods: Any) -> tuple[str, str] | None:
    if periods is None:
        return None
    if not isinstance(periods, list | tuple) or len(periods) != 2:
        raise ValueError(f'periods must be two names, such as ("July", "May"), got {periods!r}')
    return str(periods[0]), str(periods[1])
