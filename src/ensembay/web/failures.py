"""Turn an error into a status and a JSON answer that names the row and the cause."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import JSONResponse
from tritonclient.utils import InferenceServerException

from ensembay.client.connection import is_passing
from ensembay.errors import EnsembayError, InputError, ServerError
from ensembay.web.limits import TooLargeError

_STATUSES = {"INVALID_ARG": 422, "NOT_FOUND": 404, "UNAVAILABLE": 503, "DEADLINE_EXCEEDED": 503}
# The flags that the commands' messages name, and that are options here.
_FLAG = re.compile(r"--(approximate|fixed-mod|keep-decoys|max-q|max-pep|[a-z]+-column)\b")


class Failure(BaseModel):
    error: str = Field(description="The whole message.")
    reason: str
    fix: str = Field(description="What to do about it. It may be empty.")
    row: int | None = Field(description="A position in `peptides`, from 0, or a table's line.")


def in_api_terms(message: str) -> str:
    """`--fixed-mod` is the option `fixed_mod`."""
    message = message.replace("--no-carbamidomethyl", "`carbamidomethyl=false`")
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


def answer(
    error: EnsembayError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    status = status or _status(error)
    texts = {"error": str(error), "reason": error.reason, "fix": error.fix}
    # A name that was not UTF-8 holds surrogates, which no answer can.
    body = {k: in_api_terms(v).encode(errors="replace").decode() for k, v in texts.items()}
    headers = {"Retry-After": "1"} if status == 503 else headers
    return JSONResponse(body | {"row": error.row}, status, headers)


def first_mistake(mistakes: Sequence[Mapping[str, Any]]) -> InputError:
    """Reword what pydantic found."""
    mistake = mistakes[0]
    place = [part for part in mistake["loc"] if part not in ("body", "query")]
    cause = mistake.get("ctx", {}).get("error")
    if mistake["type"] == "json_invalid":
        return InputError(f"the body is not JSON: {cause} at character {place[0]}")
    row = place[1] if place[:1] == ["peptides"] and len(place) > 1 else None
    name = next((part for part in reversed(place) if isinstance(part, str)), "the body")
    if isinstance(cause, InputError):
        return InputError(cause.reason, fix=cause.fix, row=row)
    if mistake["type"] == "extra_forbidden":
        return InputError(f"there is no option {name!r}", fix="see /openapi.json", row=row)
    if mistake["type"] == "too_long":
        return TooLargeError(f"{name}: {mistake['msg'].replace(' after validation', '')}")
    return InputError(f"{name}: {mistake['msg']}", row=row)


def _status(error: EnsembayError) -> int:
    if isinstance(error, TooLargeError):
        return 413
    if isinstance(error.__cause__, InferenceServerException) and is_passing(error.__cause__):
        return 503
    return _STATUSES.get(error.status, 502 if isinstance(error, ServerError) else 500)
