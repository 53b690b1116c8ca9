"""Implement `ensembay serve`: build, start, report, supervise and stop."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from ensembay.base.extras import needing_server_extra
from ensembay.base.scratch import writing
from ensembay.build.options import BuildOptions
from ensembay.build.repository import Built, build
from ensembay.client.supervision import has_open_requests
from ensembay.server.addresses import Addresses
from ensembay.server.health.endpoint import health_endpoint
from ensembay.server.health.probes import PROBE_PARAMETER, unprobed_pipelines
from ensembay.server.health.supervisor import Supervisor
from ensembay.server.process.installation import find_triton, run_folder
from ensembay.server.process.triton_log import TritonLog
from ensembay.server.process.triton_process import TritonProcess
from ensembay.triton.config import read_repository

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServeOptions:
    """Holds the options of `serve` that do not affect the build."""

    addresses: Addresses
    drain_s: float
    verbose: bool = False
    triton_flags: Sequence[str] = ()
    watches: bool = False


def serve(
    serving: ServeOptions,
    options: BuildOptions,
    models: Sequence[str],
    on_ready: Callable[[Built], None],
) -> None:
    """Serve until a signal ends the program."""
    addresses, prepare = serving.addresses, partial(_prepared, serving, options, models)
    with ExitStack() as stack:
        if serving.watches:
            with needing_server_extra():
                from ensembay.server.watch.reloading import Reloader
            reloader = Reloader(options.source, addresses, prepare)
            built = reloader.built
            supervisor: Supervisor | Reloader = reloader
        else:
            built, supervisor = stack.enter_context(prepare(addresses))
        if port := addresses.health_port:
            health = health_endpoint(addresses.host, port, lambda: supervisor.problem)
            with addresses.naming_port_errors("health"):
                stack.enter_context(health)
        has_own_requests = partial(has_open_requests, addresses.url("grpc"))  # from the page
        stack.callback(supervisor.stop, serving.drain_s, has_own_requests)
        supervisor.start()
        on_ready(built)
        supervisor.watch()


@contextmanager
def _prepared(
    serving: ServeOptions, options: BuildOptions, models: Sequence[str], addresses: Addresses
) -> Iterator[tuple[Built, Supervisor]]:
    """Build the repository, and yield it with a supervisor that has not started yet."""
    with ExitStack() as stack:
        folder = stack.enter_context(run_folder())
        launcher = replace(find_triton(folder, options.device), extra_flags=serving.triton_flags)
        with writing(folder):
            built = build(folder / "models", options, models)
        for line in built.left_out:
            log.warning("%s", line)
        repository = read_repository(built.path)
        if names := unprobed_pipelines(repository, built.pipelines):
            log.warning(
                "not probed, for lack of a %s: %s. Health fails if a step dies or holds up its "
                "queue, but not if it answers with errors.",
                PROBE_PARAMETER,
                ", ".join(names),
            )
        triton_log = TritonLog(built.path, options.source, serving.verbose)
        yield built, Supervisor(partial(TritonProcess, launcher, built.path, addresses, triton_log))
