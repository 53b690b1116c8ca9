"""One run of `tritonserver`: start it, tell why it failed, and leave nothing behind."""

import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil

from ensembay.client import is_ready
from ensembay.errors import ServerError
from ensembay.repository.config import read_repository
from ensembay.server.addresses import Addresses
from ensembay.server.launcher import Launcher

_EXIT_TIMEOUT_S = 5
_LOST_AFTER_S = 5  # a step that ends in good order is reaped at once
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # steps get their parallelism from instances
    # Keep freed memory for the next request. Faulting it in again doubles the cost of a decode.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "NVIDIA_TF32_OVERRIDE": "0",  # TensorRT has no config setting for true FP32
}

# Waits for its standard input to close, which happens however we end, even by SIGKILL. Then it
# ends Triton's process group ($1) and removes the steps' shared memory (prefix $2).
_REAPER = 'read -r _; kill -s KILL -- "-$1" 2>/dev/null; rm -f "/dev/shm/$2"*'

_LOG_RECORD = re.compile(r"^(?=[IWEF]\d{4} )", re.MULTILINE)
_LOAD_FAILURE = re.compile(r"failed to load '(.+?)' version \d+: (?:Internal: )?(.*)", re.DOTALL)


class TritonProcess:
    def __init__(
        self, launcher: Launcher, repository: Path, addresses: Addresses, verbose: bool = False
    ) -> None:
        self.addresses = addresses
        self._log: deque[str] = deque(maxlen=2000)
        self._lost_since: dict[int, float] = {}
        shm_prefix = f"ensembay_{secrets.token_hex(6)}_"
        self._process = subprocess.Popen(
            [
                *launcher.command,
                *_flags(repository, addresses),
                f"--backend-config=python,shm-region-prefix-name={shm_prefix}",
                *launcher.extra_flags,
            ],
            env={**_ENVIRONMENT, **os.environ, **launcher.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C comes to us alone, and we stop Triton in order
        )
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, "ensembay-reaper", str(self.pid), shm_prefix],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_log, args=[verbose], daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Return when every model is loaded. If one fails, stop Triton and raise the cause."""
        while self.is_running() and not self._has_lost_a_step():
            if is_ready(self.addresses.url("grpc")):
                return
            time.sleep(0.05)
        self.kill()
        raise ServerError(f"Triton did not start:\n{self.failure()}")

    def failure(self) -> str:
        """The part of the log that says what went wrong."""
        log = "".join(self._log.copy())
        errors = [_message(record) for record in _LOG_RECORD.split(log) if record[:1] in ("E", "F")]
        if failed_models := [match for error in errors if (match := _LOAD_FAILURE.match(error))]:
            return "\n".join(f"model {match[1]}: {match[2]}" for match in failed_models)
        return "\n".join(dict.fromkeys(errors) or log.splitlines()[-10:])

    def stop(self) -> None:
        """Ask Triton to unload its models, then end whatever is left."""
        try:
            self._process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S + 2)
        finally:
            self.kill()

    def kill(self) -> None:
        """End Triton and its steps at once."""
        if self._reaper.returncode is None:
            self._reaper.communicate()
        self._process.wait()
        self._reader.join(timeout=5)

    def _has_lost_a_step(self) -> bool:
        """Triton waits for ever for a step whose process ends before it has reported."""
        lost = set()
        with suppress(psutil.Error):
            children = psutil.Process(self.pid).children()
            lost = {child.pid for child in children if child.status() == psutil.STATUS_ZOMBIE}
        now = time.monotonic()
        self._lost_since = {pid: self._lost_since.get(pid, now) for pid in lost}
        if any(now - since > _LOST_AFTER_S for since in self._lost_since.values()):
            self._log.append("E0000 ] a step's process crashed as it started; try --verbose\n")
            return True
        return False

    def _read_log(self, verbose: bool) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._log.append(line)
                if verbose:
                    sys.stderr.write(line)


def _flags(repository: Path, addresses: Addresses) -> list[str]:
    flags = [f"--model-repository={repository}", f"--exit-timeout-secs={_EXIT_TIMEOUT_S}"]
    for service, port in addresses.triton_ports.items():
        flags += [f"--{service}-address={addresses.host}", f"--{service}-port={port}"]
    # Auto-complete starts every Python model twice, so it stays off where it has nothing to add.
    configs = [model.config for model in read_repository(repository).values()]
    if all(c.input and c.output and (c.backend or c.platform) for c in configs):
        flags.append("--disable-auto-complete-config")
    return flags


def _message(record: str) -> str:
    """A log record's text, without its prefix and the quoting that Triton adds."""
    text = record.partition("] ")[2].strip()
    if text.startswith('"'):
        text = text.splitlines()[0][1:-1].replace("\\n", "\n").replace('\\"', '"')
    return text.strip()
