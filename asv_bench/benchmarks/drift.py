"""Times drift reports and monitoring."""

import numpy as np

import lpdr_fast as lp


def _skip_without_monitoring():
    if not hasattr(lp, "monitor"):
        raise NotImplementedError  # asv's way to skip an older commit


def embeddings(width):
    """Returns 500 new rows and 1,500 old ones, made of noise and 40 factors that all moved."""
    rng = np.random.default_rng(0)
    mix = rng.normal(size=(40, width)) / np.sqrt(np.arange(1, 41))[:, None]
    return [
        (rng.normal(size=(rows, 40)) + shift) @ mix + rng.normal(size=(rows, width))
        for rows, shift in ((500, 0.25), (1500, 0))
    ]


def _trips(rng, rows, speed):
    distance = rng.lognormal(6, 0.6, rows)
    return {"distance": distance, "minutes": distance / speed * rng.lognormal(0, 0.05, rows)}


class _Once:
    """A report is slow enough that one call times it."""

    number, repeat, warmup_time = 1, (1, 3, 10.0), 0


class WideReport(_Once):
    params = ([24, 384], [False, True])
    param_names = ("columns", "grouped")

    def setup(self, columns, grouped):
        _skip_without_monitoring()
        self.samples, self.groups = embeddings(columns), {"text": "x*"} if grouped else None
        lp.compare(*(own[:, :5] for own in self.samples), workers=1)

    def time_report(self, columns, grouped):
        lp.compare(*self.samples, groups=self.groups, workers=1)


class ConditionalReport(_Once):
    params = ([500, 20_000],)
    param_names = ("rows",)

    def setup(self, rows):
        _skip_without_monitoring()
        rng = np.random.default_rng(0)
        self.samples = _trips(rng, rows, 8.3), _trips(rng, rows, 8)
        lp.compare(_trips(rng, 300, 8.3), _trips(rng, 300, 8), workers=1)

    def time_report_with_examples(self, rows):
        lp.compare(*self.samples, examples=5, workers=1)


class Monitoring(_Once):
    params = ([200, 5000], ["reference", "test"])
    param_names = ("rows in each of 12 batches", "judge")

    def setup(self, rows, judge):
        _skip_without_monitoring()
        rng, week = np.random.default_rng(0), {"week": np.arange(12).repeat(rows)}
        self.batches = _trips(rng, 12 * rows, 8 + (week["week"] == 9)) | week
        self.reference = _trips(rng, 12 * rows, 8) | (week if judge == "reference" else {})
        self.found = self.time_monitor(rows, judge)

    def time_monitor(self, rows, judge):
        return lp.monitor(self.batches, self.reference, by="week", workers=1)

    def time_page(self, rows, judge):
        self.found.to_html()
