"""Measures the error of r on a circle, at the seam and overall, beside mgcv's cyclic spline.

python -m asv_bench.compare.periodic [--replicates 40]. It needs Debian's r-cran-mgcv.
"""

import subprocess
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import lpdr_fast as lp

POINTS = np.arange(0, 360, 5.0)
SEAM = [-1, 0, 1]  # among the points

_SCRIPT = """
suppressMessages(library(mgcv))
rows <- matrix(readBin("rows", "double", 1e8), nrow = 2 * %(rows)d); out <- c()
for (i in seq_len(ncol(rows))) {
  pair <- data.frame(z = rows[, i], label = rep(1:0, each = %(rows)d))
  fit <- bam(label ~ s(z, bs = "cc", k = %(knots)d), binomial, pair, knots = list(z = c(0, 360)))
  out <- c(out, predict(fit, data.frame(z = seq(0, 355, 5))))
}
writeBin(as.numeric(out), "out")
"""

# Of an angle in radians, up to a factor. The denominator is uniform.
SHAPES = {
    "von Mises at the seam": lambda t: np.exp(np.cos(t)),
    "von Mises beside it": lambda t: np.exp(1.2 * np.cos(t - 0.7)),
    "a sine": lambda t: 1 + 0.8 * np.sin(t),
    "lobes": lambda t: 1 + 0.5 * np.sin(2 * t) + 0.3 * np.cos(3 * t + 0.7),
    "a peak": lambda t: 1 + 3 * np.exp(8 * (np.cos(t + 0.17) - 1)),
    "a narrow peak": lambda t: 1 + 3.4 * np.exp(30 * (np.cos(t - 0.09) - 1)),
    "a sector": lambda t: np.where(np.cos(t) > 0.51, 3.0, 1.0),
}


def _mgcv(xs: np.ndarray, ys: np.ndarray, knots: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.hstack([xs, ys]).tofile(folder / "rows")
        (folder / "run.R").write_text(_SCRIPT % {"rows": xs.shape[1], "knots": knots})
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
        return np.exp(np.fromfile(folder / "out").reshape(len(xs), -1))


def error_ratios(name: str, rows: int, replicates: int) -> np.ndarray:
    """Returns our error over mgcv's, overall and at the seam, for 10 knots and then for 20."""
    rng, fine = np.random.default_rng(0), np.arange(0, 360, 0.01)
    heights = SHAPES[name](np.radians(fine))
    truth = SHAPES[name](np.radians(POINTS)) / heights.mean()
    xs = np.interp(rng.random((replicates, rows)), heights.cumsum() / heights.sum(), fine)
    ys = rng.uniform(0, 360, (replicates, rows))
    ours = lp.fit_many(xs[..., None], ys[..., None], periodic=360).predict(POINTS)
    squares = np.square([ours - truth, *(_mgcv(xs, ys, k) - truth for k in (10, 20))]).mean(1)
    errors = np.sqrt([squares.mean(1), squares[:, SEAM].mean(1)]).T
    return (errors[0] / errors[1:]).ravel()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    replicates, found = parser.parse_args().replicates, []
    print(f"{'':28}{'10 knots: all':>14}{'seam':>6}{'20 knots: all':>16}{'seam':>6}")
    line = "{:22}{:>6}{:14.2f}{:6.2f}{:16.2f}{:6.2f}".format
    for name in SHAPES:
        for rows in 500, 4000:
            found.append(error_ratios(name, rows, replicates))
            print(line(name, rows, *found[-1]), flush=True)
    print(line("geometric mean", "", *np.exp(np.log(found).mean(0))))


if __name__ == "__main__":
    main()
