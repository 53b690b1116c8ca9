"""A server of one's own, for the length of a `with` block."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ensembay.base.scratch import writing
from ensembay.build.options import BuildOptions, Device
from ensembay.build.repository import build
from ensembay.client.connection import supervised
from ensembay.errors import ServerError
from ensembay.server import witness
from ensembay.server.addresses import Addresses, PortError
from ensembay.server.health import Probe
from ensembay.server.installation import find_triton, run_folder
from ensembay.server.process import TritonProcess
from ensembay.server.supervisor import Supervisor
from ensembay.server.triton_log import TritonLog

log = logging.getLogger(__name__)

_PORT_ATTEMPTS = 3
_LOG_DELAY_S = 0.25  # a step's traceback reaches the log later than its error reaches the client


@contextmanager
def running(repository: Path, device: Device = Device.CPU) -> Iterator[TritonProcess]:
    """Serve a built repository on free loopback ports, with one Triton that is not restarted."""
    with _started(repository, device) as (_, triton):
        yield triton


@contextmanager
def private_server(models: Sequence[str], options: BuildOptions) -> Iterator[str]:
    """Build and serve the named models, and restart Triton if it fails. Yields the gRPC address."""
    if options.max_queue is None:  # its one client paces itself, and a bound is slower
        options = replace(options, max_queue=0)
    with run_folder() as folder:
        with writing(folder):
            built = build(folder / "models", options, models)
            witness.install(built.path)
        for line in built.left_out:
            log.warning("%s", line)
        with _started(built.path, options.device, options.source) as (supervisor, triton):
            url = triton.addresses.url("grpc")
            watcher = threading.Thread(target=_watch, args=[supervisor], daemon=True)
            watcher.start()
            try:
                with supervised(url, supervisor.restarts, triton.log.in_users_terms):
                    yield url
            except ServerError:
                time.sleep(_LOG_DELAY_S)
                raise
            finally:
                supervisor.kill()
                watcher.join()


def _watch(supervisor: Supervisor) -> None:
    with suppress(ServerError):  # the clients raise it, from `supervisor.restarts`
        supervisor.watch()


@contextmanager
def _started(
    repository: Path, device: Device, source: Path | None = None
) -> Iterator[tuple[Supervisor, TritonProcess]]:
    with ExitStack() as stack:
        launcher = find_triton(stack.enter_context(run_folder()), device)
        triton_log = TritonLog(repository, source)
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            addresses = stack.enter_context(Addresses.reserved())
            launch = partial(TritonProcess, launcher, repository, addresses, triton_log)
            # No probes: they would delay the start, and join the batches of the real work.
            supervisor = Supervisor(launch, Probe({}))
            stack.callback(supervisor.kill)  # its only client is done, so there is no drain
            try:
                triton = supervisor.start()
                break
            except PortError:
                if not attempts_left:
                    raise
        yield supervisor, triton
