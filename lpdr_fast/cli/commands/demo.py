"""Estimate a known ratio from simulated samples."""

from argparse import ArgumentParser, Namespace

import numpy as np

from ...api import fit
from ...inference.divergence import divergence_of
from ..arguments import whole
from ..messages import shows_progress

_SHIFT = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=whole, default=5000, help="in each sample (default: 5000)")
    parser.add_argument("--seed", type=whole, default=0, help="of the samples (default: 0)")


def run(args: Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    numerator, denominator = rng.normal(_SHIFT, 1, args.rows), rng.normal(0, 1, args.rows)
    model = fit(numerator, denominator, progress=shows_progress(args))
    points = np.linspace(-2, 2, 9)
    estimate = model.estimate(points)
    truth = np.exp(_SHIFT * points - _SHIFT**2 / 2)
    print(f"r = f/g for f = N({_SHIFT}, 1) and g = N(0, 1), from {args.rows:,} rows of each")
    print(f"{model}\n\n{'x':>5}  {'true r':>7}  {'estimate':>8}  95% interval")
    for row in zip(points, truth, estimate.value, *estimate.confidence_interval(), strict=True):
        print("{:5.1f}  {:7.3f}  {:8.3f}  {:.3f} to {:.3f}".format(*row))
    kl = divergence_of(model.fitted, "kl")
    low, high = kl.confidence_interval()
    print(
        f"\nKL divergence: true {_SHIFT**2 / 2:.3f}, estimate {kl.value:.3f}, "
        f"95% interval {low:.3f} to {high:.3f}"
    )
