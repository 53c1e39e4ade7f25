"""The drift report, and the forms that it is shown in."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

from ...inference.divergence import Divergence
from ...inference.markup import html_table
from ...plots.profiles import Profile
from . import verdict
from .findings import FOLLOWS, MISMATCHED, STEADY, ColumnChange, Combination, Example
from .page import write_page

_TITLE = "Drift report"
_MOST_LISTED = 12
_EXAMPLE_COLUMNS = 6  # the leading ones, in which an example is shown


@dataclass(frozen=True, eq=False, repr=False)
class DriftReport:
    """How the numerator, the new rows, differs from the denominator.

    It holds no rows, unless `examples` were asked for.

    Attributes
    ----------
    pvalue : float
        Of `equality_test`, for the whole table.
    significance_level : float
        That `changed` is judged at.
    divergence : Divergence
        KL(new || old) in nats, with `confidence_interval()`.
    columns : tuple of ColumnChange
        Every column: any that appeared, vanished or changed kind, and then the most responsible.
    combinations : tuple of Combination
        Columns that changed in how they go together.
    rows : tuple of int
        Of the numerator and the denominator, without those of weight zero.
    permutations : int
        The test's relabellings. The least `pvalue` is 1 / (`permutations` + 1).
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
    _profiles: dict[Any, Profile] = field(repr=False)  # of the leading columns, by name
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
        """As `DensityRatio.unused_columns`. A change in their labels is not looked for."""
        return self.divergence.unused_columns

    @property
    def verdict(self) -> str:
        """Whether the table changed, where and by how much, in a few plain sentences."""
        return " ".join(self._sentences())

    def to_frame(self) -> Any:
        """The columns as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by column, the most responsible first, with the fields of `ColumnChange`.
        """
        import pandas as pd

        index = pd.Index([c.name for c in self.columns], name="column", tupleize_cols=False)
        return pd.DataFrame([c[1:] for c in self.columns], index, ColumnChange._fields[1:])

    def to_dict(self) -> dict[str, Any]:
        """The report in the types of JSON.

        Returns
        -------
        dict
            The attributes, `changed`, `verdict` and `unused_columns`. The divergence has its 95%
            interval as `low` and `high`; `high` is None for a lower bound. A name or level of
            another type is text.
        """
        (low, high), divergence = self.divergence.confidence_interval(), {**vars(self.divergence)}
        unused = divergence.pop("unused_columns")
        return plain(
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
                "combinations": [found._asdict() for found in self.combinations],
                "periods": self.periods,
                "examples": [example._asdict() for example in self.examples],
            }
        )

    def to_html(self, path: str | os.PathLike[str] | None = None, *, title: str = _TITLE) -> str:
        """The report as one page, with no scripts and no links to other files. Needs Jinja2.

        Parameters
        ----------
        path : path, optional
            Where to write it, in UTF-8.
        title : str, default "Drift report"
            One of your own, such as "July against May", stands in the headline.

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
        found = [
            verdict.headline(self.changed, self.periods),
            verdict.mismatched(self.columns),
            verdict.where(differs, self.columns),
            verdict.size(differs, self.divergence),
            verdict.left_out(self.unused_columns),
        ]
        return list(filter(None, found))

    def _pvalue_text(self) -> str:
        return f"{self.pvalue:.3g}" + " or less" * (self.pvalue * (self.permutations + 1) < 1.5)

    def _figures(self) -> str:
        value, interval = verdict.divergence_text(self.divergence)
        return f"p-value {self._pvalue_text()}; KL divergence {value} (95% interval {interval})"

    def _table(self) -> tuple[list[list[str]], list[str]]:
        """The header and rows, and the lines that come after them."""
        named = [column for column in self.columns if column.role != STEADY]
        rows = [
            [str(c.name), f"{c.share:.0%}", _role_text(c), c.description]
            for c in named[:_MOST_LISTED]
        ]
        more = [f"and {len(named) - len(rows):,} more columns"] * (len(named) > len(rows))
        header = [["column", "share", "role", "how"]] * bool(rows)
        return header + rows, more + [c.description for c in self.combinations[:_MOST_LISTED]]

    def _example_table(self) -> list[list[str]]:
        """The header and a row for each example, in the leading columns."""
        if not self.examples:
            return []
        places = {column.name: k for k, column in enumerate(self.columns)}
        names = sorted(self.examples[0].values, key=lambda name: places.get(name, len(places)))
        names = names[:_EXAMPLE_COLUMNS]
        rows = [
            [str(own.row), f"{own.ratio:,.1f}", *(_cell_text(own.values[name]) for name in names)]
            for own in self.examples
        ]
        return [["row", "new ÷ old", *map(str, names)], *rows]

    def __repr__(self) -> str:
        rows, after = self._table()
        name, role = (max((len(row[k]) for row in rows), default=0) for k in (0, 2))
        table = [f"{r[0]:<{name}}  {r[1]:>5}  {r[2]:<{role}}  {r[3]}".rstrip() for r in rows]
        parts: tuple[list[str], ...] = [*self._sentences(), self._figures()], table, after
        if self.examples:
            parts += (["The most changed rows:", *text_table(self._example_table())],)
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _repr_html_(self) -> str:
        (headline, *rest), (rows, after) = self._sentences(), self._table()
        summary = html_table([headline], [[line] for line in (*rest, self._figures(), *after)])
        tables = [html_table(own[0], own[1:]) for own in (rows, self._example_table()) if own]
        return f"<div>{summary}{''.join(tables)}</div>"


def text_table(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose cells are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cell_text(value: Any) -> str:
    return "(gap)" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _role_text(column: ColumnChange) -> str:
    return f"follows {column.follows}" if column.role == FOLLOWS else column.role


def plain(value: Any) -> Any:
    """The same in the types of JSON."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
