"""Show two examples on simulated data: estimating a known ratio, and weighting a table."""

from argparse import ArgumentParser, Namespace

import numpy as np

from ...api import fit
from ..arguments import whole_number
from ..messages import shows_progress

_LOW, _HIGH = 0.4, 1.6  # The true ratio is a straight line between these values at 0 and 1.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rows",
        type=whole_number,
        default=5000,
        help="the number of rows in each sample (default: 5000)",
    )
    parser.add_argument("--seed", type=whole_number, default=0, help="the random seed (default: 0)")


def run(args: Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    _show_curve(rng, args)
    _show_table(rng, args)


def _show_curve(rng: np.random.Generator, args: Namespace) -> None:
    slope, points = _HIGH - _LOW, np.linspace(0, 1, 9)
    # The denominator is uniform, so f = r. This inverts the distribution function of f.
    numerator = (np.sqrt(_LOW**2 + 2 * slope * rng.random(args.rows)) - _LOW) / slope
    model = fit(numerator, rng.random(args.rows), start=None, progress=shows_progress(args))
    estimate, slopes = model.estimate(points), model.estimate(points, derivative=1).value
    print(f"r = f/g = {_LOW} + {slope:.1f} x between 0 and 1, from {args.rows:,} rows of each")
    print(
        f"A local polynomial of degree {model.degree} and bandwidth {model.bandwidth[0]:.2g}, "
        "which is not told where the samples end"
    )
    print(f"\n{'x':>5}  {'true r':>7}  {'estimate':>8}  {'95% interval':>14}  slope")
    columns = points, _LOW + slope * points, estimate.value, *estimate.confidence_interval(), slopes
    for row in zip(*columns, strict=True):
        print("{:5.3f}  {:7.3f}  {:8.3f}  {:.3f} to {:.3f}  {:5.2f}".format(*row))
    kl = model.divergence()
    # The true divergence is the integral of r log r, which has this closed form.
    ends = np.array([_LOW, _HIGH])
    [truth] = np.diff(ends**2 * (2 * np.log(ends) - 1)) / (4 * slope)
    low, high = kl.confidence_interval()
    print(
        f"\nKL divergence: true {truth:.3f}, estimate {kl.value:.3f}, "
        f"95% interval {low:.3f} to {high:.3f}"
    )


def _customers(rng: np.random.Generator, rows: int, is_new: bool) -> dict[str, np.ndarray]:
    """Simulates customers. New ones join later, and more often omit income or take the top plan."""
    days = rng.normal(60 if is_new else 0, 200, rows).astype("timedelta64[D]")
    is_blank = rng.random(rows) < (0.25 if is_new else 0.1)
    shares = [0.4, 0.35, 0.25] if is_new else [0.55, 0.35, 0.1]
    return {
        "joined": np.datetime64("2024-06-01") + days,
        "income": np.where(is_blank, np.nan, rng.lognormal(10, 1, rows)),
        "plan": rng.choice(["basic", "plus", "top"], rows, p=shares),
        "visits": rng.poisson(2, rows),
    }


def _show_table(rng: np.random.Generator, args: Namespace) -> None:
    new, old = (_customers(rng, args.rows, is_new) for is_new in (True, False))
    model = fit(new, old, progress=shows_progress(args))
    print("\nOld customers weighted to match new ones, from a table with dates, gaps and levels")
    print(f"\n{model.explain()}\n\n{model.summary()}")
