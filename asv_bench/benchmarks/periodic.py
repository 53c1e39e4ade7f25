"""Times fits with a periodic column, whose windows are summed round the circle."""

import numpy as np

import lpdr_fast as lp


class Periodic:
    params = ([2000, 200_000],)
    param_names = ("rows",)

    def setup(self, rows):
        rng = np.random.default_rng(0)
        angles, speeds = rng.uniform(0, 2 * np.pi, 3 * rows), rng.random(3 * rows)
        table = np.column_stack([np.degrees(angles), speeds])
        is_kept = 2 * rng.random(2 * rows) < 1 + np.sin(2 * angles + 3 * speeds)[rows:]
        self.samples = table[rows:][is_kept], table[:rows]
        lp.fit(*(own[:2000] for own in self.samples), periodic={0: 360}).weights()

    def time_weights(self, rows):
        lp.fit(*self.samples, periodic={0: 360}).weights()
