"""Progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager

from .local import Advance


@contextmanager
def progress_bar(shown: bool, total: float, label: str) -> Iterator[Advance]:
    """Gives a function that advances the bar."""
    if not shown:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=label, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
