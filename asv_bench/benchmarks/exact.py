"""Measures the exact estimator's inner loop, its tree, its memory and its growth with size."""

import os
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import numpy as np

import lpdr_fast as lp
from lpdr_fast.engine.moments.trees import build_tree

from . import SLOW
from .cases import EXACT_CASES, uniform

AVX2_ALONE = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+popcnt"}

_TIME_HOT_LOOP = """
import time, timeit
from {module} import HotLoop
loop = HotLoop()
loop.setup({case})
print(min(timeit.repeat(lambda: loop.time_predict({case}), timer=time.process_time, number=1)))
"""


def has_avx2() -> bool:
    return bool(llvmlite.binding.get_host_cpu_features().get("avx2"))


class HotLoop:
    """Times prediction at 4,000 neighbouring denominator rows, with the trees already built."""

    params = (EXACT_CASES,)
    param_names = ("case",)

    def setup(self, case):
        axes, degree, rows, bandwidth = case
        x, y = uniform(rows, axes)
        self.model = lp.fit(x, y, degree=degree, bandwidth=bandwidth, workers=1)
        self.points = y[np.argsort(np.abs(y - 0.4).max(1))[:4000]]
        self.model.estimate(self.points[:10])

    def time_predict(self, case):
        self.model.predict(self.points)

    def time_estimate(self, case):
        self.model.estimate(self.points)


class HotLoopWithAvx2:
    """Runs `HotLoop` without AVX-512, in a new process, as Numba reads its target on import."""

    params = (EXACT_CASES,)
    param_names = ("case",)
    unit = "seconds"

    def setup(self, case):
        if not has_avx2():
            raise NotImplementedError  # asv's way to skip

    def track_predict(self, case):
        command = [sys.executable, "-c", _TIME_HOT_LOOP.format(module=__name__, case=case)]
        # asv imports this package from a folder that is not on the path.
        folder = Path(__file__).parents[__name__.count(".")]
        return float(subprocess.check_output(command, env=os.environ | AVX2_ALONE, cwd=folder))


class SparseGrid:
    def setup(self):
        self.model = lp.fit(*uniform(10**6, 2), degree=2, bandwidth=0.15, workers=1)
        self.points = np.mgrid[0:1:20j, 0:1:20j].reshape(2, -1).T
        self.model.predict(self.points)

    def time_predict(self):
        self.model.predict(self.points)


class TreeBuild:
    params = ([1, 3], [1, 2])
    param_names = ("axes", "workers")

    def setup(self, axes, workers):
        self.columns = uniform(10**6, axes)[0].T.copy()
        self.time_build(axes, workers)

    def time_build(self, axes, workers):
        build_tree(self.columns, np.ones(axes), 48, workers)

    def peakmem_build(self, axes, workers):
        self.time_build(axes, workers)


class Growth:
    """Times a fit and its weights, in windows that hold about 3,000 rows."""

    params = ([10**4, 10**5, 10**6],)
    param_names = ("rows",)

    def setup(self, rows):
        self.samples = uniform(rows, 2)
        lp.fit(*uniform(5000, 2), degree=2, bandwidth=0.1, workers=1).weights()

    def time_weights(self, rows):
        lp.fit(*self.samples, degree=2, bandwidth=(1000 / rows) ** 0.5, workers=1).weights()


class Memory:
    params = ([0.01, 0.15, 0.5, 2.0] if SLOW else [0.01, 2.0],)
    param_names = ("bandwidth",)

    def setup(self, bandwidth):
        self.samples = uniform(10**6, 2)

    def peakmem_weights(self, bandwidth):
        lp.fit(*self.samples, degree=2, bandwidth=bandwidth).weights()
