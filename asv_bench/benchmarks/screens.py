"""Times tests and log estimates for many groups, and the command's --by."""

import tempfile
from pathlib import Path

import numpy as np

import lpdr_fast as lp


def _groups(count):
    """Returns pairs of 200 rows, of which a tenth differ."""
    if not hasattr(getattr(lp, "Fits", None), "test"):
        raise NotImplementedError  # asv's way to skip an older commit
    xs, ys = np.random.default_rng(0).normal(size=(2, count, 200, 1))
    xs[::10] += 0.5
    return xs, ys


class Screen:
    params = ([20, 1000],)
    param_names = ("groups",)

    def setup(self, groups):
        self.fits = lp.fit_many(*_groups(groups), workers=1)
        self.points = np.linspace(-2, 2, 20)
        self.time_test(groups)
        self.time_log_slopes(groups)

    def time_test(self, groups):
        self.fits.test()

    def time_log_slopes(self, groups):
        self.fits.estimate(self.points, derivative=(1,), log=True).confidence_interval()


class CommandBy:
    params = ([20, 500],)
    param_names = ("groups",)

    def setup(self, groups):
        self.folder = tempfile.TemporaryDirectory()
        self.paths = [str(Path(self.folder.name, f"{name}.csv")) for name in ("x", "y", "out")]
        for path, samples in zip(self.paths, _groups(groups), strict=False):
            rows = np.column_stack([np.arange(groups).repeat(200), samples.ravel()])
            np.savetxt(path, rows, ["%d", "%.6f"], ",", header="group,z", comments="")
        self.time_weights(groups)

    def teardown(self, groups):
        self.folder.cleanup()

    def time_weights(self, groups):
        from lpdr_fast.cli import main

        x, y, out = self.paths
        assert main(["weights", x, y, "--by", "group", "--workers", "1", "-q", "-o", out]) == 0
