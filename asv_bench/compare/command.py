"""Times the input and output of `lpdr weights`, beside its fit, in one run.

python -m asv_bench.compare.command [--rows 1000000] [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from lpdr_fast import DensityRatio
from lpdr_fast.cli import main as lpdr
from lpdr_fast.cli.commands import weights as command
from lpdr_fast.cli.tables.writing import write_table

STAGES = {
    "read": [(command, "read_samples")],
    "fit": [(command, "fit_model"), (DensityRatio, "weights")],
    "write": [(command, "write_weights")],
}


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def write_cases(folder: Path, rows: int) -> dict[str, list[str]]:
    """Writes two samples in each layout, at full precision, and returns the arguments for each."""
    rng = np.random.default_rng(0)
    x, y = rng.normal((0.5, 0), 1, (rows, 2)), rng.normal(0, 1, (rows, 2))
    tables = {
        "x": {"a": x[:, 0], "b": x[:, 1]},
        "y": {"a": y[:, 0], "b": y[:, 1]},
        "both": {"group": np.repeat([1, 0], rows), **dict(zip("ab", np.r_[x, y].T, strict=True))},
    }
    cases = {}
    for kind in "csv", "parquet":
        paths = {name: str(folder / f"{name}.{kind}") for name in [*tables, "out"]}
        for name, table in tables.items():
            write_table(table, paths[name])
        output = ["--quiet", "--output", paths["out"]]
        cases[f"two {kind} files"] = [paths["x"], paths["y"], *output]
        cases[f"one {kind} file"] = [paths["both"], "--group", "group", "--numerator", "1", *output]
    return cases


def measure(arguments: list[str]) -> np.ndarray:
    """Returns wall and CPU seconds for each stage of one real run, and for the rest of it."""
    spent = {stage: np.zeros(2) for stage in STAGES}

    def timed(function: Callable[..., Any], total: np.ndarray) -> Callable[..., Any]:
        def wrapper(*args: Any, **options: Any) -> Any:
            start = clocks()
            result = function(*args, **options)
            total[:] += clocks() - start
            return result

        return wrapper

    with ExitStack() as patches:
        for stage, functions in STAGES.items():
            for owner, name in functions:
                wrapper = timed(getattr(owner, name), spent[stage])
                patches.enter_context(mock.patch.object(owner, name, wrapper))
        start = clocks()
        if lpdr(["weights", *arguments]):
            raise RuntimeError("lpdr weights failed")
        return np.array([*spent.values(), clocks() - start - sum(spent.values())])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the stages of lpdr weights.")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in each sample")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(next(iter(write_cases(Path(folder), 20_000).values())))  # loads the kernels
        print(f"{args.rows:,} + {args.rows:,} rows, d = 2; median seconds of {args.repeats} runs")
        print(f"{'':<24}{'read':>7}{'fit':>7}{'write':>7}{'other':>7}  all but fit / fit")
        for case, arguments in write_cases(Path(folder), args.rows).items():
            medians = np.median([measure(arguments) for _ in range(args.repeats)], axis=0)
            for clock, seconds in zip(("wall", "CPU"), medians.T, strict=True):
                cells = "".join(f"{value:7.2f}" for value in seconds)
                print(f"{case:<19}{clock:<5}{cells}  {seconds.sum() / seconds[1] - 1:.2f}")


if __name__ == "__main__":
    main()
