"""Keep a server running: restart it when it is unhealthy, and drain it before it stops."""

import re
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress

import psutil

from ensembay import terminal
from ensembay.client import Connection
from ensembay.errors import ServerError
from ensembay.server.health import Probe
from ensembay.server.process import TritonProcess

_PROBE_EVERY_S = 10.0
_PROBE_TIMEOUT_S = 10.0
_TICK_S = 0.25
_IDLE_CORES = 0.1
_REQUEST_METRIC = re.compile(
    r"^nv_inference_(pending_request_count|request_success|request_failure)\{.*\} (\S+)$", re.M
)


class Supervisor:
    """`problem` is None while the server should get traffic, and otherwise says why not."""

    def __init__(self, launch: Callable[[], TritonProcess], probe: Probe) -> None:
        self.problem: str | None = "starting"
        self._launch = launch
        self._probe = probe
        self._triton: TritonProcess | None = None

    def start(self) -> None:
        """Return when each pipeline has answered a real request."""
        self._triton = self._launch()
        self._triton.wait_until_ready()
        with self._connect(self._triton) as server:
            if problem := self._probe.problem(server):
                raise ServerError(problem)
        self.problem = None

    def watch(self) -> None:
        """Restart Triton whenever it fails. Returns only by an error, if it cannot be started."""
        while self._triton:
            self.problem = self._wait_for_problem(self._triton)
            terminal.warn(f"{self.problem}; restarting Triton")
            self._triton.kill()
            self.start()
            terminal.note("Triton is serving again.")

    def stop(self, drain_s: float) -> None:
        """Let the requests under way finish, for up to `drain_s` seconds, then stop Triton."""
        was_serving, self.problem = self.problem is None, "stopping"
        if self._triton:
            try:
                if was_serving:
                    _wait_until_idle(self._triton, drain_s)
            finally:
                self._triton.stop()

    def _wait_for_problem(self, triton: TritonProcess) -> str:
        # A probe reaches only one of a step's instances, so their processes are watched as well.
        steps = _step_processes(triton)
        found: list[str] = []
        done = threading.Event()
        threading.Thread(target=self._keep_probing, args=[triton, found, done], daemon=True).start()
        try:
            while not found:
                time.sleep(_TICK_S)
                if not triton.is_running():
                    return f"Triton ended: {triton.failure()}"
                for process, name in steps.items():
                    if not _is_alive(process):
                        return f"the process of {name} died"
            return found[0]
        finally:
            done.set()

    def _keep_probing(self, triton: TritonProcess, found: list[str], done: threading.Event) -> None:
        with self._connect(triton) as server:
            while not done.wait(_PROBE_EVERY_S):
                # One failure may be chance, such as a moment without memory.
                if self._probe.problem(server) and not done.wait(1):
                    found += filter(None, [self._probe.problem(server)])

    @staticmethod
    def _connect(triton: TritonProcess) -> Connection:
        return Connection(triton.addresses.url("grpc"), timeout=_PROBE_TIMEOUT_S, retry_for=0)


def _step_processes(triton: TritonProcess) -> dict[psutil.Process, str]:
    """Each Python step's process, and its instance's name."""
    steps = {}
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(triton.pid).children():
            if child.name().startswith("triton_python"):
                # The stub's arguments: model, shared memory (3), parent, library, handle, name.
                steps[child] = "".join(child.cmdline()[8:9]) or "a step"
    return steps


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_until_idle(triton: TritonProcess, limit_s: float) -> None:
    """Told to stop, Triton fails the requests that are between two steps, so we wait first.

    It publishes no count of running requests. Idle means that for two ticks none is queued, none
    finishes and next to no CPU is used.
    """
    deadline = time.monotonic() + limit_s
    with suppress(OSError, psutil.Error):  # it has ended already
        _, counts, cpu_s = _activity(triton)
        while time.monotonic() < deadline:
            time.sleep(2 * _TICK_S)
            earlier_counts, earlier_cpu_s = counts, cpu_s
            queued, counts, cpu_s = _activity(triton)
            is_computing = cpu_s - earlier_cpu_s > _IDLE_CORES * 2 * _TICK_S
            if not (queued or is_computing or counts != earlier_counts):
                return


def _activity(triton: TritonProcess) -> tuple[float, float, float]:
    """Requests queued, requests finished and CPU seconds used."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{triton.addresses.url('metrics')}/metrics", timeout=5) as reply:
        metrics = _REQUEST_METRIC.findall(reply.read().decode())
    queued = sum(float(value) for name, value in metrics if name.startswith("pending"))
    finished = sum(float(value) for name, value in metrics if name.startswith("request"))
    server = psutil.Process(triton.pid)
    return queued, finished, sum(sum(p.cpu_times()[:2]) for p in [server, *server.children()])
