"""Times small fits, as simulation loops make them, and the wait for a first result."""

import os
import subprocess
import sys
import tempfile
import time

import lpdr_fast as lp

from . import SLOW
from .cases import PROBLEMS

_SAMPLES = """
import numpy as np, lpdr_fast as lp
x, y = np.random.default_rng(0).normal(size=(2, 2000, 2))
x[:600] = 0.7 + 0.4 * x[:600]
"""
FIRST_CALLS = {
    "exact": _SAMPLES + "lp.fit(x, y, degree=2, bandwidth=1.0).estimate(y[:3])",
    "automatic": _SAMPLES + "lp.fit(x, y).estimate(y[:3]).confidence_interval()",
}


def process_seconds(code: str, cache: str) -> float:
    began = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


class SmallFit:
    def setup(self):
        self.samples = PROBLEMS["bump1"].draw(500, 0)[:2]
        self.time_given()
        self.time_automatic()

    def time_given(self):
        lp.fit(*self.samples, degree=2, bandwidth=1.0).estimate([-1, 0, 1])

    def time_automatic(self):
        lp.fit(*self.samples).estimate([-1, 0, 1]).confidence_interval()

    def peakmem_automatic(self):
        self.time_automatic()


class FirstResult:
    params = (list(FIRST_CALLS) if SLOW else ["automatic"],)
    param_names = ("call",)
    unit = "seconds"

    def track_compiling(self, call):
        with tempfile.TemporaryDirectory() as cache:
            return process_seconds(FIRST_CALLS[call], cache)
