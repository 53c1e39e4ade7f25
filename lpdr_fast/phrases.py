"""Writes lists and counts, and orders labels, as people expect to read them."""

import re
from collections.abc import Iterable
from typing import SupportsInt


def listing(items: Iterable[object], most: int = 4) -> str:
    """Returns "a, b and c", for use in a sentence. Items after the first `most` are counted."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts[most:] = [f"{len(texts) - most:,} more"]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def quoted(items: Iterable[object], most: int = 12) -> str:
    """Returns "'a', 'b' and 'c'", which shows any padding in the user's names and labels."""
    return listing(map(repr, items), most)


def counted(count: SupportsInt, noun: str) -> str:
    """Returns "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural_key(label: object) -> str:
    """Returns a key that sorts "week 2" before "week 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(label))
