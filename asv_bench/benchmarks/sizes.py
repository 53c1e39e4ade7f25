"""Tracks counts that no machine changes: passes over a Dask collection, and a file's bytes."""

import tempfile
from pathlib import Path

import numpy as np

import lpdr_fast as lp

from . import SLOW
from .cases import PROBLEMS


def _wide(rows, columns=20):
    """Draws samples that differ by a curve, a pair and a hot spot, among idle columns."""
    x, y = np.random.default_rng(0).normal(size=(2, rows, columns))
    x[:, 0] += 0.3 * np.sin(2 * x[:, 0]) + 0.2 * x[:, 1]
    x[: rows // 20, 2:5] *= 0.2
    return x, y


def _with_shops(rows):
    """Draws samples with hundreds of levels, each of which has an effect of its own."""
    import pandas as pd

    rng = np.random.default_rng(0)
    return [
        pd.DataFrame(sample, columns=list("abcde")).assign(
            shop=rng.choice(500, rows, p=rng.dirichlet(np.full(500, 5))).astype(str)
        )
        for sample in _wide(rows, 5)
    ]


class DaskPasses:
    params = (["ridge2", "ball3", "wide", "levels"],)
    param_names = ("problem",)
    unit = "passes"

    def setup(self, problem):
        try:
            import lpdr_fast.dask  # noqa: F401
        except ImportError as error:
            raise NotImplementedError from error

    def track_tuned_fit(self, problem):
        """Counts passes. With no scheduler nothing is kept, so each one reads the denominator."""
        import dask.dataframe as dd
        import pandas as pd

        rows, read = 300_000, []
        if problem in PROBLEMS:
            samples = PROBLEMS[problem].draw(rows, 0)[:2]
        else:
            samples = _wide(rows) if problem == "wide" else _with_shops(rows)
        x, y = (dd.from_pandas(pd.DataFrame(sample), 4) for sample in samples)

        def counted(part):
            read.append(len(part))
            return part

        lp.dask.fit(x, y.map_partitions(counted, meta=dd.utils.make_meta(y)))
        return sum(read) / rows


class SavedModel:
    params = ([10**5, 10**6] if SLOW else [10**5],)
    param_names = ("rows",)
    unit = "bytes"

    def track_size_in_20_columns(self, rows):
        with tempfile.TemporaryDirectory() as folder:
            lp.fit(*_wide(rows)).save(path := Path(folder) / "model")
            return path.stat().st_size
