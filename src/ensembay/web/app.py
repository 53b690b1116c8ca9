"""Assemble the web application from its routes, its page and the request guard."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio.to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from ensembay.errors import EnsembayError, InputError
from ensembay.web import failures, limits, static_files
from ensembay.web.api import detect, library, models, picture, precursors, spectra, streams
from ensembay.web.guard import RequestGuard
from ensembay.web.served import Served

_SPARE_THREADS = 16  # so that the page opens while every upload is being worked on
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": failures.Failure, "description": "The request is refused."},
    503: {"model": failures.Failure, "description": "Busy or restarting: try again."},
}


def create_app(served: Served, hosts: Collection[str]) -> ASGIApp:
    """Create the application. It answers only requests for the host names in `hosts`."""
    app = FastAPI(
        title="ensembay",
        summary="Fragment spectra for peptides, and objects in images.",
        version=version("ensembay"),
        docs_url=None,  # both of FastAPI's viewers load their code from another host
        redoc_url=None,
        lifespan=_set_concurrency_limits,
        exception_handlers=dict.fromkeys(
            (EnsembayError, RequestValidationError, HTTPException), _handle_error
        ),
    )
    app.state.served = served
    routers = detect.router, picture.router, spectra.router, precursors.router, library.router
    for router in (*routers, models.router, models.inference, streams.router):
        app.include_router(router, prefix="/api", responses=_ERROR_RESPONSES)
    static_files.add_page(app)
    return RequestGuard(app, hosts, static_files.security_headers())


@asynccontextmanager
async def _set_concurrency_limits(app: FastAPI) -> AsyncIterator[None]:
    """Size the thread pool, and limit how many images and libraries are worked on at once."""
    threads = anyio.to_thread.current_default_thread_limiter()
    threads.total_tokens = limits.REQUESTS_AT_ONCE + _SPARE_THREADS
    app.state.decoders = anyio.CapacityLimiter(limits.DECODED_AT_ONCE)
    app.state.libraries = anyio.CapacityLimiter(limits.LIBRARIES_AT_ONCE)
    yield


async def _handle_error(request: Request, error: Any) -> Response:
    """Answer any expected error with the API's JSON body for errors."""
    if isinstance(error, HTTPException):
        cause = InputError(f"{request.method} {request.url.path}: {error.detail}")
        return failures.error_response(cause, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return failures.error_response(failures.first_validation_error(error.errors()))
    return failures.error_response(error)
