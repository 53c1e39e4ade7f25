"""Measures how often a drift report ranks two changed columns of 20 first, and its test's level.

python -m asv_bench.compare.drift [--runs 40] [--tables loans] [--changes gaps none] [--whole]

Each run draws 400 new rows and 4,000 old ones from one table, and changes two columns of the new
rows, picked at random. The report's ranking is compared with one by a test of each column alone:
Kolmogorov-Smirnov for numbers, Fisher's for their missing values, and chi-squared for levels.

--monitor gives the figures of `monitoring`, for the monitor and for wide reports.
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import lpdr_fast as lp
from lpdr_fast.data.reading import read_samples
from lpdr_fast.jobs.drift.features import table_features
from lpdr_fast.jobs.drift.pooled import PooledRows
from lpdr_fast.jobs.drift.ranking import rank_columns

from . import monitoring, reference
from .splits import real, simulated

NEW, OLD, WIDTH = 400, 4000, 20


def with_levels(load):
    """Returns a loader whose last five columns are cut into four levels."""

    def cut():
        table = load()
        for name in table.columns[-5:]:
            table[name] = pd.qcut(table[name], [0, 0.4, 0.7, 0.9, 1], list("abcd")).astype(str)
        return table

    return cut


TABLES = {
    "independent": with_levels(simulated(WIDTH, 0.0, 40_000)),
    "correlated": with_levels(simulated(WIDTH, 1.0, 40_000)),
    "loans": real("modeldata", "lending_club", "acc_now_delinq delinq_amnt"),
    "hotel": real("modeldata", "hotel_rates", "arrival_date company agent babies near_christmas"),
    "women": real("sampleSelection", "nlswork", "idcode"),
}


@cache
def table_of(name):
    return TABLES[name]().iloc[:, :WIDTH].reset_index(drop=True)


def is_measure(column):
    """Says whether a column holds numbers that it makes sense to shift or stretch."""
    many = column.dtype.kind in "if" and column.nunique() > 12
    return many and column.value_counts(dropna=False, normalize=True).iloc[0] < 0.5


def has_levels(column):
    return column.nunique() <= 12 and column.value_counts(normalize=True).iloc[0] < 0.9


def score(column):
    """Returns normal scores. Ties are broken by the rows' order, which is random."""
    ranks = (column.rank(method="first") - 0.5) / column.count()
    return pd.Series(stats.norm.ppf(ranks), column.index).fillna(0)


def with_scores(column, scores):
    """Returns the column's own values at these scores, so that no new value betrays the change."""
    values = np.quantile(column.dropna(), stats.norm.cdf(scores), method="inverted_cdf")
    return pd.Series(values, column.index).where(column.notna())


def shift(rows, name, rng):
    rows[name] = with_scores(rows[name], score(rows[name]) + rng.choice([-0.3, 0.3]))


def spread(rows, name, rng):
    rows[name] = with_scores(rows[name], 1.3 * score(rows[name]))


def gaps(rows, name, rng):
    """Blanks 5% more of the rows, or 15% if some are missing already."""
    share = 0.15 if rows[name].isna().mean() > 0.01 else 0.05
    rows[name] = rows[name].mask(rng.random(len(rows)) < share)


def levels(rows, name, rng):
    """Gives a fifth of the rows the second commonest level."""
    rows[name] = rows[name].mask(rng.random(len(rows)) < 0.2, rows[name].value_counts().index[1])


def mixed(rows, name, rng):
    fitting = [shift, spread, gaps] if is_measure(rows[name]) else [levels]
    rng.choice(fitting)(rows, name, rng)


def each(edit):
    """Returns a change that applies `edit` to each of the named columns."""

    def change(rows, names, rng):
        for name in names:
            edit(rows, name, rng)
        return rows.sample(NEW, random_state=rng)

    return change


def selection(rows, names, rng):
    """Draws rows by their values in both columns, so that all the other columns follow."""
    first, second = (score(rows[name]).groupby(rows[name]).transform("mean") for name in names)
    first, second = first.fillna(0), second.fillna(0)
    odds = np.exp(0.3 * (first + second * np.sign(first.corr(second))))
    return rows.iloc[rng.choice(len(rows), NEW, replace=False, p=odds / odds.sum())]


