"""Add a column of weights that make the denominator resemble the numerator."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import numpy as np

from ...inference.summary import capped
from ...model import DensityRatio
from .. import arguments
from ..groups import check_layout
from ..messages import counted, note, say
from ..models import as_points, denominator_of, fit_model, kinds_of, load_model
from ..samples import Rows, read_points, read_samples, split_groups
from ..tables.reading import PARQUET, name_key, read_source
from ..tables.writing import Field, check_outputs, free_name, picture, suffix, write_query


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    arguments.add_fit(parser)
    arguments.add_models(parser)
    arguments.add_output(parser)
    add = parser.add_argument
    add("--cap", type=arguments.positive, help="lower any larger weight to this")
    add("--normalize", action="store_true", help="then scale the weights to a mean of one")
    add("--name", help="of the new column (default: weight, or lpdr_weight if that is taken)")
    add("--plot", metavar="FILE", help="also draw the balance: .png, .svg or .pdf")
    arguments.add_scheduler(parser)


def run(args: Namespace) -> None:
    if args.scheduler:
        from ..streaming import stream_weights

        return stream_weights(args)
    # The table may replace the file that it extends, since it holds all of it.
    check_outputs([*args.files[:-1], args.model], tables=[args.output])
    check_outputs(
        [*args.files, args.model, args.output], pictures=[args.plot], others=[args.save_model]
    )
    rows, weights, name = _from_model(args) if args.model else _from_fit(args)
    write_weights(rows, weights, name, args.output)


def column_name(taken: Sequence[str], args: Namespace) -> str:
    wanted = args.name or "weight"
    if (name := free_name(wanted, taken)) != wanted:
        if args.name:
            raise ValueError(f"the input already has a column {wanted!r}; give another --name")
        say("warning", f"the input already has a column {wanted!r}, so the new one is {name!r}")
    return name


def _from_fit(args: Namespace) -> tuple[Rows, np.ndarray, str]:
    numerator, denominator = read_samples(args)
    name = column_name(denominator.source.names, args)
    model = fit_model(numerator, denominator, args)
    weights = np.full(denominator.source.rows, np.nan)
    weights[denominator.kept] = model.weights(normalize=args.normalize, cap=args.cap)
    if args.group is not None:
        weights[numerator.kept] = 1
    report_balance(model, args)
    return denominator, weights, name


def report_balance(model: DensityRatio, args: Namespace) -> None:
    if args.plot or not args.quiet:
        note(args, summary := model.summary(cap=args.cap))
        if args.plot:
            with picture(args.plot) as ax:
                summary.plot(ax)


def _from_model(args: Namespace) -> tuple[Rows, np.ndarray, str]:
    if args.plot:
        raise ValueError("--plot shows the balance of a new fit, so it cannot be used with --model")
    model = load_model(args, reads_file=True)
    kinds = kinds_of(denominator_of(model))
    if args.columns:
        if len(args.columns) != len(kinds):
            raise ValueError(f"--columns must stand for the model's {list(kinds)}, in order")
        if set(map(name_key, args.columns)) != set(map(name_key, kinds)):
            kinds = dict(zip(args.columns, kinds.values(), strict=True))
    source = read_source(args.files[0], args)
    name, weights, used = column_name(source.names, args), np.full(source.rows, np.nan), None
    if args.group is not None or args.numerator is not None or args.denominator is not None:
        check_layout(args)
        (above, used), titles = split_groups(source, args)
        note(args, f"numerator: {titles[0]}\ndenominator: {titles[1]}")
        weights[above] = 1
    rows = read_points(source, kinds, args, used)
    values = capped(model.predict(as_points(model, rows.columns)), args.cap)
    if unknown := np.count_nonzero(np.isnan(values)):
        say("warning", f"no weight for {counted(unknown, 'row')} beyond the model's denominator")
    if args.normalize:
        if not np.nansum(values) > 0:
            raise ValueError("no row has a positive weight, so the weights cannot be normalised")
        values /= np.nanmean(values)
    weights[rows.kept] = values
    return rows, weights, name


def write_weights(rows: Rows, weights: np.ndarray, name: str, path: str | None) -> None:
    """The whole of the rows' file, and a last column that is empty where `weights` is NaN."""
    source, is_parquet = rows.source, suffix(path) in PARQUET
    fields = []
    for i, (title, kind) in enumerate(zip(source.names, source.types, strict=True)):
        is_text = kind.startswith(("VARCHAR", "ENUM", "BLOB")) and not is_parquet
        number = f"coalesce(TRY_CAST(c{i} AS DOUBLE), {source.as_number(i)})"
        fields.append(Field(title, f"c{i}::VARCHAR" if is_text else f"c{i}", is_text, number))
    weight, delimiter = "weight", ","
    if source.is_text and is_parquet:
        for i in (source.find(n) for n, values in rows.columns.items() if values.dtype != object):
            fields[i] = Field(source.names[i], source.as_number(i))
    elif source.decimal_comma:
        # The file stays in one convention, so the spreadsheet that wrote it can read it.
        weight, delimiter = "replace(weight::VARCHAR, '.', ',')", ";"
    source.db.register("weights", {"weight": weights})
    tables = f"{source.table} POSITIONAL JOIN weights"
    write_query(source.db, [*fields, Field(name, weight)], tables, path, delimiter)
