"""Keep a server running: restart it when it is unhealthy, and drain it before it stops.

A server is healthy if its processes run, its probes pass, and every model with waiting requests
finishes some. These three signals work for every backend.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator

from ensembay.client.connection import Connection
from ensembay.client.supervision import Restarts
from ensembay.errors import ServerError
from ensembay.server.health.drain import drain
from ensembay.server.health.known_answers import first_known_answer_failure
from ensembay.server.health.probes import Probe
from ensembay.server.health.request_counts import read_activity
from ensembay.server.health.stalls import StallDetector, stall_limit_s
from ensembay.server.process.triton_process import TritonProcess

log = logging.getLogger(__name__)

_PROBE_INTERVAL_S = 10.0
_FIRST_PROBE_TIMEOUT_S = 10.0
_METRICS_INTERVAL_S = 1.0
_MAX_SILENCE_S = 15.0
_TICK_S = 0.25


class Supervisor:
    """Starts Triton and restarts it when it fails.

    `problem` is None while the server should get traffic, and otherwise says why it should not.
    """

    def __init__(self, launch: Callable[[], TritonProcess], is_private: bool = False) -> None:
        self.problem: str | None = "starting"
        self.restarts = Restarts()
        self._launch = launch
        self._is_private = is_private
        self._stall_s = stall_limit_s()
        self._triton: TritonProcess | None = None
        self._stopping = threading.Event()
        self._launching = threading.Lock()

    def start(self) -> TritonProcess:
        """Start Triton, and return once the known answers and the health probes have passed."""
        with self._launching:
            if self._stopping.is_set():
                raise ServerError("the server was stopped")
            self._triton = triton = self._launch()
        triton.wait_until_ready()
        if failure := first_known_answer_failure(
            triton.addresses.url("grpc"), triton.models, triton.is_running
        ):
            failure = triton.exit_reason() or triton.log.with_source_paths(failure)
            triton.kill()
            raise ServerError(failure)
        if not self._is_private:  # probes would delay a job's start
            with _connect(triton, _FIRST_PROBE_TIMEOUT_S) as server:
                if problem := Probe(triton.models).problem(server):
                    raise ServerError(triton.exit_reason() or triton.log.with_source_paths(problem))
        self.problem = None
        return triton

    def watch(self) -> None:
        """Restart Triton whenever it fails, until `kill`. Raise ServerError if a restart fails."""
        while self._triton and (problem := self._wait_for_problem(self._triton)):
            self.problem = problem
            log.warning("%s; restarting Triton", problem)
            self.restarts.is_under_way = True
            self.restarts.causes.append(problem)
            self._triton.kill()
            try:
                self.start()
            except Exception as error:
                self.restarts.failure = f"{problem}, and the restart failed. {error}"
                raise ServerError(self.restarts.failure) from error
            finally:
                self.restarts.is_under_way = False
            log.info("Triton is serving again.")

    def stop(self, drain_s: float | None, has_own_requests: Callable[[], bool] = bool) -> None:
        """Let running requests finish, for up to `drain_s` seconds, then stop Triton.

        Pass None to skip the wait when no request can be running.
        """
        with self._launching:
            self._stopping.set()
        was_serving, self.problem = self.problem is None, "stopping"
        if self._triton:
            try:
                if was_serving and drain_s is not None:
                    drain(self._triton, drain_s, has_own_requests)
            finally:
                self._triton.stop()

    def kill(self) -> None:
        """End Triton at once, and with it a `watch` on another thread."""
        with self._launching:
            self._stopping.set()
        if self._triton:
            self._triton.kill()

    def _wait_for_problem(self, triton: TritonProcess) -> str | None:
        """Block until Triton is unhealthy and return why, or return None on a stop."""
        found: list[str] = []
        done, probe = threading.Event(), Probe(triton.models, self._is_private)
        # These two may wait long for an answer, so each has a thread.
        for problems in self._failed_probes, self._stalls:
            search = problems(triton, probe, done)
            threading.Thread(target=found.extend, args=[search], daemon=True).start()
        try:
            while not self._stopping.wait(_TICK_S):
                problem = triton.exit_reason() or triton.stopped_step() or next(iter(found), None)
                if problem and not self._stopping.is_set():
                    return triton.log.with_source_paths(problem)
            return None
        finally:
            done.set()

    def _failed_probes(
        self, triton: TritonProcess, probe: Probe, done: threading.Event
    ) -> Iterator[str]:
        """Probe at intervals, and yield each failure that happens twice in a row."""
        # The deadline outlasts the stall limit, so that a slow pipeline can pass.
        with _connect(triton, 2 * self._stall_s + _PROBE_INTERVAL_S) as server:
            while not done.wait(min(_PROBE_INTERVAL_S, self._stall_s / 2)):
                # One failure may be chance, such as a moment without memory.
                if probe.problem(server) and not done.wait(1) and (again := probe.problem(server)):
                    yield again

    def _stalls(self, triton: TritonProcess, probe: Probe, done: threading.Event) -> Iterator[str]:
        """Poll the request counts, and yield a message when a model or Triton itself hangs."""
        stalls, silent_s = StallDetector(triton.models, self._stall_s), 0.0
        with _connect(triton) as server:
            while not done.wait(_METRICS_INTERVAL_S):
                asked = time.monotonic()
                if activity := read_activity(triton.addresses.url("metrics"), server):
                    silent_s = 0.0
                    # Count polls and not wall-clock time, which also passes while the job is
                    # suspended.
                    if stall := stalls.problem(activity, probe.under_way, _METRICS_INTERVAL_S):
                        yield stall
                else:
                    silent_s += time.monotonic() - asked + _METRICS_INTERVAL_S
                    if silent_s > _MAX_SILENCE_S:
                        yield f"Triton has answered nothing for {silent_s:.0f} s"


def _connect(triton: TritonProcess, timeout_s: float = _FIRST_PROBE_TIMEOUT_S) -> Connection:
    return Connection(triton.addresses.url("grpc"), timeout=timeout_s, retry_for=0)
