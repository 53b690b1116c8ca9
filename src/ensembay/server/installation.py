"""Find the Triton to run: the one in NVIDIA's image, or else the one in its wheel."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ensembay import images
from ensembay.errors import ServerError
from ensembay.files import cache_home
from ensembay.repository.options import Device
from ensembay.server.gpus import read_gpus
from ensembay.server.launcher import Launcher
from ensembay.server.wheel import stage_wheel

_NATIVE = "ENSEMBAY_TRITONSERVER"  # deploy/Dockerfile sets it to the image's binary


def is_native() -> bool:
    return bool(os.environ.get(_NATIVE))


def find_triton(folder: Path, device: Device) -> Launcher:
    if device != Device.CPU and not (found := read_gpus()).gpus:
        raise ServerError(
            f"--device {device.value} needs an NVIDIA GPU, but {found.problem}. "
            "Run `ensembay doctor`, or use --device cpu"
        )
    if is_native():
        return Launcher([os.environ[_NATIVE], *images.server_flags(images.chosen_tag())])
    return stage_wheel(folder)


@contextmanager
def run_folder() -> Iterator[Path]:
    """Scratch space for one server. It is in the cache because /tmp may forbid programs."""
    import fcntl  # Unix only, and the client imports this module too

    parent = cache_home() / "run"
    parent.mkdir(parents=True, exist_ok=True)
    for lock_file in parent.glob("*/in-use"):  # a server that was killed has left its folder
        with suppress(OSError), lock_file.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock_file.parent)
    with (
        tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        Path(folder, "lock").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(lock.name).rename(Path(folder, "in-use"))
        yield Path(folder)
