"""Which labels are the same, however each program wrote them."""

import hashlib
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .clusters import hashed_cluster_ids, mixed
from .kinds import CATEGORY, NUMBER, BadValuesError, kind_of_type, plain_time
from .spellings import TRUTHS
from .tables import Coded, Table, as_coded

ESCAPED = r"(?s)^'(\s*[-+=@].+)$"  # as text that a spreadsheet would run is written
_MIDNIGHT = r"[T ]00:00(?::00(?:\.0+)?)?Z?"
_PADDED = re.compile(rf"(-?\d+)\.0|(\d{{4}}-\d\d-\d\d){_MIDNIGHT}")
_HIDDEN = "hidden:"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")


def label_key(value: Any) -> Any:
    """The same for 7, 7.0 and "7"; for True, "TRUE" and 1; and for a date and its ISO text."""
    if isinstance(value, str):
        text = (re.sub(ESCAPED, r"\1", value) if value[:1] == "'" else value).strip()
        if text[-1:] in "eE":
            return str(TRUTHS.get(text.lower(), text))
        found = _PADDED.fullmatch(text)
        return text if found is None else found[1] or found[2]
    if (kind := kind_of_type(type(value))) == CATEGORY:
        return value if isinstance(value, bytes | tuple) else str(value)
    if kind != NUMBER:
        text = str(plain_time(value)).replace("T", " ").removesuffix(".000000")
        return label_key(text)
    if isinstance(value, numbers.Integral) or (np.isfinite(float(value)) and value == int(value)):
        return str(int(value))
    is_single = abs(value) < 1e38 and float(np.float32(value)) == value
    return str(np.float32(value) if is_single else float(value))


def hidden(key: Any) -> str:
    """Stands for a label in a saved model. The label matches it, but cannot be read from it."""
    return _HIDDEN + _digest(key).hex()


def _digest(key: Any) -> bytes:
    return hashlib.blake2b(str(key).encode(errors="replace"), digest_size=8).digest()


def unpadded(key: Any) -> Any:
    """A code as it is once a program has read it as a number: 007 has become 7."""
    return key.lstrip("0") or "0" if isinstance(key, str) and key.isdigit() else key


def level_codes(column: Coded, levels: Sequence[Any]) -> np.ndarray:
    """Each row's place among the levels. Any other label comes after them, and a gap is NaN."""
    places = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(places.get(value, -1) for value in column.values), np.nan])
    if len(others := (codes < 0).nonzero()[0]) and levels:
        keys = list(map(label_key, levels))
        places = {key: code for code, key in enumerate(keys)}
        as_numbers = {unpadded(key): code for code, key in enumerate(keys)} | places
        has_hidden = any(isinstance(key, str) and key.startswith(_HIDDEN) for key in keys)
        for i in others.tolist():
            key, is_text = label_key(column.values[i]), isinstance(column.values[i], str)
            code = (places if is_text else as_numbers).get(key, -1)
            codes[i] = places.get(hidden(key), -1) if code < 0 and has_hidden else code
    return np.where(codes < 0, len(levels), codes)[column.codes]


def _number_of(label: Any) -> int:
    """A whole number stands for itself, so that arrays of them need no loop."""
    if _WHOLE.fullmatch(key := str(label_key(label))):
        return int(key) % 2**64
    return int.from_bytes(_digest(key))


def check_labels(labels: Table, count: int, rows: int) -> None:
    if (len(labels.columns), count) != (1, rows):
        raise ValueError(f"{labels.label} must hold one label for each of {rows:,} rows")


def cluster_ids_of(labels: Table) -> np.ndarray:
    """A number for each row's cluster. It depends on the label alone, so parts need not confer."""
    [column] = labels.columns
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "iub"):
        coded = as_coded(column)
        if gaps := int(np.count_nonzero(coded.codes < 0)):
            raise BadValuesError(labels.label, {"missing": gaps})
        column = np.fromiter(map(_number_of, coded.values), np.uint64)[coded.codes]
    return hashed_cluster_ids(mixed(column))
