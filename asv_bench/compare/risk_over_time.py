"""Measures `risk_map(times=...)`: its false alarms, when it finds a cluster, and its time.

Run as `python -m asv_bench.compare.risk_over_time {level,onset,time} [--seeds N]`. Only `time`
needs R's sparr, and its exit status is 1 if we take more than half of sparr's time.
"""

import argparse
import sys

import numpy as np

import lpdr_fast as lp

from .risk_map import cpu_seconds, require_r, time_sparr

SQUARE = np.array([[0, 0], [100, 0], [100, 100], [0, 100]])
CENTRE, SPREAD, ONSET = (70, 30), 4, 75
CASES, CONTROLS = 750, 3000
LOOKS = 25, 50, 65, 70, 80, 88, 100
SLICES = 32, 100

# The densities are part of the job, since `spattemp.risk` takes them as its arguments.
SPARR = f"""
suppressMessages({{library(sparr); library(spatstat.geom)}})
located <- function(file) with(read.csv(file), ppp(x, y, c(0, 100), c(0, 100), marks = t))
cases <- located("cases.csv")
controls <- located("controls.csv")
map <- function(slices) {{
    g <- spattemp.density(controls, tlim = c(0, 100), tres = slices, verbose = FALSE)
    f <- spattemp.density(cases, g$h, lambda = g$lambda, tlim = c(0, 100), tres = slices,
                          verbose = FALSE)
    spattemp.risk(f, g, tolerate = TRUE, verbose = FALSE)
}}
for (slices in c{SLICES}) cat(min(replicate(3, sum(system.time(map(slices))[1:2]))), "")
"""


def simulate(seed: int, extra: int = 0, kind: str = "even") -> tuple[np.ndarray, np.ndarray]:
    """Returns rows of x, y and time, each from 0 to 100, with `extra` cases in a late cluster."""
    rng = np.random.default_rng(seed)
    cases, controls = rng.uniform(0, 100, (CASES, 3)), rng.uniform(0, 100, (CONTROLS, 3))
    if kind in ("cases grow", "cases grow, people move"):
        cases[:, 2] = 100 * rng.power(3, CASES)
    for rows in cases, controls:
        if kind == "cases grow, people move":
            rows[:, 0] = np.clip(rng.normal(25 + rows[:, 2] / 2, 10), 0, 100)
        if kind == "few cases, five dates":
            rows[:, 2] = rows[:, 2] // 20 * 25
    cluster = np.c_[rng.normal(CENTRE, SPREAD, (extra, 2)), rng.uniform(ONSET, 100, extra)]
    if kind == "few cases, five dates":
        cases = cases[:60]
    return np.r_[cases, cluster], controls


def make_maps(cases: np.ndarray, controls: np.ndarray, **options: int) -> lp.RiskMaps:
    times = cases[:, 2], controls[:, 2]
    return lp.risk_map(
        cases[:, :2], controls[:, :2], times=times, window=SQUARE, workers=1, **options
    )


def measure_level(seeds: int) -> None:
    print(f"{'no excess':26} any alarm at 5%  cells marked pointwise  more than one phase")
    for kind in "even", "cases grow", "cases grow, people move", "few cases, five dates":
        results = []
        for seed in range(seeds):
            risk = make_maps(*simulate(seed, 0, kind), resolution=24, permutations=99, rng=seed)
            pointwise = np.nanmean(risk.at(50).table(simultaneous=False)["p_value"] <= 0.05)
            is_divided = risk.maps[0].phase != risk.maps[-1].phase
            results.append((risk.significant().any(), pointwise, is_divided))
        print("{:26} {:15.3f} {:23.3f} {:20.3f}".format(kind, *np.mean(results, axis=0)))


def measure_onset(seeds: int) -> None:
    print(f"A cluster from time {ONSET}: the share of runs that mark it, and its mean log risk")
    print("extra cases", *(f"{f'at {time}':>12}" for time in LOOKS))
    for extra in 15, 25, 50, 150, 600:
        results = []
        for seed in range(seeds):
            risk = make_maps(*simulate(seed, extra), resolution=24, permutations=99, rng=seed)
            maps = [risk.at(min(time, risk.maps[-1].period[1])) for time in LOOKS]
            distance = np.hypot(maps[0].x - CENTRE[0], maps[0].y[:, None] - CENTRE[1])
            is_near, centre = distance < 5 * SPREAD, distance.argmin()
            results.append(
                [(m.significant()[is_near].any(), m.log_risk.flat[centre]) for m in maps]
            )
        print(f"{extra:11}", *(f"{a:6.2f} {b:5.2f}" for a, b in np.mean(results, axis=0)))


def measure_time() -> bool:
    """Prints our times and sparr's, and returns whether ours are at most half of its."""
    require_r()
    samples = simulate(0, 50)
    ours = {
        "surfaces": cpu_seconds(lambda: make_maps(*samples)),
        "with every period's pointwise p-values": cpu_seconds(
            lambda: make_maps(*samples).significant(simultaneous=False)
        ),
        "and those for the whole search": cpu_seconds(lambda: make_maps(*samples).significant()),
    }
    sparr_seconds = time_sparr(SPARR, cases=samples[0], controls=samples[1])
    theirs = dict(zip(SLICES, sparr_seconds, strict=True))
    print("CPU seconds on a grid of 128 x 128")
    for job, seconds in ours.items():
        print(f"{seconds:6.2f} lpdr_fast, {job}")
    for slices, seconds in theirs.items():
        print(f"{seconds:6.2f} sparr, {slices} times, with pointwise p-values")
    return max(ours.values()) <= min(theirs.values()) / 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("level", "onset", "time"))
    parser.add_argument("--seeds", type=int, default=200)
    args = parser.parse_args()
    if args.what == "time":
        return int(not measure_time())
    if args.what == "level":
        measure_level(args.seeds)
    else:
        measure_onset(args.seeds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
