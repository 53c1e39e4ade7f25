"""Measure how far apart two samples' distributions are, with a confidence interval."""

from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...model import DensityRatio
from .. import arguments
from ..by import add_by, check_by, fit_groups, read_groups
from ..models import fit_model, load_model
from ..samples import read_samples
from ..tables.outputs import check_outputs
from ..tables.writing import write_json, write_records, write_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    add_by(parser)
    arguments.add_fit(parser)
    arguments.add_models(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    parser.add_argument(
        "--kind",
        choices=["kl", "hellinger", "chi2", "jensen_shannon"],
        default="kl",
        help="which divergence to estimate (default: kl, the Kullback-Leibler divergence in nats)",
    )
    arguments.add_json(parser)
    arguments.add_scheduler(parser)


def run(args: Namespace) -> None:
    check_by(args)
    as_json = arguments.wants_json(args)
    check_outputs(
        [*args.files, args.model],
        tables=[] if as_json else [args.output],
        records=[args.output] if as_json else [],
        models=[args.save_model],
    )
    if args.fit_by is not None:
        return _by_group(args, as_json)
    with _model(args) as model:
        if model.reports is not None:
            raise ValueError(
                f"a divergence needs rows, and {args.model} was saved without --save-rows"
            )
        result = model.divergence(args.kind)
    record = _fields(result, args)
    if not as_json:
        return write_records([record], args.output)
    record["poor_overlap"] = bool(model.fitted.overlap.is_poor)
    record["unused_columns"] = {str(name): form for name, form in result.unused_columns.items()}
    write_json(record, args.output)


def _model(args: Namespace) -> AbstractContextManager[DensityRatio]:
    """Returns a context that gives the model, and keeps any scheduler open while it is used."""
    if args.scheduler:
        from ..streaming import model_on_dask

        return model_on_dask(args)
    return nullcontext(load_model(args) if args.model else fit_model(*read_samples(args), args))


def _by_group(args: Namespace, as_json: bool) -> None:
    groups = read_groups(args)
    fits = fit_groups(groups, args)
    fields = _fields(fits.divergence(args.kind), args)
    tests = fits.test()
    fields |= {"pvalue": tests["pvalue"], "qvalue": tests["qvalue"]}
    table = groups.with_labels(
        {name: np.broadcast_to(values, len(fits)) for name, values in fields.items()}
    )
    if not as_json:
        return write_table(table, args.output)
    _, *columns = table.values()
    rows = zip(groups.labels, *(column.tolist() for column in columns), strict=True)
    write_json([dict(zip(table, row, strict=True)) for row in rows], args.output)


def _fields(result: Any, args: Namespace) -> dict[str, Any]:
    """Returns the output's fields: numbers for a `Divergence`, or arrays for `Divergences`."""
    low, high = result.confidence_interval(args.level)
    return {
        "kind": args.kind,
        "value": result.value,
        "standard_error": result.standard_error,
        "low": low,
        "high": high,
        "confidence_level": args.level,
        "uncovered_share": result.uncovered_share,
    }
