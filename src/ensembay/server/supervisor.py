"""Keep a server running: restart it when it is unhealthy, and drain it before it stops."""

import logging
import threading
from collections.abc import Callable

from ensembay.client.connection import Connection, Restarts
from ensembay.errors import ServerError
from ensembay.server.activity import StallWatch, stall_limit_s, wait_until_idle
from ensembay.server.health import Probe
from ensembay.server.process import TritonProcess
from ensembay.server.proof import first_failure

log = logging.getLogger(__name__)

_PROBE_EVERY_S = 10.0
_PROBE_TIMEOUT_S = 10.0
_TICK_S = 0.25


class Supervisor:
    """`problem` is None while the server should get traffic, and otherwise says why not."""

    def __init__(self, launch: Callable[[], TritonProcess], probe: Probe) -> None:
        self.problem: str | None = "starting"
        self.restarts = Restarts()
        self._launch = launch
        self._probe = probe
        self._stall_s = stall_limit_s()
        self._triton: TritonProcess | None = None
        self._ending = threading.Event()
        self._launching = threading.Lock()

    def start(self) -> TritonProcess:
        """Return when each network has given its known answers, and each probe has passed."""
        with self._launching:
            if self._ending.is_set():
                raise ServerError("the server was stopped")
            self._triton = triton = self._launch()
        triton.wait_until_ready()
        if failure := first_failure(triton.addresses.url("grpc"), triton.models, triton.is_running):
            failure = triton.death() or triton.log.in_users_terms(failure)
            triton.kill()
            raise ServerError(failure)
        with self._connect(triton) as server:
            if problem := self._probe.problem(server):
                raise ServerError(triton.death() or triton.log.in_users_terms(problem))
        self.problem = None
        return triton

    def watch(self) -> None:
        """Restart Triton whenever it fails, until `kill`. Raises if it cannot be started."""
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

    def stop(self, drain_s: float | None) -> None:
        """Let the requests under way finish, for up to `drain_s` seconds, then stop Triton.

        None is for a caller who knows that there are none.
        """
        with self._launching:
            self._ending.set()
        was_serving, self.problem = self.problem is None, "stopping"
        if self._triton:
            try:
                if (
                    was_serving
                    and drain_s is not None
                    and not wait_until_idle(self._triton, drain_s)
                ):
                    log.warning("requests are still under way after --drain-timeout %g", drain_s)
            finally:
                self._triton.stop()

    def kill(self) -> None:
        """End Triton at once, and with it a `watch` on another thread."""
        with self._launching:
            self._ending.set()
        if self._triton:
            self._triton.kill()

    def _wait_for_problem(self, triton: TritonProcess) -> str | None:
        found: list[str] = []
        done = threading.Event()
        threading.Thread(target=self._keep_probing, args=[triton, found, done], daemon=True).start()
        try:
            while not self._ending.wait(_TICK_S):
                # A probe reaches only one of a step's instances, so the processes are watched too.
                problem = triton.death() or next(iter(found), None)
                if problem and not self._ending.is_set():
                    return triton.log.in_users_terms(problem)
            return None
        finally:
            done.set()

    def _keep_probing(self, triton: TritonProcess, found: list[str], done: threading.Event) -> None:
        stalls = StallWatch(triton, self._stall_s)
        with self._connect(triton) as server:
            while not done.wait(min(_PROBE_EVERY_S, self._stall_s / 2)):
                if stall := stalls.problem():
                    found.append(stall)
                # One failure may be chance, such as a moment without memory.
                elif self._probe.problem(server) and not done.wait(1):
                    found += filter(None, [self._probe.problem(server)])

    @staticmethod
    def _connect(triton: TritonProcess) -> Connection:
        return Connection(triton.addresses.url("grpc"), timeout=_PROBE_TIMEOUT_S, retry_for=0)
