"""Estimate a treatment's average effect. The treated are the numerator."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from ...jobs.contrasts import ESTIMANDS
from ...jobs.effects import effect
from ...phrases import counted, quoted
from .. import arguments
from ..kinds import periods_of
from ..messages import note
from ..plan import Rows, other_columns
from ..samples import read_samples, row_options
from ..tables.endings import suffix
from ..tables.source import name_key
from ..tables.writing import check_outputs, picture, write_json, write_table

_ANSWERS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--outcome", required=True, metavar="COLUMN", help="numbers, yes and no, or true and false")
    add(
        "--estimand",
        choices=list(ESTIMANDS),
        default="att",
        help="average over the treated, the controls, everyone, or where the groups overlap "
        "(default: att)",
    )
    arguments.add_samples(parser)
    arguments.add_fit(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    add("--json", action="store_true", help="write JSON instead of a table")
    add("--plot", metavar="FILE", help="also draw the balance: .png, .svg or .pdf")


def run(args: Namespace) -> None:
    as_json = args.json or suffix(args.output) == ".json"
    check_outputs(
        args.files,
        tables=[] if as_json else [args.output],
        pictures=[args.plot],
        records=[args.output] if as_json else [],
    )
    if name_key(args.outcome) in map(name_key, other_columns(args)):
        raise ValueError(f"--outcome is {args.outcome!r}, which holds groups, weights or clusters")
    samples = read_samples(args, also=[args.outcome])
    name = next(name for name in samples[0].columns if name_key(name) == name_key(args.outcome))
    treated, controls = (rows.columns | {name: _outcome(rows, name)} for rows in samples)
    result = effect(
        treated,
        controls,
        outcome=name,
        estimand=args.estimand,
        periodic=periods_of({k: own for k, own in samples[0].readings.items() if k != name}),
        **row_options(*samples),
        **arguments.fit_options(args),
    )
    note(args, result.balance)
    if args.plot:
        with picture(args.plot) as ax:
            result.balance.plot(ax)
    record: dict[str, Any] = {"estimand": args.estimand, "value": result.value}
    record["standard_error"] = result.standard_error
    record["low"], record["high"] = result.confidence_interval(args.level)
    record |= {"confidence_level": args.level, "unadjusted": result.unadjusted}
    record["effective_treated"], record["effective_controls"] = result.effective_sample_sizes
    record["uncovered_share"] = result.uncovered_share
    for name in "treated_mean", "control_mean", "ratio":
        own = getattr(result, name)
        figures = own.value, *own.confidence_interval(args.level)
        record |= dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))
    record["sensitivity"] = result.sensitivity(0, args.level).standardised
    if not as_json:
        return write_table({key: [value] for key, value in record.items()}, args.output)
    write_json(record, args.output)


def _outcome(rows: Rows, name: str) -> np.ndarray:
    values, kind = rows.columns[name], rows.readings[name].kind
    if kind == "category":
        labels, codes = [label.casefold() for label in values.values], values.codes
        if others := [labels[i] for i in np.unique(codes) if i >= 0 and labels[i] not in _ANSWERS]:
            raise ValueError(
                f"--outcome {name!r} must hold numbers, yes and no, or true and false; "
                f"it has {quoted(others, 3)}"
            )
        values = np.array([*(_ANSWERS.get(label, np.nan) for label in labels), np.nan])[codes]
    elif kind != "number":
        raise ValueError(f"--outcome {name!r} holds {kind}s, where numbers are expected")
    if gaps := np.count_nonzero(np.isnan(values)):
        raise ValueError(
            f"--outcome {name!r} has {counted(gaps, 'gap')} in {rows.source.path}; remove those "
            "rows, or give --drop-missing"
        )
    return values
