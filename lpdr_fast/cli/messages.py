"""Prints the command's notes, warnings and errors on standard error."""

import sys
from argparse import Namespace
from importlib.util import find_spec


def say(kind: str, message: object) -> None:
    """Prints a warning or an error on one line, even under --quiet."""
    print(f"lpdr: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def note(args: Namespace, message: object) -> None:
    if not args.quiet:
        print(message, file=sys.stderr)


def shows_progress(args: Namespace) -> bool:
    return not args.quiet and sys.stderr.isatty() and find_spec("tqdm") is not None
