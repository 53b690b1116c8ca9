"""Let long work below the command line report its progress, without knowing who shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]  # of a label and a total


@contextmanager
def _unseen(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = _unseen


def show_with(display: Display) -> None:
    global _display
    _display = display


def transferring(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """Yields a function to call with each number of bytes that has arrived."""
    return _display(label, total)
