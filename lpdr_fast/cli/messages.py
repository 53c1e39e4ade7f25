"""What the command says on standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from importlib.util import find_spec
from typing import SupportsInt


def say(kind: str, message: object) -> None:
    print(f"lpdr: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def note(args: Namespace, message: object) -> None:
    if not args.quiet:
        print(message, file=sys.stderr)


def shows_progress(args: Namespace) -> bool:
    return not args.quiet and sys.stderr.isatty() and find_spec("tqdm") is not None


def listing(items: Iterable[object], most: int = 12) -> str:
    texts = [repr(item) for item in items]
    return ", ".join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def counted(count: SupportsInt, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
