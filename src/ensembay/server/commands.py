"""The commands that run and examine a server."""

from contextlib import suppress
from typing import Annotated

import typer

from ensembay import options
from ensembay.repository.options import BuildOptions
from ensembay.server.addresses import LOOPBACK, Addresses
from ensembay.target import needing_server_extra

app = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]


@app.command()
@options.with_build_options()
def serve(
    settings: BuildOptions,
    source: options.Source = None,
    host: Host = LOOPBACK,
    http_port: Port = 8000,
    grpc_port: Port = 8001,
    metrics_port: Port = 8002,
    health_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Answer 200 here while real inferences succeed."),
    ] = None,
    drain_timeout: Annotated[
        float, typer.Option(min=0, help="Seconds that requests get to finish on a stop.")
    ] = 20,
    triton_flag: Annotated[
        list[str] | None, typer.Option(help="Pass a flag on to tritonserver.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Triton's log.")] = False,
    models: options.Models = None,
) -> None:
    """Build the repository and serve it until interrupted."""
    addresses = Addresses(host, http_port, grpc_port, metrics_port, health_port)
    with needing_server_extra():
        from ensembay.server.serve import Serving, serve
    with suppress(SystemExit):  # a signal is the normal way to end
        serve(Serving(addresses, drain_timeout, verbose, triton_flag or ()), settings, models or ())
