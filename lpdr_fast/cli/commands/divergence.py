"""Measure how far the numerator is from the denominator."""

from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...model import DensityRatio
from .. import arguments
from ..by import add_by, check_by, fit_groups, read_groups
from ..models import fit_model, load_model
from ..samples import read_samples
from ..tables.endings import suffix
from ..tables.writing import check_outputs, write_json, write_table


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
        help="(default: kl, in nats)",
    )
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")
    arguments.add_scheduler(parser)


def run(args: Namespace) -> None:
    check_by(args)
    as_json = args.json or suffix(args.output) == ".json"
    check_outputs(
        [*args.files, args.model],
        tables=[] if as_json else [args.output],
        records=[args.output] if as_json else [],
        models=[args.save_model],
    )
    if args.fit_by is not None:
        return _by_group(args, as_json)
    fitting: AbstractContextManager[DensityRatio]
    if args.scheduler:
        from ..streaming import model_on_cluster

        fitting = model_on_cluster(args)
    else:
        fitting = nullcontext(
            load_model(args) if args.model else fit_model(*read_samples(args), args)
        )
    with fitting as model:
        if model.reports is not None:
            raise ValueError(
                f"a divergence needs rows, and {args.model} was saved without --save-rows"
            )
        result = model.divergence(args.kind)
    numbers = _numbers(result, args)
    if not as_json:
        table = {name: [value] for name, value in numbers.items()}
        return write_table({"kind": [args.kind], **table}, args.output)
    record = {"kind": args.kind, **numbers, "poor_overlap": bool(model.fitted.overlap.is_poor)}
    record["unused_columns"] = {str(name): form for name, form in result.unused_columns.items()}
    write_json(record, args.output)


def _by_group(args: Namespace, as_json: bool) -> None:
    groups = read_groups(args)
    fits = fit_groups(groups, args)
    numbers, tests = _numbers(fits.divergence(args.kind), args), fits.test()
    fields = {"kind": args.kind, **numbers, "pvalue": tests["pvalue"], "qvalue": tests["qvalue"]}
    table = groups.with_labels(
        {name: np.broadcast_to(values, len(fits)) for name, values in fields.items()}
    )
    if not as_json:
        return write_table(table, args.output)
    rows = zip(
        groups.labels, *(values.tolist() for values in list(table.values())[1:]), strict=True
    )
    write_json([dict(zip(table, row, strict=True)) for row in rows], args.output)


def _numbers(result: Any, args: Namespace) -> dict[str, Any]:
    """Of a `Divergence`, or of `Divergences`."""
    low, high = result.confidence_interval(args.level)
    numbers = {"value": result.value, "standard_error": result.standard_error}
    numbers |= {"low": low, "high": high, "confidence_level": args.level}
    return numbers | {"uncovered_share": result.uncovered_share}
