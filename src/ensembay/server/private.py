"""A server of one's own, for the length of a `with` block."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ensembay.files import cache_home
from ensembay.repository.build import build
from ensembay.repository.options import BuildOptions
from ensembay.server.addresses import Addresses
from ensembay.server.process import TritonProcess
from ensembay.server.wheel import stage_wheel


@contextmanager
def run_folder() -> Iterator[Path]:
    """Scratch space for one server. It is in the cache because /tmp may forbid programs."""
    parent = cache_home() / "run"
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def running(repository: Path) -> Iterator[TritonProcess]:
    """Serve a built repository on free loopback ports."""
    with run_folder() as folder:
        triton = TritonProcess(stage_wheel(folder), repository, Addresses.unused())
        try:
            triton.wait_until_ready()
            yield triton
        finally:
            triton.kill()  # its only client is done


@contextmanager
def private_server(models: Sequence[str], options: BuildOptions) -> Iterator[str]:
    """Build and serve the named models. Yields the gRPC address."""
    with run_folder() as folder, running(build(folder / "models", options, models).path) as triton:
        yield triton.addresses.url("grpc")
