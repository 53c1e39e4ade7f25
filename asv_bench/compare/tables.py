"""Measures the automatic fit's error and intervals on twelve wide tables, beside four peers.

python -m asv_bench.compare.tables [--only blob6 hotel_rules] [--lightgbm] [--replicates 2]
"""

import argparse
import time

import numpy as np

import lpdr_fast as lp

from ..benchmarks.cases import hellinger_error
from . import reference
from .splits import TABLES


def timed(function, *args):
    began = time.perf_counter()
    return function(*args), time.perf_counter() - began


def fit_and_predict(x, y, rows):
    model = lp.fit(x, y)
    return model, model.predict(rows)


def measure(name: str, replicates: int, peers: dict) -> dict[str, float]:
    """Errors are on the peers' own samples; further replicates serve the intervals alone."""
    stored, intervals = reference.TABLE_ERRORS.loc[name], reference.Intervals()
    runs = []
    for seed in range(max(replicates, int(stored.seeds))):
        x, y, rows, truth = TABLES[name].draw(seed)
        if seed == 0:  # so that no kernel is compiled or loaded while the clock runs
            fit_and_predict(x, y, rows)
        (model, values), seconds = timed(fit_and_predict, x, y, rows)
        if seed < replicates:
            intervals.add(values, *model.estimate(rows).confidence_interval(), truth)
        if seed < stored.seeds:
            runs.append([hellinger_error(values, truth), seconds])
            for peer in peers.values():
                values, seconds = timed(peer, x, y, rows)
                runs[-1] += [hellinger_error(values, truth), seconds]
    error, *others = np.mean(runs, axis=0)
    names = ["seconds", *(f"{peer} {what}" for peer in peers for what in ("error", "seconds"))]
    found = {"error": error, "over best peer's": error / reference.best_error(stored)}
    if replicates:
        found |= zip(reference.INTERVAL_COLUMNS, intervals.figures(), strict=True)
    return found | dict(zip(names, others, strict=True))


def divergence_coverage(name: str, replicates: int) -> float:
    """Returns the share of 95% intervals that hold the whole table's KL divergence."""
    chance, held = TABLES[name].chance, []
    truth = np.average(np.log(chance / (1 - chance) * (1 / chance.mean() - 1)), weights=chance)
    for seed in range(replicates):
        low, high = lp.kl_divergence(*TABLES[name].draw(seed)[:2]).confidence_interval()
        held.append(low <= truth <= high)
    return float(np.mean(held))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--replicates", type=int, default=2, help="for intervals; 0 skips them")
    parser.add_argument("--divergences", type=int, default=0, help="replicates for KL's coverage")
    parser.add_argument("--lightgbm", action="store_true", help="time it, cross-validated, too")
    parser.add_argument("--peers", action="store_true", help="run all four peers again")
    options, peers = parser.parse_args(arguments), {}
    if options.lightgbm or options.peers:
        from .table_peers import PEERS

        peers = PEERS if options.peers else {"lightgbm": PEERS["lightgbm"]}
    rows = []
    for name in options.only:
        rows.append(measure(name, options.replicates, peers))
        if options.divergences:
            rows[-1]["KL coverage"] = divergence_coverage(name, options.divergences)
        if len(rows) == 1:
            reference.print_header("problem", *rows[0])
        reference.print_row(name, *rows[-1].values())
    errors = [row["over best peer's"] for row in rows]
    print(f"\nScore: {reference.geometric_mean(errors):.3f}; worst {max(errors):.2f}")
    if options.replicates:
        reference.print_interval_totals([[r[c] for c in reference.INTERVAL_COLUMNS] for r in rows])
    for peer in peers:
        ratio = reference.geometric_mean(row["seconds"] / row[f"{peer} seconds"] for row in rows)
        print(f"Time over {peer}'s, geometric mean: {ratio:.2f}")


if __name__ == "__main__":
    main()
