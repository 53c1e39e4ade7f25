"""Measures error and coverage at fixed places, beside mgcv. An average would hide the worst.

python -m asv_bench.compare.places [--replicates 100]. It needs Debian's r-cran-mgcv.
"""

import subprocess
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lpdr_fast as lp

ROWS = 2000

# The samples' sizes are fixed, so the intercept's variance is taken out of the intervals.
_SCRIPT = """
suppressMessages(library(mgcv))
read <- function(name)
  as.data.frame(matrix(readBin(name, "double", 1e8), ncol = %(axes)d, byrow = TRUE))
rows <- read("rows"); at <- read("places"); size <- 2 * %(rows)d; out <- c()
for (first in seq(0, nrow(rows) - 1, size)) {
  pair <- cbind(rows[first + 1:size, , drop = FALSE], label = rep(1:0, each = %(rows)d))
  fit <- bam(label ~ %(smooth)s, family = binomial, data = pair, discrete = TRUE)
  p <- predict(fit, at, se.fit = TRUE, unconditional = TRUE)
  out <- c(out, p$fit, sqrt(pmax(p$se.fit^2 - 2 / %(rows)d, 0)))
}
writeBin(as.numeric(out), "out")
"""
_SMOOTHS = {1: 's(V1, k = 20, bs = "cr")', 2: "s(V1, V2, k = 60)", 3: "s(V1, V2, V3, k = 100)"}


class Case(NamedTuple):
    """g is `density` and r is `shape` on the unit cube, each up to a factor and at most 1."""

    density: Callable
    shape: Callable
    places: list


def _bump(z, centre, width):
    return np.exp(-0.5 * np.square((z - centre) / width).sum(1))


def _even(z):
    return np.ones(len(z))


def _checkers(z):
    return np.where(np.floor(5 * z).sum(1) % 2, 0.1, 1.0)


def _in_ball(z):
    return np.linalg.norm(z - 0.5, axis=1) < 0.5


CASES = {
    "line1": Case(_even, lambda z: 0.25 + 0.75 * z[:, 0], [[0], [0.25], [0.5], [0.75], [1]]),
    "rough1": Case(
        _checkers, lambda z: 0.6 + 0.4 * np.sin(6 * z[:, 0]), [[0], [0.2], [0.3], [0.5], [1]]
    ),
    "disc2, a curved edge": Case(
        _in_ball,
        lambda z: 0.55 + 0.45 * np.sin(4 * z[:, 0]) * np.cos(3 * z[:, 1]),
        [[0.5, 0.5], [0.5, 0.0], [1.0, 0.5], [0.15, 0.85], [0.3, 0.3]],
    ),
    "spot2, a narrow hot spot": Case(
        _even,
        lambda z: 0.25 + 0.75 * _bump(z, [0.3, 0.6], 0.07),
        [[0.3, 0.6], [0.37, 0.6], [0.3, 0.45], [0.7, 0.3], [1, 1]],
    ),
    "checkers2, rough densities": Case(
        _checkers,
        lambda z: 0.2 + 0.5 * z[:, 0] * z[:, 1] + 0.3 * np.sin(3 * z[:, 0]) ** 2,
        [[0.5, 0.5], [0.3, 0.5], [0.4, 0.4], [0, 0], [1, 0.5]],
    ),
    "ball3, a curved edge": Case(
        _in_ball,
        lambda z: 0.2 + 0.4 * z[:, 0] + 0.4 * np.sin(3 * z[:, 1] * z[:, 2]),
        [[0.5, 0.5, 0.5], [0, 0.5, 0.5], [0.5, 1, 0.5], [0.78, 0.78, 0.78], [0.3, 0.3, 0.6]],
    ),
    "spot3, a hot spot": Case(
        _even,
        lambda z: 0.25 + 0.75 * _bump(z, [0.4, 0.6, 0.5], 0.15),
        [[0.4, 0.6, 0.5], [0.55, 0.6, 0.5], [0.4, 0.3, 0.5], [0.8, 0.2, 0.2], [1, 0.5, 0.5]],
    ),
    "checkers3, rough densities": Case(
        _checkers,
        lambda z: 0.2 + 0.8 * z[:, 0] * (z[:, 1] + z[:, 2]) / 2,
        [[0.5, 0.5, 0.5], [0.3, 0.5, 0.5], [0.4, 0.4, 0.4], [0, 0.5, 0.5], [1, 1, 0.5]],
    ),
}


def _sample(chance, axes: int, rng: np.random.Generator) -> np.ndarray:
    z = rng.random((40 * ROWS, axes))
    return z[rng.random(len(z)) < chance(z)][:ROWS]


@cache
def _truth(name: str) -> np.ndarray:
    density, shape, places = CASES[name]
    z = np.random.default_rng(0).random((4_000_000, len(places[0])))
    return shape(np.array(places, float)) / np.average(shape(z), weights=density(z))


def _mgcv(xs: np.ndarray, ys: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    with tempfile.TemporaryDirectory() as name:
        folder, axes = Path(name), places.shape[1]
        np.concatenate([xs, ys], axis=1).tofile(folder / "rows")
        places.tofile(folder / "places")
        (folder / "run.R").write_text(
            _SCRIPT % {"axes": axes, "rows": ROWS, "smooth": _SMOOTHS[axes]}
        )
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
        log, error = np.fromfile(folder / "out").reshape(len(xs), 2, -1).swapaxes(0, 1)
    return np.exp(log), np.exp(log - 1.96 * error), np.exp(log + 1.96 * error)


def _figures(value, low, high, truth) -> np.ndarray:
    """Returns each place's root mean square error, coverage and median width."""
    covered = (low <= truth) & (truth <= high)
    return np.array(
        [np.mean((value - truth) ** 2, 0) ** 0.5, covered.mean(0), np.median(high - low, 0)]
    )


def case_row(name: str, replicates: int) -> str:
    density, shape, places = CASES[name]
    places, rng = np.array(places, float), np.random.default_rng(1)
    xs, ys = (
        np.array([_sample(chance, places.shape[1], rng) for _ in range(replicates)])
        for chance in (lambda z: density(z) * shape(z), density)
    )
    found = lp.fit_many(xs, ys).estimate(places)
    ours = _figures(found.value, *found.confidence_interval(), _truth(name))
    theirs = _figures(*_mgcv(xs, ys, places), _truth(name))
    errors, _, widths = ours / np.maximum(theirs, 1e-9)
    cells = [np.exp(np.log(errors).mean()), errors.max()]
    cells += [ours[1].mean(), ours[1].min(), theirs[1].min(), np.exp(np.log(widths).mean())]
    return f"| {name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    replicates = parser.parse_args().replicates
    print("| case | error | at the worst place | coverage | least | mgcv's least | width |")
    print("|---" * 7 + "|")
    for name in CASES:
        print(case_row(name, replicates), flush=True)


if __name__ == "__main__":
    main()
