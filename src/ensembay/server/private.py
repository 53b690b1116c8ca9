"""Run a private server for the length of a `with` block."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from ensembay.build import cache
from ensembay.build.options import BuildOptions, Device
from ensembay.client.supervision import supervised
from ensembay.errors import ServerError
from ensembay.server.addresses import Addresses, PortError
from ensembay.server.health.supervisor import Supervisor
from ensembay.server.in_process import for_one_caller, restore_or_build
from ensembay.server.process.installation import find_triton, run_folder
from ensembay.server.process.triton_log import TritonLog
from ensembay.server.process.triton_process import TritonProcess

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
    options = for_one_caller(options)
    with run_folder() as folder:
        cache.repeat(restore_or_build(folder / "models", options, models))
        with (
            _started(folder / "models", options.device, options.source) as (supervisor, triton),
            _supervising(supervisor, triton) as url,
        ):
            yield url


@contextmanager
def _supervising(supervisor: Supervisor, triton: TritonProcess) -> Iterator[str]:
    """Restart Triton if it fails during the block. Yield its gRPC address."""
    url = triton.addresses.url("grpc")
    watcher = threading.Thread(target=_watch, args=[supervisor], daemon=True)
    watcher.start()
    try:
        with supervised(url, supervisor.restarts, triton.log.with_source_paths):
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
    """Start Triton, and yield it with its supervisor once it has loaded its models."""
    with ExitStack() as stack:
        launcher = find_triton(stack.enter_context(run_folder()), device)
        log = TritonLog(repository, source)

        def start() -> tuple[Supervisor, TritonProcess]:
            addresses = stack.enter_context(Addresses.reserved())
            launch = partial(TritonProcess, launcher, repository, addresses, log)
            supervisor = Supervisor(launch, is_private=True)
            stack.callback(supervisor.kill)  # its only client is done, so there is no drain
            return supervisor, supervisor.start()

        started = None
        for _ in range(_PORT_ATTEMPTS - 1):
            with suppress(PortError):
                started = start()
                break
        yield started or start()
