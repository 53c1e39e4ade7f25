"""Splits one file into two samples by the values in a column."""

import warnings
from argparse import Namespace

import numpy as np

from .messages import listing
from .tables.cells import is_missing
from .tables.reading import name_key

_TRUTH = {"true": 1.0, "false": 0.0}


def check_layout(args: Namespace) -> None:
    """Two files, or one with --group and --numerator."""
    if args.group is None and (args.numerator is not None or args.denominator is not None):
        raise ValueError("--numerator and --denominator name values of a column; give --group too")
    if args.group is not None and args.numerator is None:
        raise ValueError("--group needs --numerator VALUE, to say which group is the numerator")
    if len(args.files) != (2 if args.group is None else 1):
        raise ValueError(
            "give two files, the numerator's first, or one file with --group COLUMN "
            f"--numerator VALUE; got {listing(args.files) or 'no file'}"
        )


def _key(label: str) -> float | str:
    """So that 1, 1.0 and TRUE are one group, as are "Case" and "case"."""
    try:
        return float(label) if label.casefold() != "nan" else "nan"
    except ValueError:
        return _TRUTH.get(name_key(label), name_key(label))


def split_labels(labels: np.ndarray, args: Namespace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the column's distinct labels mean the numerator, the denominator, and missing."""
    missing = is_missing(labels)
    found = listing(dict.fromkeys(labels[~missing]))

    def matching(value: str) -> np.ndarray:
        matches = np.array([_key(label) == _key(value) for label in labels], dtype=bool)
        if not matches.any():
            raise ValueError(f"column {args.group!r} has no value {value!r}; it has {found}")
        return matches

    above = matching(args.numerator)
    below = ~above & (~missing if args.denominator is None else matching(args.denominator))
    if not below.any():
        raise ValueError(f"no rows are left for the denominator; column {args.group!r} has {found}")
    if args.denominator is None and len(set(map(_key, labels[below]))) > 1:
        warnings.warn(
            f"the denominator pools the groups {listing(dict.fromkeys(labels[below]))}; "
            "--denominator picks one",
            stacklevel=1,
        )
    return above, below, missing & ~above & ~below


def describe(labels: np.ndarray, args: Namespace) -> str:
    return f"{args.group} = {listing(dict.fromkeys(labels), 5)}"
