"""Measures the level, power and time of `Fits.test`, and the coverage of log r.

python -m asv_bench.compare.screens [level] [hard] [power] [time] [log] [--scale 0.1]
"""

import argparse
import time
import warnings

import numpy as np
from scipy.stats import false_discovery_control, ks_2samp

import lpdr_fast as lp
from lpdr_fast.data.reading import read_samples
from lpdr_fast.inference.equality.many_pairs import pvalue_of

LEVELS = 0.05, 1e-3, 1e-4
AT_ONCE = 5000
# The test does not read the fits, so the cheapest ones will do where they are not timed.
CHEAP = {"degree": 0, "bandwidth": 1.0, "workers": 1}


def normal(rng, shape):
    return rng.normal(size=shape)


# A law, the rows of each sample, and the columns.
PLAIN = {
    "normal, 200 and 200": (normal, 200, 200, 1),
    "lognormal, 5 and 300": (lambda rng, shape: rng.lognormal(0, 2, shape), 5, 300, 1),
    "Cauchy, 12 and 12": (lambda rng, shape: rng.standard_cauchy(shape), 12, 12, 1),
    "Poisson counts, 15 and 150": (lambda rng, shape: rng.poisson(0.7, shape), 15, 150, 1),
    "3% ones, 20 and 300": (lambda rng, shape: rng.random(shape) < 0.03, 20, 300, 1),
    "three related columns, 8 and 100": (
        lambda rng, shape: rng.exponential(size=shape).cumsum(-1),
        *(8, 100, 3),
    ),
}


def gaps(rng):
    values = np.where(rng.random(130) < 0.1, np.nan, rng.lognormal(size=130))
    return values[:10], values[10:], {}


def categories(rng):
    values = np.array(list("abcdefghijkl"))[rng.geometric(0.35, 220).clip(max=12) - 1]
    return {"kind": values[:20]}, {"kind": values[20:]}, {}


def clusters(rng):
    sizes = rng.integers(1, 8, 48)
    labels, split = np.arange(48).repeat(sizes), sizes[:8].sum()
    values = rng.normal(size=48)[labels] + rng.normal(0, 0.5, len(labels))
    return values[:split], values[split:], {"clusters": (labels[:split], labels[split:])}


def unlike_clusters(rng):
    labels = np.arange(20).repeat(10)
    values = 0.8 * rng.normal(size=20)[labels] + rng.normal(0, 0.6, 200)
    return values, rng.normal(size=200), {"clusters": (labels, 20 + np.arange(200))}


def paired(rng):
    x, y = rng.lognormal(size=30) + rng.normal(0, 0.3, (2, 30))
    return x, y, {"clusters": (np.arange(30), np.arange(30))}


def copies(rng):
    x, y = (rng.normal(size=rows).repeat(rng.integers(1, 6, rows)) for rows in (30, 100))
    return x, y, {}


def counts(rng):
    shares = 0.5 ** np.arange(1, 7) / (1 - 0.5**6)
    weights = rng.multinomial(40, shares), rng.multinomial(100_000, shares)
    return np.arange(6.0), np.arange(6.0), {"weights": weights, "counts": True}


def weighted(rng):
    weights = rng.lognormal(0, 0.7, 20), rng.lognormal(0, 0.7, 300)
    return rng.poisson(0.3, 20), rng.poisson(0.3, 300), {"weights": weights}


def importance(shift, noise=0.0):
    def draw(rng):
        y = rng.normal(size=200)
        weights = np.exp(shift * y + noise * rng.normal(size=200))
        return rng.normal(shift, 1, 200), y, {"weights": (None, weights)}

    return draw


