"""Fits, saves and loads the model that a subcommand works with."""

from argparse import Namespace
from typing import Any

from ..api import fit, load
from ..data.spellings import Notation
from ..data.tables import read_column
from ..model import DensityRatio
from ..phrases import quoted
from .arguments import fit_options, given_fit_options, given_flags, has_bandwidth
from .kinds import periods_of
from .plan import SampleRows
from .samples import row_options
from .tables.cells import ColumnReading

_FOR_FITTING = (
    "categorical",
    "clusters",
    "numerator_weights",
    "denominator_weights",
    "save_rows",
    "periodic",
)
_FOR_READING = "columns", "group", "numerator", "denominator"


def check_saving(args: Namespace) -> None:
    """Refuses options under which the model could not be saved, before the fit is made in vain."""
    if args.save_rows and not args.save_model:
        raise ValueError("--save-rows needs --save-model FILE")
    is_exact = has_bandwidth(args) or given_fit_options(args).get("method") == "exact"
    if args.save_model and is_exact and not args.save_rows:
        raise ValueError(
            "a fit with --bandwidth or --method exact is made of its rows, so the saved model "
            "would hold both samples. Add --save-rows to allow that"
        )


def fit_model(numerator: SampleRows, denominator: SampleRows, args: Namespace) -> DensityRatio:
    check_saving(args)
    model = fit(
        numerator.columns,
        denominator.columns,
        periodic=periods_of(denominator.readings),
        **row_options(numerator, denominator),
        **fit_options(args),
    )
    if args.save_model:
        model.save(args.save_model, rows=args.save_rows)
    return model


def load_model(args: Namespace, *, reads_file: bool = False) -> DensityRatio:
    """Loads --model. With `reads_file`, the command also takes one file of rows to weight."""
    refused = _FOR_FITTING if reads_file else _FOR_FITTING + _FOR_READING
    if flags := given_flags(args, refused, with_fit=True):
        raise ValueError(f"{flags[0]} cannot be used with --model, which is already fitted")
    if len(args.files) != (1 if reads_file else 0):
        wanted = "one file, with the rows to weight" if reads_file else "no sample files"
        raise ValueError(f"with --model, give {wanted}; got {quoted(args.files) or 'none'}")
    return load(args.model, workers=args.workers)


def _names(model: DensityRatio) -> list[Any]:
    return list(model.columns or model.fitted.schema.labels)


def denominator_of(model: DensityRatio) -> dict[Any, Any]:
    """Returns the denominator's columns, or their outline if the model was saved without rows."""
    rows = model.denominator.columns if model.reports is None else model.reports.outline
    columns = zip(_names(model), model.fitted.schema.decode(rows), strict=True)
    return {name: read_column(values, name) for name, values in columns}


def readings_of(model: DensityRatio) -> dict[Any, ColumnReading]:
    """Returns the readings under which a file gives the model's columns."""
    schema = model.fitted.schema
    return {
        name: ColumnReading(
            kind=schema.kinds[i],
            allows_missing=schema.allows_gaps or levels is not None,
            notation=schema.notations.get(i, Notation()),
            labels=frozenset(map(str, levels or ())),
            period=schema.periods.get(i),
        )
        for i, (name, levels) in enumerate(zip(_names(model), schema.levels, strict=True))
    }


def as_points(model: DensityRatio, columns: dict[Any, Any]) -> dict[Any, Any]:
    """Returns the columns, which are in the model's order, under the model's names."""
    return dict(zip(model.columns or columns, columns.values(), strict=True))
