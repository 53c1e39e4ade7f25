"""Runs a subcommand, and turns whatever stops it into one message and an exit status."""

import argparse
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from .. import OverlapWarning, __version__
from .commands import (
    compare,
    demo,
    divergence,
    effect,
    estimate,
    map,
    mean,
    monitor,
    study,
    weights,
)
from .messages import say

BAD_INPUT = 2
SIGNALLED = 128  # As in the shell, the signal's number is added to this.
PIPE_CLOSED = 141  # The shell reports SIGPIPE so.
_COMMANDS = demo, estimate, weights, mean, effect, divergence, compare, monitor, map, study
# Each optional package comes with these extras of lpdr-fast.
_EXTRAS = {
    **dict.fromkeys(["jinja2", "joblib", "matplotlib", "pandas", "pyarrow", "tqdm"], "cli"),
    **dict.fromkeys(["dask", "distributed"], "cli,dask"),
}


class _Stopped(KeyboardInterrupt):
    """Raised for the signal in `args[0]`. It unwinds as Ctrl-C does, so no draft is left behind."""


class _Parser(argparse.ArgumentParser):
    """A parser that raises ValueError, so that bad options are reported like other bad input."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Otherwise the value in "--at -1,2" is taken for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see '{self.prog} --help'")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="lpdr",
        description="Estimate the density ratio r = f/g of two samples by local polynomials. The "
        "sample from f is called the numerator, and the sample from g the denominator.",
        epilog="Run 'lpdr COMMAND --help' for the options of a command.",
    )
    parser.add_argument("--version", action="version", version=f"lpdr {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "-q", "--quiet", action="store_true", help="print no notes or progress, only warnings"
        )
        command.set_defaults(run=module.run)
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    # With subcommands, argparse leaves over a file that follows an option.
    args, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(args, "files") or any(re.match("-.", word) for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.files = [*args.files, *rest]
    return args


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `lpdr` with these arguments, by default the process's, and returns the exit status."""
    try:
        with _stopping_cleanly(), warnings.catch_warnings():
            warnings.simplefilter("default", OverlapWarning)
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            args = _parse(argv)
            status = args.run(args)
        sys.stdout.flush()
    except SystemExit as stop:  # argparse raises this for --help and --version.
        return int(stop.code or 0)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if number := _signal_behind(error):
            return SIGNALLED + number
        if (message := _explain(error)) is None:
            raise
        say("error", message)
        return BAD_INPUT
    return status or 0


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into `_Stopped` while the context lasts."""

    def stop(number: int, _: object) -> NoReturn:
        raise _Stopped(number)

    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in (s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")):
            # A signal that is handled or ignored already, as under nohup, is left alone.
            if is_main and signal.getsignal(number) == signal.SIG_DFL:
                previous = signal.signal(number, stop)
                stack.callback(signal.signal, number, previous)
        yield


def _signal_behind(error: BaseException | None) -> int:
    """Returns the signal that caused `error`, or 0. Numba wraps Ctrl-C in another error."""
    if isinstance(error, KeyboardInterrupt):
        return error.args[0] if isinstance(error, _Stopped) else signal.SIGINT
    return 0 if error is None else _signal_behind(error.__cause__ or error.__context__)


def _explain(error: BaseException) -> str | None:
    """Returns the message for the user, or None for a bug, which should keep its traceback."""
    if isinstance(error, ImportError):
        missing = getattr(error.__cause__, "name", None) or error.name or ""
        package = missing.partition(".")[0]
        if package in _EXTRAS:
            return f"this needs {package}: install the extra lpdr-fast[{_EXTRAS[package]}]"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"there is not enough memory for this job. {error}"
    return str(error) if isinstance(error, ValueError | OSError) else None
