"""What `ensembay serve` does: build, start, report, watch and stop."""

import io
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from rich import box
from rich.console import Console
from rich.table import Table

from ensembay.repository.build import Built, build
from ensembay.repository.config import read_repository
from ensembay.repository.options import BuildOptions
from ensembay.scratch import writing
from ensembay.server import witness
from ensembay.server.activity import stall_limit_s
from ensembay.server.addresses import Addresses
from ensembay.server.health import PROBE_PARAMETER, Probe, unprobed
from ensembay.server.health_port import answering_health
from ensembay.server.installation import find_triton, run_folder
from ensembay.server.process import TritonProcess
from ensembay.server.supervisor import Supervisor
from ensembay.server.triton_log import TritonLog

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Serving:
    addresses: Addresses
    drain_s: float
    verbose: bool = False
    triton_flags: Sequence[str] = ()


def serve(
    serving: Serving,
    options: BuildOptions,
    models: Sequence[str],
    announce: Callable[[str], None] = log.info,
) -> None:
    """Serve until a signal ends the program. Once ready, `announce` the models and addresses."""
    addresses = serving.addresses
    with ExitStack() as stack:
        folder = stack.enter_context(run_folder())
        launcher = replace(find_triton(folder, options.device), extra_flags=serving.triton_flags)
        with writing(folder):
            built = build(folder / "models", options, models)
            witness.install(built.path)
        for line in built.left_out:
            log.warning("%s", line)
        repository = read_repository(built.path)
        if names := unprobed(repository, built.pipelines):
            log.warning(
                "not probed, for lack of a %s: %s. Health fails if a step dies or holds up its "
                "queue, but not if it answers with errors.",
                PROBE_PARAMETER,
                ", ".join(names),
            )
        triton_log = TritonLog(built.path, options.source, serving.verbose)
        supervisor = Supervisor(
            lambda: TritonProcess(launcher, built.path, addresses, triton_log),
            Probe(repository, stall_limit_s()),
        )
        if port := addresses.health_port:
            health = answering_health(addresses.host, port, lambda: supervisor.problem)
            with addresses.taking("health"):
                stack.enter_context(health)
        stack.callback(supervisor.stop, serving.drain_s)
        supervisor.start()
        announce(_summary(built, addresses, options))
        supervisor.watch()


def _summary(built: Built, addresses: Addresses, options: BuildOptions) -> str:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    table.add_column("Model", no_wrap=True)
    table.add_column("Inputs", overflow="fold")
    table.add_column("Outputs", overflow="fold")
    models = read_repository(built.path)
    for name in built.pipelines:
        sides = models[name].config.input, models[name].config.output
        table.add_row(name, *(", ".join(tensor.name for tensor in side) for side in sides))
    Console(file=(text := io.StringIO()), markup=False, color_system=None).print(table)
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    lines.append(f"gRPC     {addresses.url('grpc')}")
    lines.append(f"HTTP     http://{addresses.url('http')}")
    lines.append(f"Metrics  http://{addresses.url('metrics')}/metrics")
    if addresses.health_port:
        lines.append(f"Health   http://{addresses.url('health')}")
    return "\n".join([*lines, f"Serving on {options.device.value}. Stop with Ctrl-C."])
