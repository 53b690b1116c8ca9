"""Turn an error into a status and a JSON answer that names the row and the cause."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import JSONResponse
from tritonclient.utils import InferenceServerException

from ensembay.client.statuses import is_retryable
from ensembay.errors import EnsembayError, InputError, ServerError
from ensembay.web.limits import TooLargeError

_HTTP_STATUS_BY_GRPC_CODE = {
    "INVALID_ARG": 422,
    "NOT_FOUND": 404,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 503,
}
_HTTP_STATUS_BY_GRPC_CODE["CANCELLED"] = 499  # the caller has gone, so no one sees this
# The command-line flags that messages may name, and that the API has as options.
_FLAG = re.compile(
    r"--(approximate|fixed-mod|keep-decoys|instrument|fragmentation|model|max-q|max-pep|[a-z]+-column)\b"
)


class Failure(BaseModel):
    error: str = Field(description="The whole message.")
    reason: str
    fix: str = Field(description="What to do about it. It may be empty.")
    row: int | None = Field(description="A position in `peptides`, from 0, or a table's line.")


def flags_as_api_options(message: str) -> str:
    """Rewrite the flags in a message as the API's options: `--fixed-mod` becomes `fixed_mod`."""
    message = message.replace("--no-carbamidomethyl", "`carbamidomethyl=false`")
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


def plain_error_message(error: EnsembayError) -> str:
    """Say what went wrong in Triton without gRPC's codes and addresses."""
    cause = error.__cause__
    if not (isinstance(error, ServerError) and isinstance(cause, InferenceServerException)):
        return str(error)
    if error.status == "DEADLINE_EXCEEDED":
        return "Triton did not answer in time; try again, or send less at once"
    if "Exceeds maximum queue size" in cause.message():
        return "Triton has too much to do; try again in a moment"
    if is_retryable(cause):
        return "Triton is not answering, as it is starting or has stopped; try again in a moment"
    return re.sub(r"^\S+ failed with \w+: ", "", str(error))


def error_response(
    error: EnsembayError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Return the JSON response for an error. Without a `status`, the error's kind decides it."""
    status = status or _http_status(error)
    if (plain := plain_error_message(error)) != str(error):
        error = EnsembayError(plain)
    texts = {"error": str(error), "reason": error.reason, "fix": error.fix}
    # A file name that was not UTF-8 holds surrogates, which cannot be encoded in a response.
    body = {k: flags_as_api_options(v).encode(errors="replace").decode() for k, v in texts.items()}
    headers = {"Retry-After": "1"} if status == 503 else headers
    return JSONResponse(body | {"row": error.row}, status, headers)


def first_validation_error(mistakes: Sequence[Mapping[str, Any]]) -> InputError:
    """Turn the first of pydantic's validation errors into an InputError in our own words."""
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


def _http_status(error: EnsembayError) -> int:
    if isinstance(error, TooLargeError):
        return 413
    if isinstance(error.__cause__, InferenceServerException) and is_retryable(error.__cause__):
        return 503
    return _HTTP_STATUS_BY_GRPC_CODE.get(
        error.status, 502 if isinstance(error, ServerError) else 500
    )
