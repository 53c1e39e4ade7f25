"""Shows progress bars."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .fitting.local import Advance

_HIDDEN: AbstractContextManager[Advance] = nullcontext(float)


def progress_bar(
    shown: bool, total: float, label: str, *, counted: bool = False
) -> AbstractContextManager[Advance]:
    """Returns a context that gives a function to advance the bar, which may be hidden.

    A `counted` bar also shows how many fits are done.
    """
    return _shown_bar(total, label, counted) if shown else _HIDDEN


@contextmanager
def _shown_bar(total: float, label: str, counted: bool) -> Iterator[Advance]:
    from tqdm.auto import tqdm

    form = None if counted else "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, desc=label, unit="fit", bar_format=form) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
