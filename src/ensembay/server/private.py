"""A server of one's own, for the length of a `with` block."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ensembay.repository.build import build
from ensembay.repository.options import BuildOptions, Device
from ensembay.server.addresses import Addresses
from ensembay.server.installation import find_triton, run_folder
from ensembay.server.process import TritonProcess


@contextmanager
def running(repository: Path, device: Device = Device.CPU) -> Iterator[TritonProcess]:
    """Serve a built repository on free loopback ports."""
    with run_folder() as folder:
        triton = TritonProcess(find_triton(folder, device), repository, Addresses.unused())
        try:
            triton.wait_until_ready()
            yield triton
        finally:
            triton.kill()  # its only client is done


@contextmanager
def private_server(models: Sequence[str], options: BuildOptions) -> Iterator[str]:
    """Build and serve the named models. Yields the gRPC address."""
    if options.max_queue is None:  # its one client paces itself, and a bound is slower
        options = replace(options, max_queue=0)
    with run_folder() as folder:
        repository = build(folder / "models", options, models).path
        with running(repository, options.device) as triton:
            yield triton.addresses.url("grpc")