HARD = {
    "a tenth are gaps, 10 and 120": gaps,
    "twelve uneven categories, 20 and 200": categories,
    "8 and 40 clusters": clusters,
    "30 people seen twice": paired,
    "copied rows, 30 and 100 distinct": copies,
    "a table of counts, 40 and 100,000": counts,
    "20 clusters and 200 single rows": unlike_clusters,
    "rare counts with lognormal weights, 20 and 300": weighted,
    "unrelated weights, 10% effective": importance(0.0, 1.5),
    "partly related weights, 37% effective": importance(0.7, 0.7),
    "importance weights, 60% effective": importance(0.7),
    "importance weights, 37% effective": importance(1.0),
    "importance weights, 10% effective": importance(1.5),
}
CHANGES = {
    "shift of 0.3": (1, lambda x, rng: x + 0.3),
    "shift of 0.5": (1, lambda x, rng: x + 0.5),
    "spread times 1.4": (1, lambda x, rng: 1.4 * x),
    "two humps": (1, lambda x, rng: 0.87 * np.sign(x) + rng.normal(0, 0.5, x.shape)),
    "skewed": (1, lambda x, rng: (rng.gamma(2, size=x.shape) - 2) / 2**0.5),
    "one of five columns shifted by 0.4": (5, lambda x, rng: x + 0.4 * np.eye(5)[2]),
    "five columns shifted by 0.2": (5, lambda x, rng: x + 0.2),
    "a correlation of 0.4": (2, lambda x, rng: x @ [[1, 0.4], [0, 0.84**0.5]]),
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_level(name, pvalues):
    """Prints each rejection rate over its level, with the Monte Carlo error of an exact test."""
    runs = np.count_nonzero(~np.isnan(pvalues))
    cells = [f"{(pvalues <= a).sum() / runs / a:.2f} ± {(a * runs) ** -0.5:.2f}" for a in LEVELS]
    row(name, f"{runs:,}", *cells)


def level(scale):
    rng, rounds = np.random.default_rng(1), range(max(int(200_000 * scale) // AT_ONCE, 1))
    for name, (law, *sizes, columns) in PLAIN.items():
        pairs = ([1.0 * law(rng, (AT_ONCE, rows, columns)) for rows in sizes] for _ in rounds)
        show_level(name, np.hstack([lp.fit_many(*own, **CHEAP).test()["pvalue"] for own in pairs]))
    # The pairs of one screen share their reference's errors, so many references are drawn.
    pairs = (
        (normal(rng, (AT_ONCE // 10, 10, 1)), normal(rng, 300)) for _ in range(10 * len(rounds))
    )
    found = [lp.fit_many(*own, **CHEAP).test()["pvalue"] for own in pairs]
    show_level("10 against a shared 300", np.hstack(found))


def hard(scale):
    """`fit_many` would fit these one at a time, so they go straight to what `test` calls."""
    rng = np.random.default_rng(2)
    for name, draw in HARD.items():
        pvalues = np.empty(int(20_000 * scale))
        for run in range(len(pvalues)):
            x, y, given = draw(rng)
            weights, labels = (given.get(key, (None, None)) for key in ("weights", "clusters"))
            schema, samples, _ = read_samples(
                x, y, weights, labels, given.get("counts", False), allows_gaps=True
            )
            clustered = [own is not None for own in labels]
            pvalues[run], _ = pvalue_of(schema, samples, clustered, np.uint64(0), 1)
        show_level(name, pvalues)


def power(scale):
    """Returns the shares of changed groups with p under 5%, and with q under 5%."""
    rng, changed = np.random.default_rng(3), int(500 * scale)
    for name, (columns, change) in CHANGES.items():
        x, y = rng.normal(size=(2, 10 * changed, 200, columns))
        x[:changed] = change(x[:changed], rng)
        ours = lp.fit_many(x, y, **CHEAP).test()["pvalue"].to_numpy()
        ks = (ks_2samp(x, y, axis=1, method="asymp").pvalue.min(1) * columns).clip(max=1)
        single = [lp.equality_test(x[i], y[i], workers=1).pvalue for i in range(changed)]
        shares = [np.mean(np.array(own[:changed]) <= 0.05) for own in (ours, ks, single)]
        found = [false_discovery_control(own) <= 0.05 for own in (ours, ks)]
        shares += [own[:changed].mean() for own in found]
        shares.append(found[0][changed:].sum() / max(found[0].sum(), 1))
        row(name, *(f"{share:.2f}" for share in shares))


def seconds(call, *args, **options):
    began = time.process_time()
    return call(*args, **options), time.process_time() - began


def timing(scale):
    rng, groups = np.random.default_rng(4), int(1000 * scale)
    for columns, share, shift in (1, 0, 0), (1, 0.1, 0.5), (1, 1, 0.5), (1, 1, 2), (3, 0.1, 0.5):
        x, y = rng.normal(size=(2, groups, 200, columns))
        x[: int(share * groups), :, 0] += shift
        lp.fit_many(x[:50], y[:50], workers=1).test()
        fits, fitting = seconds(lp.fit_many, x, y, workers=1)
        testing = seconds(fits.test)[1]
        loop = sum(seconds(lp.equality_test, *own, workers=1)[1] for own in zip(x, y, strict=True))
        cells = (f"{own:.2f}" for own in (fitting, testing, loop, (fitting + testing) / loop))
        row(columns, f"{share:.0%} by {shift}", *cells)


def log_coverage(scale):
    """Measures 95% intervals and bands at five points, where log r is a line or a wave."""
    rng, runs = np.random.default_rng(5), int(400 * scale)
    y, z = rng.random((runs, 2000, 1)), np.linspace(0.1, 0.9, 5)
    grid, turn = np.linspace(0, 1, 10_001), 2 * np.pi
    shapes = {
        "line": (lambda z: 2 * z, lambda z: 2 + 0 * z),
        "wave": (lambda z: 0.7 * np.sin(turn * z), lambda z: 0.7 * turn * np.cos(turn * z)),
    }
    for name, (curve, slope) in shapes.items():
        density = np.exp(curve(grid))
        x = np.interp(rng.random(y.shape), density.cumsum() / density.sum(), grid)
        truths = {None: curve(z) - np.log(density.mean()), (1,): slope(z)}
        for mode, options in ("automatic", {}), ("given", {"bandwidth": 0.2, "degree": 2}):
            fits, cells = lp.fit_many(x, y, workers=1, **options), []
            for derivative, truth in truths.items():
                found = fits.estimate(z, derivative=derivative, log=True)
                for band in False, True:
                    low, high = found.confidence_interval(simultaneous=band)
                    covers = (low <= truth) & (truth <= high)
                    cells.append(covers.all(1).mean() if band else covers.mean(0).min())
            row(f"{name}, {mode}", *(f"{cell:.2f}" for cell in cells))


if __name__ == "__main__":
    parts = {"level": level, "hard": hard, "power": power, "time": timing, "log": log_coverage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="of the numbers of runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in args.parts:
        parts[part](args.scale)
