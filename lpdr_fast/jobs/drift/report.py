"""The drift report, and the forms that it is shown in."""

import os
from dataclasses import dataclass, field
from typing import Any

from ...inference.divergence import Divergence
from ...phrases import counted
from ...plots.profiles import Profile
from . import verdict
from .findings import FOLLOWS, MISMATCHED, STEADY, ColumnChange, Combination, Example
from .profiles import MISSING_LABEL
from .rendering import json_types, notebook_html, text_table, write_page

_TITLE = "Drift report"
_MOST_LISTED = 12
_EXAMPLE_COLUMNS = 6  # An example is shown in this many of the leading columns.


@dataclass(frozen=True, eq=False, repr=False)
class DriftReport:
    """A report on how the new rows (the numerator) differ from the old ones (the denominator).

    It holds no rows, unless `examples` were asked for.

    Attributes
    ----------
    pvalue : float
        The p-value of `equality_test` on the whole table.
    significance_level : float
        The level at which `changed` is judged.
    divergence : Divergence
        KL(new || old) in nats, with `confidence_interval()`.
    columns : tuple of ColumnChange
        Every column. Any that appeared, vanished or changed kind come first, and the others follow
        in falling order of their share in the change.
    combinations : tuple of Combination
        The sets of columns that changed in how they go together.
    rows : tuple of int
        The numbers of new and old rows, not counting those of weight zero.
    permutations : int
        How many times the test relabelled the rows. `pvalue` is at least 1 / (`permutations` + 1).
    periods : tuple of str or None
        What the new rows and the old ones are called.
    examples : tuple of Example
        The new rows at which the ratio is greatest, if any were asked for.
    """

    pvalue: float
    significance_level: float
    divergence: Divergence
    columns: tuple[ColumnChange, ...]
    combinations: tuple[Combination, ...]
    rows: tuple[int, int]
    permutations: int
    _profiles: dict[Any, Profile] = field(repr=False)  # These are the pictures, by column name.
    periods: tuple[str, str] | None = None
    examples: tuple[Example, ...] = ()

    @property
    def changed(self) -> bool:
        """Whether `pvalue` is at most `significance_level`, or there are `mismatched_columns`."""
        return self.pvalue <= self.significance_level or bool(self.mismatched_columns)

    @property
    def mismatched_columns(self) -> tuple[Any, ...]:
        """The names of the columns that appeared, vanished or changed kind."""
        return tuple(column.name for column in self.columns if column.role in MISMATCHED)

    @property
    def unused_columns(self) -> dict[Any, str]:
        """The columns whose labels are too rare to compare, as in `DensityRatio.unused_columns`."""
        return self.divergence.unused_columns

    @property
    def verdict(self) -> str:
        """Whether the table changed, where and by how much, in a few plain sentences."""
        return " ".join(self._sentences())

    def to_frame(self) -> Any:
        """Return the findings on the columns as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by column, the most responsible first, with the fields of `ColumnChange`.
        """
        import pandas as pd

        index = pd.Index([c.name for c in self.columns], name="column", tupleize_cols=False)
        return pd.DataFrame([c[1:] for c in self.columns], index, ColumnChange._fields[1:])

    def to_dict(self) -> dict[str, Any]:
        """Return the report in the types of JSON.

        Returns
        -------
        dict
            The attributes, `changed`, `verdict` and `unused_columns`. The divergence has its 95%
            interval as `low` and `high`; `high` is None for a lower bound. A name or level of
            another type is text.
        """
        low, high = self.divergence.confidence_interval()
        divergence = dict(vars(self.divergence))
        unused = divergence.pop("unused_columns")
        return json_types(
            {
                "changed": self.changed,
                "pvalue": self.pvalue,
                "significance_level": self.significance_level,
                "permutations": self.permutations,
                "verdict": self.verdict,
                "unused_columns": unused,
                "divergence": divergence | {"low": low, "high": high},
                "rows": dict(zip(("numerator", "denominator"), self.rows, strict=True)),
                "columns": [column._asdict() for column in self.columns],
                "combinations": [combination._asdict() for combination in self.combinations],
                "periods": self.periods,
                "examples": [example._asdict() for example in self.examples],
            }
        )

    def to_html(self, path: str | os.PathLike[str] | None = None, *, title: str = _TITLE) -> str:
        """Write the report as one page, with no scripts and no links to other files. Needs Jinja2.

        Parameters
        ----------
        path : path, optional
            Where to write it, in UTF-8.
        title : str, default "Drift report"
            The page's title. One of your own, such as "July against May", joins the headline.

        Returns
        -------
        str
            The page.
        """
        return write_page(
            __package__,
            "report.html",
            path,
            report=self,
            title=title,
            has_own_title=title != _TITLE,
            profiles=self._profiles,
            examples=self._example_table(),
            sentences=self._sentences(),
            pvalue=self._pvalue_text(),
            divergence=verdict.divergence_text(self.divergence),
        )

    def plot(self, ax: Any = None, *, most: int = 12) -> Any:
        """Draw the leading columns' shares as bars, coloured by role.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure is made.
        most : int, default 12
            How many columns to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ...plots.ranking import plot_ranking

        shown = sorted(self.columns, key=lambda column: column.role == STEADY)[:most]
        return plot_ranking(
            [str(column.name) for column in shown],
            [column.share for column in shown],
            [column.role for column in shown],
            [_role_text(column) for column in shown],
            f"{verdict.headline(self.changed, self.periods)} p = {self._pvalue_text()}",
            ax,
        )

    def _sentences(self) -> list[str]:
        differs = self.pvalue <= self.significance_level
        sentences = [
            verdict.headline(self.changed, self.periods),
            verdict.mismatched(self.columns),
            verdict.where(differs, self.columns),
            verdict.size(differs, self.divergence),
            verdict.left_out(self.unused_columns),
        ]
        return [sentence for sentence in sentences if sentence]

    def _pvalue_text(self) -> str:
        is_least_possible = round(self.pvalue * (self.permutations + 1)) <= 1
        return f"{self.pvalue:.3g} or less" if is_least_possible else f"{self.pvalue:.3g}"

    def _figures(self) -> str:
        value, interval = verdict.divergence_text(self.divergence)
        return f"p-value {self._pvalue_text()}; KL divergence {value} (95% interval {interval})"

    def _column_table(self) -> list[list[str]]:
        """Returns a header and a row for each leading column, or nothing if all are steady."""
        changed = [column for column in self.columns if column.role != STEADY]
        if not changed:
            return []
        rows = [
            [str(column.name), f"{column.share:.0%}", _role_text(column), column.description]
            for column in changed[:_MOST_LISTED]
        ]
        return [["column", "share", "role", "how"], *rows]

    def _further_lines(self) -> list[str]:
        """Returns a count of the changed columns that are not listed, and the combinations."""
        unlisted = sum(column.role != STEADY for column in self.columns) - _MOST_LISTED
        lines = [f"and {counted(unlisted, 'more column')}"] if unlisted > 0 else []
        return lines + [c.description for c in self.combinations[:_MOST_LISTED]]

    def _example_table(self) -> list[list[str]]:
        """Returns a header and a row for each example, in the leading columns."""
        if not self.examples:
            return []
        ranks = {column.name: rank for rank, column in enumerate(self.columns)}
        names = sorted(self.examples[0].values, key=lambda name: ranks.get(name, len(ranks)))
        names = names[:_EXAMPLE_COLUMNS]
        rows = [["row", "new ÷ old", *map(str, names)]]
        for example in self.examples:
            cells = [_cell_text(example.values[name]) for name in names]
            rows.append([str(example.row), f"{example.ratio:,.1f}", *cells])
        return rows

    def __repr__(self) -> str:
        table = [[name, share.rjust(5), *rest] for name, share, *rest in self._column_table()]
        paragraphs = [
            [*self._sentences(), self._figures()],
            text_table(table),
            self._further_lines(),
        ]
        if self.examples:
            paragraphs.append(["The most changed rows:", *text_table(self._example_table())])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _repr_html_(self) -> str:
        lines = [*self._sentences(), self._figures(), *self._further_lines()]
        return notebook_html(lines, self._column_table(), self._example_table())


def _cell_text(value: Any) -> str:
    if value is None:
        return MISSING_LABEL
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _role_text(column: ColumnChange) -> str:
    return f"follows {column.follows}" if column.role == FOLLOWS else column.role