def correlation(rows, names, rng):
    """Moves the correlation by 0.3, towards or through zero, and keeps both distributions."""
    first, second = (score(rows[name]) for name in names)
    before = first.corr(second)
    after, rest = before - 0.3 * np.sign(before), second - before * first
    scores = after * first + np.sqrt(1 - after**2) * rest / rest.std()
    rows[names[1]] = with_scores(rows[names[1]], score(scores))
    return rows.sample(NEW, random_state=rng)


# Each change comes with the test of whether a column can take it.
CHANGES = {
    "shift": (each(shift), is_measure),
    "spread": (each(spread), is_measure),
    "gaps": (each(gaps), lambda column: column.isna().mean() < 0.5),
    "levels": (each(levels), has_levels),
    "mixed": (each(mixed), lambda column: is_measure(column) or has_levels(column)),
    "selection": (selection, is_measure),
    "correlation": (correlation, is_measure),
    "none": (each(lambda *_: None), is_measure),
}


@cache
def suitable_columns(table, change):
    return [name for name, column in table_of(table).items() if CHANGES[change][1](column)]


def draw(table, change, seed):
    """Returns the new rows, the old ones, and the names of the changed columns."""
    rng = np.random.default_rng(seed)
    rows = table_of(table).sample(OLD + 10 * NEW, random_state=rng)
    names = rng.choice(suitable_columns(table, change), 2, replace=False).tolist()
    return CHANGES[change][0](rows[OLD:].copy(), names, rng), rows[:OLD], set(names)


def by_single_tests(new, old):
    def pvalue(name):
        x, y = new[name], old[name]
        if x.dtype.kind in "if" and y.nunique() > 12:
            table = [[side.isna().sum(), side.count()] for side in (x, y)]
            return min(stats.ks_2samp(x.dropna(), y.dropna(), method="asymp").pvalue,
                       stats.fisher_exact(table).pvalue)  # fmt: skip
        counts = pd.concat([side.value_counts(dropna=False) for side in (x, y)], axis=1)
        return stats.chi2_contingency(counts.fillna(0)).pvalue

    return sorted(new.columns, key=pvalue)


def by_whole_report(new, old):
    return {column.name: column.role for column in lp.compare(new, old).columns}


def by_ranking(new, old):
    """Returns the report's own ranking, without the fits that take most of its time."""
    schema, samples, _ = read_samples(new, old, pools_levels=False)
    pooled = PooledRows.of(samples)
    ranking = rank_columns(table_features(schema, pooled), pooled, len(schema))
    return {
        schema.names[i]: ranking.roles[i] for i in np.argsort(-ranking.contributions, kind="stable")
    }


def ranks(table, change, seed, is_whole):
    """Returns whether each ranking has both changed columns first, and if another is blamed."""
    new, old, changed = draw(table, change, seed)
    roles = (by_whole_report if is_whole else by_ranking)(new, old)
    blamed = {name for name, role in roles.items() if role in ("moved", "combined")}
    firsts = [set(names[:2]) == changed for names in (list(roles), by_single_tests(new, old))]
    return [*firsts, bool(blamed - changed)]


def alarms(table, change, seed, is_whole):
    pvalue = (lp.compare if is_whole else lp.equality_test)(*draw(table, change, seed)[:2]).pvalue
    return [pvalue <= level for level in (0.01, 0.05, 0.1)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--runs", type=int, default=40, help="for each table and change")
    parser.add_argument("--null-runs", type=int, default=200, help="for each unchanged table")
    parser.add_argument("--whole", action="store_true", help="make each report in full")
    parser.add_argument("--monitor", nargs="+", choices=monitoring.PARTS, help="measure it instead")
    options = parser.parse_args(arguments)
    if options.monitor:
        for part in options.monitor:
            monitoring.PARTS[part](options.runs)
        return
    for change in options.changes:
        if change == "none":
            measure, runs, titles = alarms, options.null_runs, ["p <= 0.01", "0.05", "0.1"]
        else:
            measure, runs = ranks, options.runs
            titles = ["both first", "by single tests", "another blamed"]
        reference.print_header(change, *titles)
        rows = []
        for table in options.tables:
            rows.append(np.mean([measure(table, change, k, options.whole) for k in range(runs)], 0))
            reference.print_row(table, *rows[-1])
        reference.print_row("all", *np.mean(rows, axis=0))
        print()


if __name__ == "__main__":
    main()
