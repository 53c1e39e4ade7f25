"""Times risk maps with their tests over the whole search, in space alone and over time."""

import numpy as np

import lpdr_fast as lp


class RiskMap:
    params = ([2_000, 40_000], [False, True])
    param_names = ("rows", "times")

    def setup(self, rows, times):
        if times and not hasattr(lp, "RiskMaps"):
            raise NotImplementedError
        rng = np.random.default_rng(0)
        cases, controls = np.split(rng.random((rows, 3)), [rows // 4])
        cases[: rows // 40] = (0.6, 0.2, 0.75) + cases[: rows // 40] * (0.15, 0.15, 0.25)
        self.places = cases[:, :2], controls[:, :2]
        self.options = {"times": (cases[:, 2], controls[:, 2])} if times else {}
        lp.risk_map(*self.places, resolution=8, permutations=1, **self.options).significant()

    def time_significant(self, rows, times):
        lp.risk_map(*self.places, permutations=99, **self.options).significant()
