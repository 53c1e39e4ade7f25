"""Estimate a treatment's average effect on an outcome, adjusted for the other columns.

The treated are the numerator, and the controls are the denominator.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from ...data.kinds import CATEGORY, NUMBER
from ...jobs.contrasts import ESTIMANDS, Effect
from ...jobs.effects import effect
from ...phrases import counted, quoted
from .. import arguments
from ..kinds import periods_of
from ..messages import note
from ..plan import SampleRows, other_columns
from ..samples import read_samples, row_options
from ..tables.outputs import check_outputs
from ..tables.source import names_among
from ..tables.writing import picture, write_json, write_records

_ANSWERS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--outcome",
        required=True,
        metavar="COLUMN",
        help="the outcome's column, which holds numbers, yes and no, or true and false",
    )
    add(
        "--estimand",
        choices=list(ESTIMANDS),
        default="att",
        help="whom to average the effect over: the treated (att), the controls (atc), everyone "
        "(ate), or those where the two groups overlap (ato) (default: att)",
    )
    arguments.add_samples(parser)
    arguments.add_fit(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    arguments.add_json(parser)
    arguments.add_plot(parser, "each column's balance")


def run(args: Namespace) -> None:
    as_json = arguments.wants_json(args)
    check_outputs(
        args.files,
        tables=[] if as_json else [args.output],
        pictures=[args.plot],
        records=[args.output] if as_json else [],
    )
    if names_among([args.outcome], other_columns(args)):
        raise ValueError(f"--outcome is {args.outcome!r}, which holds groups, weights or clusters")
    samples = read_samples(args, also=[args.outcome])
    name = names_among(samples[0].columns, [args.outcome])[0]
    treated, controls = (rows.columns | {name: _outcome(rows, name)} for rows in samples)
    periods = periods_of(samples[0].readings)
    periods.pop(name, None)
    result = effect(
        treated,
        controls,
        outcome=name,
        estimand=args.estimand,
        periodic=periods,
        **row_options(*samples),
        **arguments.fit_options(args),
    )
    note(args, result.balance)
    if args.plot:
        with picture(args.plot) as ax:
            result.balance.plot(ax)
    if as_json:
        write_json(_record(result, args), args.output)
    else:
        write_records([_record(result, args)], args.output)


def _record(result: Effect, args: Namespace) -> dict[str, Any]:
    low, high = result.confidence_interval(args.level)
    effective_treated, effective_controls = result.effective_sample_sizes
    record = {
        "estimand": args.estimand,
        "value": result.value,
        "standard_error": result.standard_error,
        "low": low,
        "high": high,
        "confidence_level": args.level,
        "unadjusted": result.unadjusted,
        "effective_treated": effective_treated,
        "effective_controls": effective_controls,
        "uncovered_share": result.uncovered_share,
    }
    for name in "treated_mean", "control_mean", "ratio":
        estimate = getattr(result, name)
        record[name] = estimate.value
        record[f"{name}_low"], record[f"{name}_high"] = estimate.confidence_interval(args.level)
    record["sensitivity"] = result.sensitivity(0, args.level).standardised
    return record


def _outcome(rows: SampleRows, name: str) -> np.ndarray:
    """Returns the outcome as numbers. Yes and true become 1, and no and false become 0."""
    values, kind = rows.columns[name], rows.readings[name].kind
    if kind == CATEGORY:
        labels, codes = [label.casefold() for label in values.values], values.codes
        if others := [labels[i] for i in np.unique(codes) if i >= 0 and labels[i] not in _ANSWERS]:
            raise ValueError(
                f"--outcome {name!r} must hold numbers, yes and no, or true and false; "
                f"it has {quoted(others, 3)}"
            )
        # A missing value has the code -1, which picks the NaN at the end.
        values = np.array([*(_ANSWERS.get(label, np.nan) for label in labels), np.nan])[codes]
    elif kind != NUMBER:
        raise ValueError(f"--outcome {name!r} holds {kind}s, where numbers are expected")
    if missing := np.count_nonzero(np.isnan(values)):
        raise ValueError(
            f"--outcome {name!r} has {counted(missing, 'gap')} in {rows.source.path}; remove those "
            "rows, or give --drop-missing"
        )
    return values
