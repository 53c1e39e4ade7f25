"""Draws the reference problems' samples, holds the peers' errors on them, and scores a fit."""

from pathlib import Path

import numpy as np
import pandas as pd

from lpdr_fast import study

from ..benchmarks.cases import hellinger_error

# Each peer's error, averaged over seeds 0 to `seeds` - 1. An empty cell was too costly to run.
_HERE = Path(__file__).parent
SMOOTH_ERRORS = pd.read_csv(_HERE / "peer_errors.csv", index_col=["problem", "n"])
TABLE_ERRORS = pd.read_csv(_HERE / "table_peer_errors.csv", index_col="problem")

SMOOTH = list(SMOOTH_ERRORS.index.unique("problem"))
NULL = "equal2"
INTERVAL_COLUMNS = ["coverage", "half-width / error", "in outer quarters"]


def draw(name: str, rows: int, seed: int) -> tuple[np.ndarray, ...]:
    """Returns both samples, 2,000 fresh points from g, and r at those points."""
    problem, rng = study.get_problem(name), np.random.default_rng(seed)
    x, y = problem.sample(rows, rng=rng)
    points = problem.design.sample(2000, rng=rng)
    return x, y, points, problem.ratio(points)


def best_error(errors: pd.Series) -> float:
    """Returns the least of the peers' errors in one row of a table above."""
    return errors.drop("seeds").filter(regex="(?<!_seconds)$").min()


def geometric_mean(values) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def score(relative_errors: dict[str, float]) -> float:
    """Returns the geometric mean, without the problem f = g, whose error is often exactly 0."""
    return geometric_mean(error for name, error in relative_errors.items() if name != NULL)


class Intervals:
    """Pools intervals and the truth over samples. Widths are on the scale of sqrt(r)."""

    def __init__(self) -> None:
        self.samples: list[np.ndarray] = []

    def add(self, value, low, high, truth) -> None:
        self.samples.append(np.array([value, low, high, truth]))

    @property
    def coverage(self) -> float:
        _, low, high, truth = np.hstack(self.samples)
        return float(np.mean((low <= truth) & (truth <= high)))

    @property
    def half_width(self) -> float:
        _, low, high, _ = self._roots()
        return float(np.median(high - low) / 2)

    def figures(self) -> list[float]:
        """Returns the figures of INTERVAL_COLUMNS. For an oracle they are 0.95, 1.96 and 0."""
        value, low, high, truth = self._roots()
        error = hellinger_error(value**2, truth**2)
        outer = np.abs(value - (low + high) / 2) > (high - low) / 4
        return [self.coverage, self.half_width / error if error else np.nan, outer.mean()]

    def _roots(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.hstack(self.samples), 0))


def print_header(*columns: str) -> None:
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells) -> None:
    """Prints a row of a Markdown table, with an empty cell for NaN."""
    texts = (c if isinstance(c, str) else "" if np.isnan(c) else f"{c:.3f}" for c in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def print_interval_totals(figures: list[list[float]]) -> None:
    coverage, width, outer = pd.DataFrame(figures).T.to_numpy()
    print(
        f"Coverage: mean {coverage.mean():.3f}, median {np.median(coverage):.3f}, least "
        f"{coverage.min():.3f}. Half-width over error: median {pd.Series(width).median():.2f}. "
        f"In the outer quarters: {outer.mean():.3f}"
    )
