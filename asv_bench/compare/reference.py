"""Loads the reference problems, which are kept outside the repository.

The folder holds `problems.py` (with PROBLEMS, draw and error) and `peer_errors.csv`.
"""

import argparse
import csv
import runpy
from pathlib import Path
from types import SimpleNamespace


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("reference", type=load_reference, help="the reference problems' folder")
    return parser


def load_reference(name: str) -> SimpleNamespace:
    folder = Path(name)
    with open(folder / "peer_errors.csv", newline="") as file:
        rows = list(csv.reader(file))[1:]
    best = {(row[0], int(row[1])): min(float(cell) for cell in row[3:] if cell) for row in rows}
    seeds = {int(row[1]): int(row[2]) for row in rows}
    names = runpy.run_path(str(folder / "problems.py"))
    return SimpleNamespace(
        best=best, seeds=seeds, **{k: names[k] for k in ("PROBLEMS", "draw", "error")}
    )
