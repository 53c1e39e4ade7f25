"""Fits, saves and loads the model that a subcommand works with."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..api import fit, load
from ..model import DensityRatio
from .arguments import fit_options, given_fit_options, has_bandwidth
from .messages import listing
from .plan import Rows
from .samples import row_options
from .tables.cells import Reading
from .tables.forms import to_labels
from .tables.libraries import pa


def check_saving(args: Namespace) -> None:
    """Before the fit, so that it is not made in vain."""
    if args.save_rows and not args.save_model:
        raise ValueError("--save-rows needs --save-model FILE")
    is_exact = has_bandwidth(args) or given_fit_options(args).get("method") == "exact"
    if args.save_model and is_exact and not args.save_rows:
        raise ValueError(
            "a fit with --bandwidth or --method exact is made of its rows, so the saved model "
            "would hold both samples. Add --save-rows to allow that"
        )


def fit_model(numerator: Rows, denominator: Rows, args: Namespace) -> DensityRatio:
    check_saving(args)
    model = fit(
        numerator.columns,
        denominator.columns,
        **row_options(numerator, denominator),
        **fit_options(args),
    )
    if args.save_model:
        model.save(args.save_model, rows=args.save_rows)
    return model


def load_model(args: Namespace, *, reads_file: bool = False) -> DensityRatio:
    settled = ["categorical", "clusters", "numerator_weights", "denominator_weights", "save_rows"]
    settled += [] if reads_file else ["columns", "group", "numerator", "denominator"]
    given = [*given_fit_options(args), *(name for name in settled if getattr(args, name))]
    if given:
        option = given[0].replace("_", "-")
        raise ValueError(f"--{option} cannot be used with --model, which is already fitted")
    if len(args.files) != reads_file:
        wanted = "one file, with the rows to weight" if reads_file else "no sample files"
        raise ValueError(f"with --model, give {wanted}; got {listing(args.files) or 'none'}")
    return load(args.model, workers=args.workers)


def _names(model: DensityRatio) -> list[Any]:
    return list(model.columns or model.fitted.schema.labels)


def denominator_of(model: DensityRatio) -> dict[Any, Any]:
    """The columns of the model's denominator sample, or their outline if it was saved without."""
    rows = model.denominator.columns if model.reports is None else model.reports.outline
    columns = model.fitted.schema.decode(rows)
    return {
        name: _as_texts(v) if v.dtype == object else v
        for name, v in zip(_names(model), columns, strict=True)
    }


def _as_texts(levels: Any) -> Any:
    return to_labels(pa.array([None if v is None else str(v) for v in levels], pa.string()))


def readings_of(model: DensityRatio) -> dict[Any, Reading]:
    """How to read the model's columns from a file."""
    schema = model.fitted.schema
    return {
        name: Reading(
            kind,
            takes_gaps=schema.allows_gaps or levels is not None,
            labels=frozenset(map(str, levels or ())),
        )
        for name, kind, levels in zip(_names(model), schema.kinds, schema.levels, strict=True)
    }


def as_points(model: DensityRatio, columns: dict[Any, Any]) -> dict[Any, Any]:
    """Columns in the model's order, under its names, with text turned into its categories."""
    names, levels = model.columns or columns, model.fitted.schema.levels
    return {
        name: _as_levels(values, known) if known else values
        for name, values, known in zip(names, columns.values(), levels, strict=True)
    }


def _as_levels(values: Any, levels: Sequence[Any]) -> Any:
    """A model fitted in Python can have categories that are padded, or are not text."""
    texts = _as_texts(levels).to_pylist()
    if texts == list(levels):
        return values
    own = dict(zip(texts, levels, strict=True))
    coded = (values if isinstance(values, pa.Array) else pa.array(values)).dictionary_encode()
    found = [own.get(text, text) for text in coded.dictionary.to_pylist()]
    return np.array([*found, None], dtype=object)[np.asarray(coded.indices.fill_null(-1))]
