"""The commands that run and examine a server."""

import time
from typing import Annotated

import typer
from rich.table import Table

from ensembay import options, terminal
from ensembay.errors import ServerError
from ensembay.repository.config import read_model
from ensembay.server.addresses import LOOPBACK, Addresses

app = typer.Typer()

Port = Annotated[int, typer.Option(min=1, max=65535)]


@app.command()
def serve(
    source: options.Source = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = LOOPBACK,
    http_port: Port = 8000,
    grpc_port: Port = 8001,
    metrics_port: Port = 8002,
    models: options.Models = None,
    weights: options.Weights = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Triton's log.")] = False,
) -> None:
    """Build the repository and serve it until interrupted."""
    from ensembay.repository.build import build
    from ensembay.server.private import run_folder
    from ensembay.server.process import TritonProcess
    from ensembay.server.wheel import stage_wheel

    addresses = Addresses(host, http_port, grpc_port, metrics_port)
    addresses.require_free()
    if not addresses.is_loopback:
        terminal.warn(f"{host} opens an old Triton to the network")
    with run_folder() as folder:
        launcher = stage_wheel(folder)
        settings = options.build_options(source=source, weights=weights)
        built = build(folder / "models", settings, models or ())
        for line in built.left_out:
            terminal.warn(line)
        triton = TritonProcess(launcher, built.path, addresses, verbose)
        try:
            triton.wait_until_ready()
            table = Table("Model", "Inputs", "Outputs")
            for name in built.pipelines:
                config = read_model(built.path / name).config
                table.add_row(name, *(", ".join(t.name for t in s) for s in (config.input, config.output)))
            terminal.out.print(table)
            while triton.is_running():
                time.sleep(0.5)
            raise ServerError(f"Triton stopped:\n{triton.failure()}")
        finally:
            triton.stop()
