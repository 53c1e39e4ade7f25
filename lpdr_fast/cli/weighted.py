"""The output of `lpdr weights`, for a whole file or for one part of it."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..inference.overlap import OverlapWarning
from ..jobs.margins import MarginFit
from ..model import DensityRatio
from .messages import note, say
from .plan import Rows
from .tables.extending import write_extended
from .tables.writing import free_name, picture


def new_names(taken: Sequence[str], args: Namespace) -> list[str]:
    """Of the weight, and of its product with the row weights if the file has any."""
    if args.name and free_name(args.name, taken) != args.name:
        raise ValueError(f"the input already has a column {args.name!r}; give another --name")
    has_row_weights = args.denominator_weights or (args.group and args.numerator_weights)
    names: list[str] = []
    for wanted in [args.name or "weight", *["final_weight"] * bool(has_row_weights)]:
        names.append(name := free_name(wanted, [*taken, *names]))
        if name != wanted:
            say("warning", f"the input already has a column {wanted!r}, so the new one is {name!r}")
    return names


def write_weights(
    denominator: Rows,
    weights: np.ndarray,
    numerator: Rows | None,
    names: Sequence[str],
    path: str | None,
) -> None:
    """The denominator's file with its weights, and with 1 for any numerator rows in that file."""
    added = np.full((len(names), denominator.source.rows), np.nan)
    for rows, values in (denominator, weights), (numerator, 1.0):
        if rows is not None:
            added[0, rows.kept] = values
            if len(names) > 1:
                added[1, rows.kept] = values if rows.weights is None else values * rows.weights
    numeric = [name for name, reading in denominator.readings.items() if reading.kind == "number"]
    write_extended(denominator.source, dict(zip(names, added, strict=True)), path, numeric)


def weight_options(args: Namespace) -> dict[str, Any]:
    names = ["cap", "cap_quantile", "max_design_effect"]
    names += [] if args.margins else ["calibrate", "tolerance"]
    return {name: getattr(args, name) for name in names}


def report_balance(model: DensityRatio | MarginFit, args: Namespace) -> None:
    if args.plot or not args.quiet:
        with warnings.catch_warnings(action="ignore", category=OverlapWarning):  # said already
            note(args, summary := model.summary(**weight_options(args)))
        if args.plot:
            with picture(args.plot) as ax:
                summary.plot(ax)
