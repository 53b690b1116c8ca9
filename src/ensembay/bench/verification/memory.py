"""Watch how much memory a server of our own holds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from ensembay.server.gpus import memory_by_process

_EVERY_S = 0.5


@dataclass
class Peaks:
    """In bytes, and 0 where nothing was seen. A container hides its processes from the driver."""

    host: int = 0
    gpu: int = 0

    def look(self, pid: int, has_gpu: bool) -> None:
        with suppress(psutil.Error):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            if has_gpu:
                held = memory_by_process()
                self.gpu = max(self.gpu, sum(held.get(process.pid, 0) for process in family))
            # The proportional size counts a page that steps share only once.
            self.host = max(self.host, sum(process.memory_full_info().pss for process in family))


@contextmanager
def watching(pid: int, has_gpu: bool, peaks: Peaks) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_EVERY_S):
            peaks.look(pid, has_gpu)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        peaks.look(pid, has_gpu)
