"""`DensityRatio.explain`: ranks the parts of log r, to show what differs between the samples."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engine.fitting.ratio import SMALL_FACTOR
from ..engine.formulas.start import with_given
from .fitted import Fitted
from .markup import html_table

_ROWS = 4096  # The parts are measured on so many rows of each sample.
_LEAST_SHARE = 0.005  # A part is listed only if its variance is this share of the largest one's.
_MOST_PRINTED = 15
_HEADER = "share", "factor on r", "kind", "what differs"


class Difference(NamedTuple):
    """One part of log r.

    Attributes
    ----------
    kind : str
        "column", "pair", "interaction" (of three or four columns), "rule", "direction", "plane" or
        "local fit".
    description : str
        The part in words, with the columns' own names and units. A direction's loadings are per
        standard deviation. A local fit gives its degree, and its weight if it is averaged with the
        start alone.
    columns : tuple
        The names of the columns that it depends on.
    share : float
        Its variance over that of all the parts, in both samples together.
    low, high : float
        The factors by which it moves r, at its 2.5% and 97.5% quantiles, about its mean.
    """

    kind: str
    description: str
    columns: tuple[Any, ...]
    share: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """The parts of log r, the largest first. It is a sequence of them.

    Attributes
    ----------
    parts : tuple of Difference
        Parts under a two-hundredth of the largest are left out. There are none if no difference
        between the samples was found.
    """

    parts: tuple[Difference, ...]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> Difference:
        return self.parts[index]

    def to_frame(self) -> Any:
        """Return the parts as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each part, and a column for each field of `Difference`.
        """
        import pandas as pd

        return pd.DataFrame(self.parts, columns=Difference._fields)

    def plot(self, ax: Any = None, *, most: int = 12) -> Any:
        """Draw each part's share as a bar.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        most : int, default 12
            How many parts to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ..plots.explanations import plot_shares

        shown = self.parts[:most]
        return plot_shares(
            [f"{p.kind}: {p.description}" for p in shown], [p.share for p in shown], ax
        )

    def _rows(self) -> list[list[str]]:
        return [
            [
                f"{p.share:.0%}" if p.share >= 0.01 else "<1%",
                f"{p.low:.2g} to {p.high:.3g}",
                p.kind,
                p.description,
            ]
            for p in self.parts
        ]

    def __repr__(self) -> str:
        if not self.parts:
            return "No difference between the samples was found: r = 1."
        rows = [_HEADER, *self._rows()[:_MOST_PRINTED]]
        lines = ["{:>5}  {:<14}  {:<11}  {}".format(*row) for row in rows]
        if len(self) > _MOST_PRINTED:
            lines.append(f"and {len(self) - _MOST_PRINTED} smaller parts")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        if not self.parts:
            return f"<p>{self!r}</p>"
        return html_table(_HEADER, self._rows())


def part_values(
    fitted: Fitted, columns: np.ndarray
) -> tuple[list[tuple[str, str, tuple[int, ...]]], np.ndarray]:
    """Returns each part's kind, description and columns, and its values of shape (parts, rows)."""
    ratio, labels = fitted.ratio, fitted.schema.labels
    parts, values = [], np.empty((0, columns.shape[1]))
    if (start := ratio.start) is not None:
        parts = [(part.kind, part.description, part.columns) for part in start.parts]
        values = start.shares.values(with_given(columns, start.given), ratio.workers)
    if ratio.fit is not None:
        used = tuple(np.isfinite(fitted.bandwidth).nonzero()[0].tolist())
        names = ", ".join(labels[i] for i in used[:5]) + (", ..." if len(used) > 5 else "")
        weight = f", with a weight of {ratio.share:.0%}" if ratio.share < 1 else ""
        parts.append(("local fit", f"{names}: degree {fitted.degree}{weight}", used))
        local = np.nan_to_num(ratio.fit.values(ratio.points(columns)), nan=1.0)
        values = np.vstack([values, ratio.share * np.log(np.maximum(local, SMALL_FACTOR))])
    return parts, values


def explanation_of(fitted: Fitted) -> Explanation:
    shards = [sample.pilot.thinned(_ROWS) for sample in fitted.samples]
    # Each sample has half of the weight.
    sizes = [np.abs(shard.row_weights) for shard in shards]
    weights = np.concatenate([size / (2 * size.sum()) for size in sizes])
    parts, values = part_values(fitted, np.hstack([shard.columns for shard in shards]))
    values = values - np.einsum("pr,r->p", values, weights)[:, None]
    variances = np.einsum("pr,pr,r->p", values, values, weights)
    variances[variances <= max(_LEAST_SHARE * variances.max(initial=0), 1e-12)] = 0
    names = fitted.schema.names or fitted.schema.labels
    differences = []
    for i in np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)]:
        kind, description, columns = parts[i]
        # A start that the user gave acts as a further column, which has no name.
        column_names = tuple(names[column] for column in columns if column < len(names))
        share = float(variances[i] / variances.sum())
        ends = np.quantile(values[i], [0.025, 0.975], weights=weights, method="inverted_cdf")
        low, high = np.exp(ends).tolist()
        differences.append(Difference(kind, description, column_names, share, low, high))
    return Explanation(tuple(differences))
