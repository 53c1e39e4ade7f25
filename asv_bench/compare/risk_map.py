"""Times `risk_map` against R's sparr on the same data, by CPU time on one thread.

Run as `python -m asv_bench.compare.risk_map [CSV]`. The file's first three columns are x, y and
the group; the smaller group is the cases. The exit status is 1 if a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull

import lpdr_fast as lp

REPEATS = 5
TARGETS = {"128 x 128 with p-values": 1, "whole-map contours": 20}

# sparr's contours are timed apart from its map. Ours include the map, and 499 draws to its 100.
SPARR = f"""
suppressMessages({{library(sparr); library(spatstat.geom)}})
corners <- read.csv("window.csv")
region <- owin(poly = list(x = corners$x, y = corners$y))
located <- function(file) with(read.csv(file), ppp(x, y, window = region, check = FALSE))
cases <- located("cases.csv")
controls <- located("controls.csv")
cpu <- function(work) sum(system.time(work)[1:2])
map <- function(p) risk(cases, controls, resolution = 128, tolerate = p, verbose = FALSE)
surface <- map(FALSE)
cat(
    min(replicate({REPEATS}, cpu(map(TRUE)))),
    cpu(tolerance(surface, method = "MC", ITER = 100, verbose = FALSE))
)
"""


def simulate() -> tuple[np.ndarray, np.ndarray]:
    """Returns 3,000 controls in a dozen towns, and 750 cases with an excess in one of them."""
    rng = np.random.default_rng(0)
    towns = rng.uniform(0, 100, (12, 2))
    people = towns[rng.integers(12, size=30_000)] + rng.normal(0, 6, (30_000, 2))
    risk = 1 + 2 * np.exp(-np.square(people - towns[0]).sum(1) / 50)
    return rng.choice(people, 750, replace=False, p=risk / risk.sum()), people[:3000]


def read_groups(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(path)
    groups = [rows.iloc[:, :2].to_numpy(float) for _, rows in frame.groupby(frame.columns[2])]
    if len(groups) != 2:
        sys.exit(f"the third column of {path} has {len(groups)} groups, where 2 are expected")
    cases, controls = sorted(groups, key=len)
    return cases, controls


def enclosing_polygon(points: np.ndarray) -> np.ndarray:
    hull = points[ConvexHull(points).vertices]
    return hull + 0.02 * (hull - hull.mean(0))


def cpu_seconds(work: Callable[[], object]) -> float:
    """Returns the least time of several runs, which leaves out compiling."""
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def require_r() -> None:
    if not shutil.which("Rscript"):
        sys.exit("this comparison needs R and sparr (Debian: r-cran-sparr)")


def time_sparr(script: str, **tables: np.ndarray) -> list[float]:
    """Runs an R script beside a CSV file for each table, and returns the times that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in tables.items():
            frame = pd.DataFrame(rows, columns=["x", "y", "t"][: rows.shape[1]])
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "time.R").write_text(script)
        printed = subprocess.check_output(["Rscript", "time.R"], cwd=folder, text=True)
    return [float(word) for word in printed.split()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, help="locations; simulated if left out")
    path = parser.parse_args().csv
    require_r()
    cases, controls = read_groups(path) if path else simulate()
    window = enclosing_polygon(np.vstack([cases, controls]))

    def make_map() -> lp.RiskMap:
        return lp.risk_map(cases, controls, window=window, workers=1)

    ours = cpu_seconds(lambda: make_map().p_value), cpu_seconds(lambda: make_map().adjusted_p_value)
    theirs = time_sparr(SPARR, cases=cases, controls=controls, window=window)
    print(f"{len(cases):,} cases, {len(controls):,} controls; CPU seconds")
    print(f"{'':24} {'lpdr_fast':>9} {'sparr':>8} {'speed-up':>9} {'target':>7}")
    missed = False
    for (job, target), seconds, peer in zip(TARGETS.items(), ours, theirs, strict=True):
        print(f"{job:24} {seconds:9.3f} {peer:8.3f} {peer / seconds:9.1f} {target:7}")
        missed |= peer / seconds < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
