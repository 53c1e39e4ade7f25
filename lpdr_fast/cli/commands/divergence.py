"""Measure how far the numerator is from the denominator."""

import json
import math
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext

from ...model import DensityRatio
from .. import arguments
from ..models import fit_model, load_model
from ..samples import read_samples
from ..tables.endings import suffix
from ..tables.writing import check_outputs, destination, write_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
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
    as_json = args.json or suffix(args.output) == ".json"
    check_outputs(
        [*args.files, args.model],
        tables=[] if as_json else [args.output],
        records=[args.output] if as_json else [],
        models=[args.save_model],
    )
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
    low, high = result.confidence_interval(args.level)
    numbers = {"value": result.value, "standard_error": result.standard_error}
    numbers |= {"low": low, "high": high, "confidence_level": args.level}
    numbers["uncovered_share"] = result.uncovered_share
    if not as_json:
        table = {name: [value] for name, value in numbers.items()}
        return write_table({"kind": [args.kind], **table}, args.output)
    # JSON has no infinity, which is the upper end where the value is a lower bound.
    finite = {name: value if math.isfinite(value) else None for name, value in numbers.items()}
    record = {"kind": args.kind, **finite, "poor_overlap": bool(model.fitted.overlap.is_poor)}
    record["unused_columns"] = {str(name): form for name, form in result.unused_columns.items()}
    with destination(args.output) as draft:
        draft.write_text(json.dumps(record, allow_nan=False) + "\n")
