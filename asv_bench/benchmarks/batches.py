"""Times many small fits in one call, as simulation studies make them."""

import numpy as np

import lpdr_fast as lp
from lpdr_fast import study

from .cases import AUTOMATIC_CASES, BATCH_CASES, replicates, wavy_replicates


def _skip_without_batches():
    if not hasattr(lp, "fit_many"):
        raise NotImplementedError  # asv's way to skip an older commit


class Batch:
    params = (BATCH_CASES[:6],)
    param_names = ("case",)

    def setup(self, case):
        _skip_without_batches()
        rows, axes, degree, bandwidth, count = case
        *self.samples, self.points = replicates(1000, rows, axes, count)
        self.options = {"degree": degree, "bandwidth": bandwidth, "workers": 1}
        self.time_estimate(case)

    def time_estimate(self, case):
        lp.fit_many(*self.samples, **self.options).estimate(self.points)


class AutomaticBatch:
    params = (AUTOMATIC_CASES,)
    param_names = ("case",)

    def setup(self, case):
        _skip_without_batches()
        *self.samples, self.points = wavy_replicates(40, *case)
        self.time_fits_and_intervals(case)

    def time_fits_and_intervals(self, case):
        lp.fit_many(*self.samples, workers=1).estimate(self.points).confidence_interval()


class Uses:
    """Times each method of a batch of 2,000 pairs of 500 rows."""

    def setup(self):
        _skip_without_batches()
        self.xs, self.ys, self.points = replicates(2000, 500, 1, 10)
        self.reference = np.random.default_rng(1).random(500_000)
        self.options = {"degree": 1, "bandwidth": 0.2, "workers": 1}
        self.time_grid()
        self.time_robust_intervals()
        self.time_weights()

    def time_grid(self):
        widths = np.geomspace(0.1, 0.5, 8)
        fits = lp.fit_many(self.xs, self.ys, bandwidths=widths, degrees=range(4), workers=1)
        fits.estimate(self.points)

    def time_robust_intervals(self):
        lp.fit_many(self.xs, self.ys, **self.options).estimate(self.points).confidence_interval()

    def time_shared_reference(self):
        lp.fit_many(self.xs, self.reference, **self.options).estimate(self.points)

    def time_weights(self):
        lp.fit_many(self.xs, self.ys, **self.options).weights()

    def time_study(self):
        estimator = study.LocalPolynomial(**self.options)
        study.run(estimator, "wave1", sizes=[500], replicates=2000, points=self.points)


class BatchMemory:
    """Tracks peak memory. All pairs share one array, so the input adds little to the peak."""

    params = ([20_000, 200_000],)
    param_names = ("fits",)

    def setup(self, fits):
        _skip_without_batches()
        *samples, self.points = replicates(1, 500, 1, 3)
        self.samples = [np.broadcast_to(own, (fits, 500, 1)) for own in samples]
        lp.fit_many(*samples, degree=1, bandwidth=0.2).estimate(self.points)

    def peakmem_estimate(self, fits):
        lp.fit_many(*self.samples, degree=1, bandwidth=0.2, workers=1).estimate(self.points)
