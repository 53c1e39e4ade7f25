"""Fits, saves and loads the model that a subcommand works with."""

from argparse import Namespace
from typing import Any

import numpy as np

from ..api import fit
from ..model import DensityRatio
from ..storage.archive import load
from .arguments import fit_options, given_fit_options
from .messages import listing
from .samples import Kinds, Rows


def fit_model(numerator: Rows, denominator: Rows, args: Namespace) -> DensityRatio:
    model = fit(
        numerator.columns,
        denominator.columns,
        numerator_weights=numerator.weights,
        denominator_weights=denominator.weights,
        **fit_options(args),
    )
    if args.save_model:
        model.save(args.save_model)
    return model


def load_model(args: Namespace, *, reads_file: bool = False) -> DensityRatio:
    settled = ["categorical", "numerator_weights", "denominator_weights"]
    settled += [] if reads_file else ["columns", "group", "numerator", "denominator"]
    given = [*given_fit_options(args), *(name for name in settled if getattr(args, name))]
    if given:
        option = given[0].replace("_", "-")
        raise ValueError(f"--{option} cannot be used with --model, which is already fitted")
    if len(args.files) != reads_file:
        wanted = "one file, with the rows to weight" if reads_file else "no sample files"
        raise ValueError(f"with --model, give {wanted}; got {listing(args.files) or 'none'}")
    return load(args.model, workers=args.workers)


def denominator_of(model: DensityRatio) -> dict[Any, np.ndarray]:
    """The columns of the model's denominator sample. Unnamed ones are x0, x1 and so on."""
    columns = model._fitted.schema.decode(model._denominator)
    return dict(zip(model.columns or [f"x{i}" for i in range(len(columns))], columns, strict=True))


def kinds_of(columns: dict[Any, np.ndarray]) -> Kinds:
    return {n: "category" if v.dtype == object else "number" for n, v in columns.items()}


def as_points(model: DensityRatio, columns: dict[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    """Columns in the model's order, under its names, with text turned into its categories."""
    points = {}
    names = model.columns or columns
    for name, values, levels in zip(
        names, columns.values(), model._fitted.schema.levels, strict=True
    ):
        # A model fitted in Python can have categories that are not text.
        if levels and not isinstance(levels[0], str):
            values = values.copy()
            for level in levels:
                values[values == str(level)] = level
        points[name] = values
    return points
