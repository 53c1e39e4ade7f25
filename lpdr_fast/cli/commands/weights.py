"""Add a column of weights that make the denominator resemble the numerator."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

import numpy as np

from ...data.samples import Shard
from ...inference.caps import capped, mildest_cap, quantile_cap
from ...phrases import counted
from .. import arguments
from ..by import add_by, check_by, fit_groups, read_groups
from ..groups import check_layout, split_samples
from ..margins import add_margins, plan_raking, raked
from ..messages import note, say
from ..models import as_points, fit_model, load_model, readings_of
from ..plan import Selection
from ..samples import read_points, read_samples, rows_in_memory
from ..tables.endings import FORMATS, inner_suffix
from ..tables.reading import read_source
from ..tables.source import name_key
from ..tables.writing import check_outputs, is_same_file
from ..weighted import new_names, report_balance, weight_options, write_weights


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    add_margins(parser)
    add_by(parser)
    arguments.add_fit(parser)
    arguments.add_models(parser)
    arguments.add_output(parser)
    add = parser.add_argument
    add("--cap", type=arguments.positive, help="lower any larger weight to this")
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
        help="use the mildest cap that keeps the design effect at most this, such as 2",
    )
    add("--calibrate", action="store_true", help="tilt them until means and shares match exactly")
    add("--normalize", action="store_true", help="then scale the weights to a mean of one")
    add("--name", help="of the new column (default: weight, or lpdr_weight if that is taken)")
    add("--plot", metavar="FILE", help="also draw the balance: .png, .svg or .pdf")
    arguments.add_scheduler(parser)


def run(args: Namespace) -> None:
    if args.tolerance and not (args.calibrate or args.margins):
        raise ValueError("--tolerance needs --calibrate or --margins")
    check_by(args)
    if args.scheduler:
        for option in "calibrate", "cap-quantile", "max-design-effect", "margins":
            if getattr(args, option.replace("-", "_")):
                raise ValueError(f"--{option} needs all the rows in memory, so not --scheduler")
        from ..streaming import stream_weights

        return stream_weights(args)
    # The table may replace the file that it extends, since it holds all of it.
    folders = filter(os.path.isdir, args.files)
    inputs = [*args.files[:-1], *folders, args.model, args.margins]
    is_input = any(is_same_file(path, args.output or "") for path in args.files)
    if is_input and inner_suffix(args.output) not in FORMATS:  # it is read as text, and stays so
        check_outputs(inputs, others=[args.output])
    else:
        check_outputs(inputs, tables=[args.output])
    check_outputs(
        [*args.files, args.model, args.margins, args.output],
        pictures=[args.plot],
        models=[args.save_model],
    )
    if args.margins:
        return _from_margins(args)
    if args.fit_by is not None:
        return _by_group(args)
    return _from_model(args) if args.model else _from_fit(args)


def _from_fit(args: Namespace) -> None:
    numerator, denominator = read_samples(args)
    names = new_names(denominator.source.names, args)
    model = fit_model(numerator, denominator, args)
    weights = model.weights(normalize=args.normalize, **weight_options(args))
    report_balance(model, args)
    write_weights(
        denominator, weights, None if args.group is None else numerator, names, args.output
    )


def _from_margins(args: Namespace) -> None:
    sample, selection, margins = plan_raking(args)
    rows = rows_in_memory(selection, sample.file.header)
    names, model = new_names(rows.source.names, args), raked(rows, margins, args)
    weights = model.weights(**weight_options(args))
    report_balance(model, args)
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
    # Without options, the groups' weights are worked out together.
    options = {"normalize": args.normalize, **weight_options(args)}
    found = fit_groups(groups, args).weights(**{name: own for name, own in options.items() if own})
    weights = groups.in_file_order(found)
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
        if set(map(name_key, args.columns)) != set(map(name_key, readings)):
            readings = dict(zip(args.columns, readings.values(), strict=True))
    source = read_source(args.files[0], args)
    names, numerator, group = new_names(source.names, args), None, None
    if args.group is not None or args.numerator is not None or args.denominator is not None:
        check_layout(args)
        above, below = split_samples([source], args)
        note(args, f"numerator: {above.title}\ndenominator: {below.title}")
        numerator, group = Selection(above.group, {}, args.drop_missing).rows(source), below.group
    rows = read_points(source, readings, args, group)
    values = capped(model.predict(as_points(model, rows.columns)), args.cap)
    if unknown := np.count_nonzero(np.isnan(values)):
        say("warning", f"no weight for {counted(unknown, 'row')} beyond the model's denominator")
    if len(known := values[~np.isnan(values)]):
        plain = Shard(np.empty((0, len(known))), None)
        cap = quantile_cap(known, plain, False, None, args.cap_quantile)
        cap = mildest_cap(partial(capped, known), plain, False, cap, args.max_design_effect)
        values = capped(values, cap)
    if args.normalize:
        if not np.nansum(values) > 0:
            raise ValueError("no row has a positive weight, so the weights cannot be normalised")
        values /= np.nanmean(values)
    write_weights(rows, values, numerator, names, args.output)
