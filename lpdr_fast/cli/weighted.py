"""Makes the output of `lpdr weights`, for a whole file or for one part of it."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.kinds import NUMBER
from ..inference.overlap import OverlapWarning
from ..jobs.margins import MarginFit
from ..model import DensityRatio
from .messages import note, say
from .plan import SampleRows
from .tables.extending import write_extended
from .tables.writing import free_name, picture


def new_names(taken: Sequence[str], args: Namespace) -> list[str]:
    """Returns the names for the weights and, if there are row weights, for the product of both."""
    if args.name and free_name(args.name, taken) != args.name:
        raise ValueError(f"the input already has a column {args.name!r}; give another --name")
    wanted_names = [args.name or "weight"]
    if args.denominator_weights or (args.group and args.numerator_weights):
        wanted_names.append("final_weight")
    names: list[str] = []
    for wanted in wanted_names:
        name = free_name(wanted, [*taken, *names])
        if name != wanted:
            say("warning", f"the input already has a column {wanted!r}, so the new one is {name!r}")
        names.append(name)
    return names


def write_weights(
    denominator: SampleRows,
    weights: np.ndarray,
    numerator: SampleRows | None,
    names: Sequence[str],
    path: str | None,
) -> None:
    """Writes the denominator's file with its weights. Any numerator rows in that file get 1."""
    added = np.full((len(names), denominator.source.rows), np.nan)
    for rows, values in (denominator, weights), (numerator, 1.0):
        if rows is not None:
            added[0, rows.kept] = values
            if len(names) > 1:
                added[1, rows.kept] = values if rows.weights is None else values * rows.weights
    numeric = [name for name, reading in denominator.readings.items() if reading.kind == NUMBER]
    write_extended(denominator.source, dict(zip(names, added, strict=True)), path, numeric)


def weight_options(args: Namespace) -> dict[str, Any]:
    """Returns the options that a model's `weights` and `summary` both take."""
    names = ["cap", "cap_quantile", "max_design_effect"]
    if not args.margins:  # Raking has calibrated the weights already.
        names += ["calibrate", "tolerance"]
    return {name: getattr(args, name) for name in names}


def reported_weights(model: DensityRatio | MarginFit, args: Namespace) -> Any:
    """Returns the model's weights, after printing and drawing their balance if that is wanted."""
    options = weight_options(args)
    if args.quiet and not args.plot:
        return model.weights(normalize=args.normalize, **options)
    # `weights` gives the same warnings, and one of each is enough.
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        summary = model.summary(**options)
    # The summary has settled the cap, and a search for one may have calibrated many times.
    options |= {"cap": summary.cap, "cap_quantile": None, "max_design_effect": None}
    weights = model.weights(normalize=args.normalize, **options)
    note(args, summary)
    if args.plot:
        with picture(args.plot) as ax:
            summary.plot(ax)
    return weights
