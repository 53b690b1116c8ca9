"""What `ensembay serve` does: build, start, report, watch and stop."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from rich import box
from rich.table import Table

from ensembay import terminal
from ensembay.repository.build import Built, build
from ensembay.repository.config import read_repository
from ensembay.repository.options import BuildOptions
from ensembay.server.addresses import Addresses
from ensembay.server.health import Probe
from ensembay.server.health_port import answering_health
from ensembay.server.installation import find_triton, run_folder
from ensembay.server.process import TritonProcess
from ensembay.server.supervisor import Supervisor


@dataclass(frozen=True)
class Serving:
    addresses: Addresses
    drain_s: float
    verbose: bool = False
    triton_flags: Sequence[str] = ()


def serve(serving: Serving, options: BuildOptions, models: Sequence[str]) -> None:
    """Serve until a signal ends the program."""
    addresses = serving.addresses
    with ExitStack() as stack:
        folder = stack.enter_context(run_folder())
        launcher = replace(find_triton(folder, options.device), extra_flags=serving.triton_flags)
        built = build(folder / "models", options, models)
        for line in built.left_out:
            terminal.warn(line)
        supervisor = Supervisor(
            lambda: TritonProcess(launcher, built.path, addresses, serving.verbose),
            Probe(read_repository(built.path)),
        )
        if port := addresses.health_port:
            stack.enter_context(answering_health(addresses.host, port, lambda: supervisor.problem))
        stack.callback(supervisor.stop, serving.drain_s)
        supervisor.start()
        _report(built, addresses, options)
        supervisor.watch()


def _report(built: Built, addresses: Addresses, options: BuildOptions) -> None:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    table.add_column("Model", no_wrap=True)
    table.add_column("Inputs", overflow="fold")
    table.add_column("Outputs", overflow="fold")
    models = read_repository(built.path)
    for name in built.pipelines:
        sides = models[name].config.input, models[name].config.output
        table.add_row(name, *(", ".join(tensor.name for tensor in side) for side in sides))
    terminal.out.print(table)
    terminal.out.print(f"gRPC     {addresses.url('grpc')}")
    terminal.out.print(f"HTTP     http://{addresses.url('http')}")
    terminal.out.print(f"Metrics  http://{addresses.url('metrics')}/metrics")
    if addresses.health_port:
        terminal.out.print(f"Health   http://{addresses.url('health')}")
    terminal.out.print(f"Serving on {options.device.value}. Stop with Ctrl-C.")
