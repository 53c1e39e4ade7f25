"""Decides which labels are the same, however each program wrote them."""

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

ESCAPED = r"(?s)^'(\s*[-+=@].+)$"  # A leading quote stops a spreadsheet from running such a text.
_MIDNIGHT = r"[T ]00:00(?::00(?:\.0+)?)?Z?"
_PADDED = re.compile(rf"(-?\d+)\.0|(\d{{4}}-\d\d-\d\d){_MIDNIGHT}")  # 7.0, 2024-05-01T00:00
_HIDDEN = "hidden:"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_LARGEST_SINGLE = 1e38  # A float32 overflows a little above this.


def label_key(value: Any) -> Any:
    """Returns a key that all spellings of one label share.

    It is the same for 7, 7.0 and "7"; for True, "TRUE" and 1; and for a date and its ISO text.
    """
    if isinstance(value, str):
        text = (re.sub(ESCAPED, r"\1", value) if value[:1] == "'" else value).strip()
        if text[-1:] in "eE":  # This is a quick test for "true" and "false".
            return str(TRUTHS.get(text.lower(), text))
        match = _PADDED.fullmatch(text)
        return text if match is None else match[1] or match[2]
    kind = kind_of_type(type(value))
    if kind == CATEGORY:
        return value if isinstance(value, bytes | tuple) else str(value)
    if kind != NUMBER:
        text = str(plain_time(value)).replace("T", " ").removesuffix(".000000")
        return label_key(text)
    if isinstance(value, numbers.Integral) or (np.isfinite(float(value)) and value == int(value)):
        return str(int(value))
    is_single = abs(value) < _LARGEST_SINGLE and float(np.float32(value)) == value
    return str(np.float32(value) if is_single else float(value))


def hidden(key: Any) -> str:
    """Returns what stands for a label in a saved model: it can be matched, but not read."""
    return _HIDDEN + _digest(key).hex()


def _digest(key: Any) -> bytes:
    return hashlib.blake2b(str(key).encode(errors="replace"), digest_size=8).digest()


def unpadded(key: Any) -> Any:
    """Returns a code without its leading zeros, as a program that read 007 as 7 leaves it."""
    return key.lstrip("0") or "0" if isinstance(key, str) and key.isdigit() else key


def level_codes(column: Coded, levels: Sequence[Any]) -> np.ndarray:
    """Returns each row's index among the levels: `len(levels)` for other labels, NaN if missing."""
    by_value = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(by_value.get(value, -1) for value in column.values), np.nan])
    [unmatched] = (codes < 0).nonzero()
    if len(unmatched) and levels:
        keys = list(map(label_key, levels))
        by_key = {key: code for code, key in enumerate(keys)}
        by_number = {unpadded(key): code for code, key in enumerate(keys)} | by_key
        has_hidden = any(isinstance(key, str) and key.startswith(_HIDDEN) for key in keys)
        for i in unmatched.tolist():
            value = column.values[i]
            key = label_key(value)
            code = (by_key if isinstance(value, str) else by_number).get(key, -1)
            codes[i] = by_key.get(hidden(key), -1) if code < 0 and has_hidden else code
    return np.where(codes < 0, len(levels), codes)[column.codes]


def _number_of(label: Any) -> int:
    """Returns 64 bits for a label. A whole number is its own, so arrays of them need no loop."""
    key = str(label_key(label))
    if _WHOLE_NUMBER.fullmatch(key):
        return int(key) % 2**64
    return int.from_bytes(_digest(key))


def check_labels(labels: Table, count: int, rows: int) -> None:
    if (len(labels.columns), count) != (1, rows):
        raise ValueError(f"{labels.label} must hold one label for each of {rows:,} rows")


def cluster_ids_of(labels: Table) -> np.ndarray:
    """Returns each row's cluster id. It depends on the label alone, so all partitions agree."""
    [column] = labels.columns
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "iub"):
        coded = as_coded(column)
        if missing := int(np.count_nonzero(coded.codes < 0)):
            raise BadValuesError(labels.label, {"missing": missing})
        column = np.fromiter(map(_number_of, coded.values), np.uint64)[coded.codes]
    return hashed_cluster_ids(mixed(column))
