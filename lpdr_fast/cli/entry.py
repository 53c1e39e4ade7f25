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

BAD_INPUT, SIGNALLED, PIPE_CLOSED = 2, 128, 141  # the signal's number is added to the second
_COMMANDS = demo, estimate, weights, mean, effect, divergence, compare, monitor, map, study
_EXTRAS = {
    **dict.fromkeys(["jinja2", "joblib", "matplotlib", "pandas", "pyarrow", "tqdm"], "cli"),
    **dict.fromkeys(["dask", "distributed"], "cli,dask"),
}


class _Stopped(KeyboardInterrupt):
    """By the signal in `args`. It unwinds as Ctrl-C does, so no draft is left behind."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Otherwise the value in "--at -1,2" is taken for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see '{self.prog} --help'")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="lpdr", description="Estimate the density ratio r = f/g by local polynomials."
    )
    parser.add_argument("--version", action="version", version=f"lpdr {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "-q", "--quiet", action="store_true", help="no notes or progress, only warnings"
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
    """Run `lpdr` with these arguments, by default the process's own. Returns the exit status."""
    try:
        with _stopping_cleanly(), warnings.catch_warnings():
            warnings.simplefilter("default", OverlapWarning)
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            args = _parse(argv)
            status = args.run(args)
        sys.stdout.flush()
    except SystemExit as stop:  # from --help and --version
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
    def stop(number: int, _: object) -> NoReturn:
        raise _Stopped(number)

    with ExitStack() as stack:
        for number in (s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")):
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and signal.getsignal(number) == signal.SIG_DFL:  # not so under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


def _signal_behind(error: BaseException | None) -> int:
    """0 if there is none. Numba wraps Ctrl-C in an error of its own."""
    if isinstance(error, KeyboardInterrupt):
        return error.args[0] if isinstance(error, _Stopped) else signal.SIGINT
    return 0 if error is None else _signal_behind(error.__cause__ or error.__context__)


def _explain(error: BaseException) -> str | None:
    """None for a fault of the program's own, which keeps its traceback."""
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
