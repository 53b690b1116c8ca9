"""Carry an error's status across a BLS call, where Triton resets it to INTERNAL.

A caller asks for the status with a request parameter, and a `Step` then writes it into the
message, in square brackets. Triton's own refusals are known by their words.
"""

import re

ASKING = {"status_in_message": True}

_TAG = re.compile(r"\[(INVALID_ARG|NOT_FOUND|UNAVAILABLE|UNSUPPORTED|CANCELLED|INTERNAL)\] ?")
_TRITONS_WORDS = {
    "UNAVAILABLE": (
        "Exceeds maximum queue size|Request timeout expired|Server is stopping|Server not ready"
    ),
    "NOT_FOUND": "Model '.*' is not ready",
    "INVALID_ARG": (
        r"unexpected (shape for input|inference (in|out)put)|data-type is '|"
        r"expected (\d+|number of) inputs|batch-size must be|batch size does not match"
    ),
}


def tagged(message: str, status: str, request_parameters: str) -> str:
    return f"[{status}] {message}" if '"status_in_message"' in request_parameters else message


def untagged(message: str) -> tuple[str, str | None]:
    """The message for people, and its status if it shows."""
    if tag := _TAG.search(message):
        return _TAG.sub("", message, count=1), tag[1]
    known = (status for status, words in _TRITONS_WORDS.items() if re.search(words, message))
    return message, next(known, None)
