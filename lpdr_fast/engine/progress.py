"""Progress bars."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .local import Advance

_HIDDEN: AbstractContextManager[Advance] = nullcontext(float)


def progress_bar(shown: bool, total: float, label: str) -> AbstractContextManager[Advance]:
    """Gives a function that advances the bar."""
    return _shown_bar(total, label) if shown else _HIDDEN


@contextmanager
def _shown_bar(total: float, label: str) -> Iterator[Advance]:
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=label, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
