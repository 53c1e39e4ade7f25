"""Estimate a known ratio from simulated samples, and then weight a simulated table."""

from argparse import ArgumentParser, Namespace

import numpy as np

from ...api import fit
from ..arguments import whole
from ..messages import shows_progress

_SHIFT = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=whole, default=5000, help="in each sample (default: 5000)")
    parser.add_argument("--seed", type=whole, default=0, help="of the samples (default: 0)")


def run(args: Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    _show_curve(rng, args)
    _show_table(rng, args)


def _show_curve(rng: np.random.Generator, args: Namespace) -> None:
    numerator, denominator = rng.normal(_SHIFT, 1, args.rows), rng.normal(0, 1, args.rows)
    model = fit(numerator, denominator, progress=shows_progress(args))
    points = np.linspace(-2, 2, 9)
    estimate = model.estimate(points)
    truth = np.exp(_SHIFT * points - _SHIFT**2 / 2)
    print(f"r = f/g for f = N({_SHIFT}, 1) and g = N(0, 1), from {args.rows:,} rows of each")
    print(f"{model}\n\n{'x':>5}  {'true r':>7}  {'estimate':>8}  95% interval")
    for row in zip(points, truth, estimate.value, *estimate.confidence_interval(), strict=True):
        print("{:5.1f}  {:7.3f}  {:8.3f}  {:.3f} to {:.3f}".format(*row))
    kl = model.divergence()
    low, high = kl.confidence_interval()
    print(
        f"\nKL divergence: true {_SHIFT**2 / 2:.3f}, estimate {kl.value:.3f}, "
        f"95% interval {low:.3f} to {high:.3f}"
    )


def _customers(rng: np.random.Generator, rows: int, is_new: bool) -> dict[str, np.ndarray]:
    """New ones join later, and more often leave their income blank or take the top plan."""
    days = rng.normal(60 * is_new, 200, rows).astype("timedelta64[D]")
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
