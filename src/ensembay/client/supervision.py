"""Let connections and a server that this process supervises know what the other is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Restarts:
    """Records the cause of each restart by a supervisor, and why it gave up, if it did."""

    causes: list[str] = field(default_factory=list)
    failure: str | None = None
    is_under_way: bool = False


_SUPERVISED: dict[str, tuple[Restarts, Callable[[str], str]]] = {}
_OPEN_REQUESTS: list[str] = []  # the URL of each inference that this process waits for


def has_open_requests(url: str) -> bool:
    """Return whether a connection of this process waits for an inference at `url`."""
    return url in _OPEN_REQUESTS


@contextmanager
def supervised(url: str, restarts: Restarts, reword: Callable[[str], str]) -> Iterator[None]:
    """Register a supervised server at `url` for this process's connections.

    They read `restarts` to decide when to stop waiting, and pass error messages through `reword`.
    """
    _SUPERVISED[url] = restarts, reword
    try:
        yield
    finally:
        restarts.failure = f"the private server at {url} was stopped"
        del _SUPERVISED[url]


def supervision_of(url: str) -> tuple[Restarts, Callable[[str], str]] | None:
    """Return what `supervised` has registered at `url`."""
    return _SUPERVISED.get(url)


@contextmanager
def open_request(url: str) -> Iterator[None]:
    _OPEN_REQUESTS.append(url)
    try:
        yield
    finally:
        _OPEN_REQUESTS.remove(url)
