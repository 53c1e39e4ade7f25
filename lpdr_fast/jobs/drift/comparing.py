"""`compare`: from two tables to a drift report."""

import numbers
from typing import Any

import numpy as np

from ...data.notices import warn_of_columns
from ...data.reading import read_samples
from ...engine.options import read_options
from ...inference.divergence import divergence_of
from ...inference.equality.running import equality_of
from ...inference.explanation import Explanation, explanation_of
from ...inference.fitted import fit_samples
from .absences import Absences, find_absences
from .features import Binned, Pooled, bin_columns
from .findings import ColumnChange, Combination
from .profiles import profile_of
from .ranking import COMBINED, FOLLOWS, MOVED, STEADY, SUSPECTED, Ranking, rank_columns
from .report import DriftReport
from .wording import Words, listing

_MOST_PICTURES, _FEWEST_PICTURES = 8, 2
_NOTABLE = 0.15  # the share at which a column, or a part of the fit, is worth a mention
_VISIBLE = 2.5  # standard errors, for a suspected change to be put into words
_PERMUTATIONS, _MOST_PERMUTATIONS = 999, 999_999
_TAIL_DRAWS = 10  # that are expected beyond the significance level, so that it can be reached


def compare(
    numerator: Any,
    denominator: Any,
    *,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    numerator_clusters: Any = None,
    denominator_clusters: Any = None,
    counts: bool | str = "auto",
    significance_level: float = 0.05,
    rng: Any = 0,
    workers: int = -1,
    progress: bool = False,
) -> DriftReport:
    """Report whether a table changed, by how much, in which columns, and how.

    Parameters
    ----------
    numerator, denominator
        The new rows and the old ones: any tables that `fit` takes.
    numerator_weights, denominator_weights : array of shape (rows,), optional
        Row weights. The weighted distributions are compared.
    numerator_clusters, denominator_clusters : array of shape (rows,), optional
        A label for each row. Rows with one label, in either sample, may depend on each other.
    counts : bool or "auto"
        Whether the weights count independent rows, as in `fit`.
    significance_level : float, default 0.05
        The table is held to have changed if the p-value is no greater. At least 0.00001.
    rng : int or numpy.random.Generator, default 0
        The seed of the test's relabellings and the divergence's folds.
    workers : int, default -1
        Threads, or -1 for all.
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
    permutations = _permutations(significance_level)
    weights = numerator_weights, denominator_weights
    clusters = numerator_clusters, denominator_clusters
    schema, samples, _ = read_samples(numerator, denominator, weights, clusters, counts)
    options = read_options(schema, workers=workers, progress=progress)
    warn_of_columns([schema])
    pvalue = equality_of(schema, samples, clusters, options, permutations, rng).pvalue
    fitted, changed = fit_samples(schema, samples, options), pvalue <= significance_level
    divergence, parts = divergence_of(fitted, "kl", rng), explanation_of(fitted)

    # The fit pools rare levels, but a new level must be named however few rows it has.
    schema, samples, _ = read_samples(
        numerator, denominator, weights, clusters, counts, pools_levels=False
    )
    pooled, names = Pooled.of(samples), list(schema.names or schema.labels)
    binned = {column.source.column: column for column in bin_columns(schema, pooled)}
    ranking = rank_columns(list(binned.values()), pooled, len(schema))
    absences, words = find_absences(schema, pooled), Words(schema, pooled)
    combinations = []
    if changed:
        combinations = _combinations(ranking, parts, binned, words, names)
        ranking = _with_fitted_parts(ranking, parts, names)
    else:
        ranking = ranking._replace(roles=[STEADY] * len(names))
    shares = ranking.parts / (ranking.parts.sum() or 1)
    order = np.argsort(-shares, kind="stable").tolist()
    columns = {
        i: _column(i, shares[i], changed, ranking, absences[i], binned.get(i), words, names)
        for i in order
    }
    leading = sorted((i for i in order if i in binned), key=lambda i: columns[i].role == STEADY)
    count = np.clip(
        sum(c.role != STEADY for c in columns.values()), _FEWEST_PICTURES, _MOST_PICTURES
    )
    options = read_options(schema, workers=workers)
    return DriftReport(
        pvalue,
        float(significance_level),
        divergence,
        tuple(columns.values()),
        tuple(combinations),
        (samples[0].rows, samples[1].rows),
        permutations,
        {
            names[i]: profile_of(binned[i], absences[i], pooled, words, options)
            for i in leading[:count]
        },
    )


def _permutations(level: Any) -> int:
    least = _TAIL_DRAWS / (_MOST_PERMUTATIONS + 1)
    if not (isinstance(level, numbers.Real) and least <= float(level) < 1):
        raise ValueError(f"significance_level must be from {least:.5f} to below 1, got {level!r}")
    return max(round(_TAIL_DRAWS / float(level)) - 1, _PERMUTATIONS)


def _with_fitted_parts(ranking: Ranking, parts: Explanation, names: list[Any]) -> Ranking:
    """Where no simple cause was found, the fit may still know of a finer pattern."""
    if not parts.parts or set(ranking.roles) != {STEADY}:
        return ranking
    shares = np.zeros(len(names))
    for part in parts.parts:
        shares[[names.index(name) for name in part.columns]] += part.share / len(part.columns)
    # The causes' sizes are on the scale of chi-squared, where a fitted term must pass about 10.
    return ranking._replace(parts=ranking.parts + 10 * shares)


def _combinations(
    ranking: Ranking, parts: Explanation, binned: dict[int, Binned], words: Words, names: list[Any]
) -> list[Combination]:
    found: dict[frozenset[Any], Combination] = {}
    for relation in sorted(ranking.relations, key=lambda relation: -relation.size):
        own = tuple(names[i] for i in relation.columns)
        found.setdefault(frozenset(own), Combination(own, words.relation(relation, binned)))
    # The ratio also needs a column's neighbours to say that the column alone was edited.
    has_cause = set(ranking.roles) != {STEADY}
    blamed = {n for n, role in zip(names, ranking.roles, strict=True) if role in (MOVED, COMBINED)}
    for part in parts.parts:
        is_notable = len(part.columns) > 1 and part.share > _NOTABLE
        if not is_notable or (has_cause and not blamed.issuperset(part.columns)):
            continue
        if part.kind == "rule":
            text = f"One group of rows changed its share: {part.description}."
        elif not has_cause or (part.kind == "pair" and not ranking.relations):
            text = f"The way that {listing(part.columns)} go together changed."
        else:
            continue
        found.setdefault(frozenset(part.columns), Combination(part.columns, text))
    return list(found.values())


def _column(
    i: int,
    share: float,
    changed: bool,
    ranking: Ranking,
    absences: Absences,
    binned: Binned | None,
    words: Words,
    names: list[Any],
) -> ColumnChange:
    role = ranking.roles[i]
    if role == STEADY and changed and share > _NOTABLE:
        role = SUSPECTED
    signs = ranking.signs.get(i, np.zeros(1))
    has_own = role in (MOVED, FOLLOWS) or (role == SUSPECTED and np.abs(signs).max() > _VISIBLE)
    text = words.change(binned if has_own else None, signs, absences, i)
    if role != FOLLOWS and (absences.gaps_changed or absences.new or absences.vanished):
        role = MOVED
    partners = [names[sum(r.columns) - i] for r in ranking.relations if i in r.columns]
    if role == COMBINED:
        text = f"goes differently with {listing(list(dict.fromkeys(partners)))}"
    new, vanished = (
        tuple(words.levels(i)[code] for code in own) for own in (absences.new, absences.vanished)
    )
    leader = names[ranking.leaders[i]] if role == FOLLOWS else None
    x_gaps, y_gaps = absences.gaps.tolist()
    return ColumnChange(
        names[i],
        float(share),
        role,
        leader,
        text,
        x_gaps,
        y_gaps,
        absences.gaps_changed,
        new,
        vanished,
    )
