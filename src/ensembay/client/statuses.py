"""Read the status and the message with which Triton, or the embedded engine, fails a request."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tritonclient.utils import InferenceServerException

from ensembay.client.in_process import RequestError
from ensembay.errors import EnsembayError, InputError, ServerError

_RESTART_MESSAGES = (
    "is not healthy",  # a step died
    "has no available versions",  # Triton is unloading the model
    "Server is stopping",
    "Server not ready",  # the same, when a step's BLS call meets it
    "RST_STREAM",  # a replica died behind a proxy
)
_ROW = re.compile(r"(?:in ensemble '[^']*', |[\w.-]+: )*row (\d+): ")


def status_of(error: InferenceServerException) -> str:
    return str(error.status()).removeprefix("StatusCode.")


def is_retryable(error: InferenceServerException) -> bool:
    """Return whether the server is overloaded, stopping or about to be restarted."""
    if status_of(error) in ("UNAVAILABLE", "CANCELLED"):
        return True
    has_message = any(text in error.message() for text in _RESTART_MESSAGES)
    return has_message and status_of(error) in ("INTERNAL", "NOT_FOUND")


@contextmanager
def as_tritons_errors() -> Iterator[None]:
    """Raise the error that Triton would give, with the step's exception as its cause."""
    try:
        yield
    except RequestError as failure:
        error: EnsembayError = ServerError(failure.message, failure.status)
        if failure.status == "INVALID_ARG":
            error = parse_refusal(failure.message)
        cause = failure.__cause__
        # With the step's own frames, a post-mortem debugger opens where the step raised.
        raise error.with_traceback(cause.__traceback__ if cause else None) from cause


def parse_refusal(message: str) -> InputError:
    """Convert a refusal's text into an InputError, recovering the row number from it."""
    refusal = InputError(message)
    if place := _ROW.match(message):
        refusal.row, refusal.reason = int(place[1]), message[place.end() :]
    return refusal
