"""Every error that ensembay raises on purpose. Each message says what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager


class EnsembayError(Exception):
    """The root of our errors. `status` is the name of the matching Triton error code."""

    status = "INTERNAL"


class InputError(EnsembayError, ValueError):
    """A value, a file or an option is not acceptable."""

    status = "INVALID_ARG"


class BuildError(EnsembayError):
    """A model repository cannot be built."""


class WeightsUnavailableError(BuildError):
    """A network's weights are neither on this machine nor downloadable."""

    status = "UNAVAILABLE"


class ServerError(EnsembayError):
    """The server does not start, cannot be reached or failed a request."""

    def __init__(self, message: str, status: str = "INTERNAL") -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def in_row(row: int) -> Iterator[None]:
    """Make a refusal name the row of the batch that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"row {row}: {error}") from error
