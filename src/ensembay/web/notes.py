"""What the commands would say on a terminal during one request, for its answer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ensembay.web.failures import in_api_terms

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (notes := _notes.get()) is not None:
            notes.append(in_api_terms(record.getMessage()))


_collector = _Collector()


@contextmanager
def logged_notes() -> Iterator[list[str]]:
    """Yields a list that grows by what this thread logs."""
    logging.getLogger("ensembay").addHandler(_collector)  # which does nothing if it is there
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)
