"""Runs the command in this process, in a folder that holds small samples."""

import io
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from lpdr_fast.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def warnings(self):
        """The column that each warning is about, or else the warning's text."""
        found = re.findall(r"lpdr: warning: (?:column '(.*?)'|(.*))", self.err)
        return ["".join(parts) for parts in found]

    def refused(self, *words):
        """Asserts exit status 2, no output, and one error that has all the words."""
        errors = [line for line in self.err.splitlines() if line.startswith("lpdr: error: ")]
        assert (self.status, self.out, len(errors)) == (2, "", 1), self
        assert self.err.endswith(errors[0] + "\n")
        assert not [word for word in words if word not in errors[0]], errors[0]


@pytest.fixture
def lpdr(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *more])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def samples(tmp_path):
    """Returns two samples, and writes x.csv, y.csv and both.csv, which `arm` divides."""
    rng = np.random.default_rng(0)
    x, y = (
        pd.DataFrame(rng.normal((shift, 0), 1, (rows, 2)).round(4), columns=["a", "b"])
        for shift, rows in ((0.5, 200), (0, 300))
    )
    x.to_csv(tmp_path / "x.csv", index=False)
    y.to_csv(tmp_path / "y.csv", index=False)
    both = pd.concat([x.assign(arm="new"), y.assign(arm="old")]).sort_index(kind="stable")
    both.to_csv(tmp_path / "both.csv", index=False)
    return x, y


@pytest.fixture
def messy(tmp_path):
    """Writes a table with missing values, dates, durations, 150 shops and an identifier."""
    rng, rows = np.random.default_rng(0), 3000
    days, shop = rng.integers(0, 700, rows), rng.integers(0, 150, rows)
    table = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(rows)],
            "income": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(3, 1, rows).round(2)),
            "joined": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(days, "D"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, rows), "s"),
            "shop": [f"s{i}" if i else None for i in shop],
        }
    )
    table["arm"] = (rng.logistic(size=rows) < days / 350 + table.income.isna() - 1.2).astype(int)
    table.to_csv(tmp_path / "messy.csv", index=False)
    table.to_parquet(tmp_path / "messy.parquet")
    return table
