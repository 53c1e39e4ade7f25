"""Add a column of weights that make one sample resemble another.

The output is the denominator's file, with weights under which it resembles the numerator.
"""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

import numpy as np

from ...data.samples import Shard
from ...inference.weights.caps import capped, mildest_cap, quantile_cap
from ...phrases import counted
from .. import arguments
from ..by import add_by, check_by, fit_groups, read_groups
from ..groups import check_files, split_samples
from ..margins import add_margins, plan_raking, raked
from ..messages import note, say
from ..models import as_points, fit_model, load_model, readings_of
from ..plan import Selection
from ..samples import read_points, read_samples, rows_in_memory
from ..tables.endings import FORMATS, inner_suffix
from ..tables.outputs import check_outputs, is_same_file
from ..tables.reading import read_source
from ..tables.source import name_key
from ..weighted import new_names, reported_weights, weight_options, write_weights

_IN_MEMORY_ONLY = "calibrate", "cap_quantile", "max_design_effect", "margins"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    add_margins(parser)
    add_by(parser)
    arguments.add_fit(parser)
    arguments.add_models(parser)
    arguments.add_output(parser)
    add = parser.add_argument
    add("--cap", type=arguments.positive, help="cap the weights at this value")
    add(
        "--cap-quantile",
        type=arguments.level,
        metavar="Q",
        help="cap the weights at this quantile of them, such as 0.99",
    )
    add(
        "--max-design-effect",
        type=arguments.positive,
        metavar="D",
        help="use the highest cap under which the rows are at most D times their effective number, "
        "such as 2",
    )
    add(
        "--calibrate",
        action="store_true",
        help="adjust the weights until the samples' means and category shares match exactly",
    )
    add(
        "--normalize", action="store_true", help="scale the weights to a mean of one, after any cap"
    )
    add(
        "--name",
        help="the name of the new column (default: weight, or lpdr_weight if that is taken)",
    )
    arguments.add_plot(parser, "each column's balance")
    arguments.add_scheduler(parser)


def run(args: Namespace) -> None:
    if args.tolerance and not (args.calibrate or args.margins):
        raise ValueError("--tolerance needs --calibrate or --margins")
    check_by(args)
    if args.scheduler:
        if flags := arguments.given_flags(args, _IN_MEMORY_ONLY):
            raise ValueError(f"{flags[0]} needs all the rows in memory, so not --scheduler")
        from ..streaming import stream_weights

        return stream_weights(args)
    _check_outputs(args)
    if args.margins:
        return _from_margins(args)
    if args.fit_by is not None:
        return _by_group(args)
    return _from_model(args) if args.model else _from_fit(args)


def _check_outputs(args: Namespace) -> None:
    # The table may replace the last file, since it holds all of that file, but not a folder.
    folders = filter(os.path.isdir, args.files)
    inputs = [*args.files[:-1], *folders, args.model, args.margins]
    is_input = any(is_same_file(path, args.output or "") for path in args.files)
    if is_input and inner_suffix(args.output) not in FORMATS:
        # A file with an unknown ending is read as text, so it may be written back as text.
        check_outputs(inputs, others=[args.output])
    else:
        check_outputs(inputs, tables=[args.output])
    check_outputs(
        [*args.files, args.model, args.margins, args.output],
        pictures=[args.plot],
        models=[args.save_model],
    )


def _from_fit(args: Namespace) -> None:
    numerator, denominator = read_samples(args)
    names = new_names(denominator.source.names, args)
    model = fit_model(numerator, denominator, args)
    weights = reported_weights(model, args)
    write_weights(
        denominator, weights, None if args.group is None else numerator, names, args.output
    )


def _from_margins(args: Namespace) -> None:
    sample, selection, margins = plan_raking(args)
    rows = rows_in_memory(selection, sample.file.header)
    names = new_names(rows.source.names, args)
    weights = reported_weights(raked(rows, margins, args), args)
    write_weights(rows, weights, None, names, args.output)


def _by_group(args: Namespace) -> None:
    groups = read_groups(args)
    numerator, denominator = groups.samples
    if groups.keys[1] is None:
        raise ValueError(
            f"--by gives each row the weight of its own group, and {denominator.source.path} has "
            f"no column {groups.column!r}"
        )
    names = new_names(denominator.source.names, args)
    # Only the options in use are passed, because with none all the groups are weighted at once.
    options = {"normalize": args.normalize, **weight_options(args)}
    options = {name: value for name, value in options.items() if value}
    weights = groups.in_file_order(fit_groups(groups, args).weights(**options))
    write_weights(
        denominator, weights, None if args.group is None else numerator, names, args.output
    )


def _from_model(args: Namespace) -> None:
    if args.plot:
        raise ValueError("--plot shows the balance of a new fit, so it cannot be used with --model")
    if args.calibrate:
        raise ValueError("--calibrate needs both samples, so it cannot be used with --model")
    model = load_model(args, reads_file=True)
    readings = readings_of(model)
    if args.columns:
        if len(args.columns) != len(readings):
            raise ValueError(f"--columns must stand for the model's {list(readings)}, in order")
        # The model's own names may come in any order. Other names replace them by position.
        if set(map(name_key, args.columns)) != set(map(name_key, readings)):
            readings = dict(zip(args.columns, readings.values(), strict=True))
    source = read_source(args.files[0], arguments.text_options(args))
    names = new_names(source.names, args)
    numerator_rows = group = None
    if args.group is not None or args.numerator is not None or args.denominator is not None:
        check_files(args)
        numerator, denominator = split_samples([source], args)
        note(args, f"numerator: {numerator.title}\ndenominator: {denominator.title}")
        numerator_rows = Selection(numerator.group, {}, args.drop_missing).rows(source)
        group = denominator.group
    rows = read_points(source, readings, args, group)
    weights = _weights_from_ratios(model.predict(as_points(model, rows.columns)), args)
    write_weights(rows, weights, numerator_rows, names, args.output)


def _weights_from_ratios(ratios: np.ndarray, args: Namespace) -> np.ndarray:
    """Returns the ratios capped and normalised. NaN, for a row beyond the model, stays NaN."""
    weights = capped(ratios, args.cap)
    if unknown := np.count_nonzero(np.isnan(weights)):
        say("warning", f"no weight for {counted(unknown, 'row')} beyond the model's denominator")
    known = weights[~np.isnan(weights)]
    if len(known):
        unweighted = Shard(np.empty((0, len(known))), None)
        cap = quantile_cap(known, unweighted, False, None, args.cap_quantile)
        cap = mildest_cap(partial(capped, known), unweighted, False, cap, args.max_design_effect)
        weights = capped(weights, cap)
    if args.normalize:
        if not np.nansum(weights) > 0:
            raise ValueError("no row has a positive weight, so the weights cannot be normalised")
        weights /= np.nanmean(weights)
    return weights
