"""Runs the examples in docs/command.md, in order."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "command.md"


def write_files():
    rng = np.random.default_rng(0)
    target, source = (
        pd.DataFrame(rng.normal((age, 30), (10, 5), (300, 2)), columns=["age", "income"])
        for age in (45, 40)
    )
    for name, frame in ("target", target), ("source", source):
        frame.to_csv(f"{name}.csv", index=False)
        frame.to_parquet(f"{name}.parquet")
    trial = pd.concat([target.assign(arm="treated"), source.assign(arm="control")])
    trial.assign(site=rng.choice(["north", "south"], 600)).to_csv("trial.csv", index=False)
    homes = pd.DataFrame(rng.uniform(0, 10, (400, 2)), columns=["x", "y"])
    homes.assign(type=["case", "control"] * 200).to_csv("homes.csv", index=False)
    days = np.datetime64("2024-01-01") + np.arange(400) // 100 * 30
    homes.assign(type=["case", "control"] * 200, day=days).to_csv("visits.csv", index=False)
    Path("totals.csv").write_text("column,level,total\nsite,north,52\nsite,south,48\nage,,43.5\n")
    Path("region.csv").write_text("x,y\n0,0\n10,0\n5,10\n")


def test_examples(lpdr):
    write_files()
    examples = re.findall(r"^lpdr (.*)", PAGE.read_text(), re.MULTILINE)
    assert len(examples) > 10
    for example in examples:
        run = lpdr(example)
        assert run.status == 0, (example, run.err)
        files = re.findall(r"(?:-o|--output|--plot|--save-model|--checkpoint) (\S+)", example)
        assert run.out or files, example
        assert all(Path(file).stat().st_size for file in files), example
