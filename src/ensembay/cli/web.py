"""Define the `web` command, and the page that `serve --web-port` adds."""

import os
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ensembay.base.extras import FULL_IMAGE
from ensembay.base.files import bundled_models
from ensembay.build.devices.machine import is_native
from ensembay.build.options import BuildOptions
from ensembay.cli import options, terminal
from ensembay.errors import InputError, ServerError
from ensembay.server.addresses import LOOPBACK, Addresses
from ensembay.server.engine_choice import JobEngine, chosen_engine
from ensembay.server.target import Target
from ensembay.web.memory import make_memory_releasable

if TYPE_CHECKING:
    from ensembay.web.advice import Startup
    from ensembay.web.http_server import Site

app = typer.Typer()

WebPort = Annotated[
    int | None,
    typer.Option(
        min=1, max=65535, envvar="ENSEMBAY_WEB_PORT", help="Also serve the page and the JSON API."
    ),
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        envvar="ENSEMBAY_ALLOW_HOST",
        help="A name under which browsers reach the page, besides localhost. Repeatable.",
    ),
]


@app.command()
@options.with_build_options(engine=JobEngine.LOCAL)
def web(
    settings: BuildOptions,
    source: options.Source = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    allow_host: AllowHost = None,
    browser: Annotated[bool, typer.Option(help="Open the page when it is ready.")] = True,
    models: options.Models = None,
    url: options.Url = None,
) -> None:
    """Open a page for peptides, images and the served models, with a JSON API behind it."""
    target = Target(url, settings, JobEngine.LOCAL)
    if url and models:
        reason = f"--models cannot change the running server at --url {url}"
        raise InputError(reason, fix="give that to its `ensembay serve`")
    with suppress(SystemExit), ExitStack() as stack:  # a signal is the normal way to end
        site = stack.enter_context(_listening(host, port, allow_host or (), "--port"))
        if not Addresses(host).is_loopback:
            others = f"--host {host} lets others reach the page"
            terminal.warn(f"{others}. It asks for no password. See docs/web.md.")
        if not url:
            is_embedded = chosen_engine(settings, JobEngine.LOCAL) == JobEngine.EMBEDDED
            if is_embedded:
                options.refuse_queue_options(settings)
            doing = "Loading the models" if is_embedded else "Starting a private server"
            terminal.note(f"{doing}. Weights are downloaded on first use.")
        address = stack.enter_context(target.serving(models or ()))
        startup = _startup(port, settings, models, is_remote=bool(url))
        served = stack.enter_context(site.serving(address, startup))
        served.models()  # a wrong --url is an error here, and not a page that waits for ever
        terminal.out.print(f"The page is at {_page_address(site, allow_host)}. Stop with Ctrl-C.")
        if browser:
            open_browser(site.url)
        wait_for_signal()


@contextmanager
def serving_page(
    addresses: Addresses,
    port: int | None,
    names: Sequence[str],
    context: typer.Context,
    settings: BuildOptions,
) -> Iterator[str]:
    """Serve the page beside the server at `addresses`. Yield its URL, or "" without a port."""
    if not port:
        if options.was_given(context, "allow_host"):
            raise InputError("--allow-host is for the page", fix="add --web-port PORT")
        yield ""
        return
    if port in addresses.ports.values():
        raise InputError(f"--web-port {port} is one of Triton's own ports", fix="choose another")
    with _listening(addresses.host, port, names, "--web-port") as site:
        terminal.note(f"The page at {_page_address(site, names)} waits for the models to load.")
        with site.serving(
            addresses.url("grpc"), _startup(port, settings, context.params["models"])
        ):
            yield site.url


def open_browser(url: str) -> None:
    """Open a browser if there is a display.

    Without one, `webbrowser` would start a text browser in this terminal.
    """
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def wait_for_signal() -> None:
    while True:
        time.sleep(1)  # a signal that another thread receives does not end a longer wait


@contextmanager
def _listening(host: str, port: int, names: Sequence[str], port_flag: str) -> Iterator["Site"]:
    make_memory_releasable()
    try:
        from ensembay.web.http_server import listening
    except ModuleNotFoundError as error:
        reason = f"the page needs ensembay's `web` extra ({error})"
        fix = f"run pip install '.[web]' in the checkout, or {FULL_IMAGE}"
        raise ServerError(reason, fix=fix) from error
    with listening(host, port, names, port_flag) as site:
        yield site


def _startup(
    port: int, settings: BuildOptions, models: Sequence[str] | None, is_remote: bool = False
) -> "Startup":
    from ensembay.web.advice import Startup

    has_own_source = settings.source.resolve() != bundled_models().resolve()
    return Startup(port, is_remote, has_own_source, bool(models), is_native())


def _page_address(site: "Site", names: Sequence[str] | None) -> str:
    return site.url + (f" (also as {', '.join(names)})" if names else "")
