"""Tabulate the density ratio r, or a derivative of it, with confidence intervals."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import arguments
from ..by import add_by, check_by, fit_groups, read_groups
from ..messages import note
from ..models import as_points, denominator_of, fit_model, load_model, readings_of
from ..points import Columns, default_points, typed_points
from ..samples import read_points, read_samples
from ..tables.cells import ColumnReading
from ..tables.outputs import check_outputs
from ..tables.reading import read_source
from ..tables.writing import free_name, picture, write_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    add_by(parser)
    add = parser.add_argument_group("points").add_mutually_exclusive_group().add_argument
    add(
        "--at",
        type=arguments.names,
        action="append",
        metavar="X,Y",
        help="estimate at this point, which has a value for each column; may be repeated",
    )
    add("--points", metavar="FILE", help="estimate at each row of this table")
    add(
        "--grid",
        type=arguments.whole_number,
        metavar="N",
        help="estimate on a grid with N values along each column (default: 101 for one column, "
        "otherwise 21)",
    )
    arguments.add_fit(parser)
    arguments.add_models(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    add = parser.add_argument
    add(
        "--derivative",
        type=arguments.whole_numbers,
        metavar="1,0",
        help="estimate a derivative of r, of this order along each column",
    )
    add("--log", action="store_true", help="give log r, or its derivative")
    add(
        "--interval",
        choices=["robust", "conventional"],
        default="robust",
        help="robust intervals allow for the estimate's bias, and conventional ones ignore it "
        "(default: robust)",
    )
    add(
        "--simultaneous",
        action="store_true",
        help="widen the intervals so that they hold at all the points at once",
    )
    arguments.add_plot(parser, "the curve or surface")


def run(args: Namespace) -> None:
    check_by(args)
    check_outputs(
        [*args.files, args.points, args.model],
        tables=[args.output],
        pictures=[args.plot],
        models=[args.save_model],
    )
    if args.fit_by is not None:
        return _by_group(args)
    if args.model:
        model = load_model(args)
        points = _points(readings_of(model), lambda: denominator_of(model), args)
    else:
        numerator, denominator = read_samples(args)
        points = _points(denominator.readings, lambda: denominator.columns, args)
        model = fit_model(numerator, denominator, args)
    note(args, model)
    estimate = model.estimate(as_points(model, points), derivative=args.derivative, log=args.log)
    table = _table(points, estimate, args)
    if args.plot:
        with picture(args.plot) as ax:
            estimate.plot(
                ax,
                confidence_level=args.level,
                method=args.interval,
                simultaneous=args.simultaneous,
            )
    write_table(table, args.output)


def _by_group(args: Namespace) -> None:
    groups = read_groups(args)
    denominator = groups.samples[1]
    points = _points(denominator.readings, lambda: denominator.columns, args)
    estimates = fit_groups(groups, args).estimate(points, derivative=args.derivative, log=args.log)
    count, each = estimates.value.shape
    repeated = {name: values[np.tile(np.arange(each), count)] for name, values in points.items()}
    write_table(groups.with_labels(_table(repeated, estimates, args), each), args.output)


def _table(points: Columns, estimate: Any, args: Namespace) -> Columns:
    """Returns the output for an `Estimate`, or for `Estimates` with the points repeated per fit."""
    low, high = estimate.confidence_interval(
        args.level, method=args.interval, simultaneous=args.simultaneous
    )
    fields = {"value": estimate.value, "standard_error": estimate.standard_error}
    fields |= {"low": low, "high": high}
    for name in "raw", "status", "n_numerator", "n_denominator":
        fields[name] = getattr(estimate, name)
    return points | {free_name(name, points): values.ravel() for name, values in fields.items()}


def _points(
    readings: Mapping[Any, ColumnReading], sample: Callable[[], Columns], args: Namespace
) -> Columns:
    """Returns the points to estimate at. `sample` is called only if a grid over it is needed."""
    if args.plot and len(readings) > 2:
        raise ValueError(f"--plot draws one or two columns, not {len(readings)}")
    if args.at:
        return typed_points(args.at, readings)
    if args.points:
        return read_points(
            read_source(args.points, arguments.text_options(args)), readings, args
        ).columns
    return default_points(sample(), readings, args.grid)
