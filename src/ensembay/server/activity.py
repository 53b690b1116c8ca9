"""What a server is working on, to drain it and to notice a step that is stuck."""

import os
import re
import time
import urllib.request
from collections import Counter
from contextlib import suppress

import psutil

from ensembay.errors import InputError
from ensembay.server.process import TritonProcess

_STALL_VARIABLE = "ENSEMBAY_STALL_TIMEOUT"
_LOOK_EVERY_S = 0.1
_QUIET_S = 0.5
_IDLE_CORES = 0.1
_METRIC = re.compile(r'^nv_inference_(\w+)\{(.*\bmodel="(.+?)".*)\} (\S+)$', re.MULTILINE)


def stall_limit_s() -> float:
    """How long a step may finish nothing while requests wait for it."""
    text = os.environ.get(_STALL_VARIABLE) or "120"
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"{_STALL_VARIABLE} must be a positive number of seconds, not {text!r}")


class StallWatch:
    """Finds a step that is stuck. It sends no request, so it needs no `health_probe`."""

    def __init__(self, triton: TritonProcess, limit_s: float) -> None:
        self._triton = triton
        self._limit_s = limit_s
        self._waiting: dict[str, tuple[int, float]] = {}  # a model's count, and since when
        self._answered_at = time.monotonic()

    def problem(self) -> str | None:
        now = time.monotonic()
        try:
            queued, finished = _requests(self._triton)
        except TimeoutError:
            silent_s = now - self._answered_at
            is_stuck = silent_s > self._limit_s
            return f"Triton has answered nothing for {silent_s:.0f} s" if is_stuck else None
        self._answered_at = now
        earlier, self._waiting = self._waiting, {}
        for model in +queued:
            count, since = earlier.get(model, (None, now))
            self._waiting[model] = finished[model], since if count == finished[model] else now
            waited_s = now - self._waiting[model][1]
            if waited_s > self._limit_s and (place := self._triton.working_at(model)):
                return (
                    f"{model} has finished nothing for {waited_s:.0f} s, and is at {place} "
                    f"(set {_STALL_VARIABLE} if it needs longer)"
                )
        return None


def wait_until_idle(triton: TritonProcess, limit_s: float) -> bool:
    """Told to stop, Triton fails the requests that have steps to go, so we wait first.

    A request is queued, which Triton counts; or in a Python step, which we ask; or in Triton's own
    code or a compiled backend, which use the CPU. Returns whether all of them finished in time.
    """
    deadline = time.monotonic() + limit_s
    with suppress(psutil.Error):  # it has ended already
        server = psutil.Process(triton.pid)
        processes = [server, *server.children()]
        quiet_since, earlier = time.monotonic(), None
        _cores(processes)
        while triton.is_running():
            try:
                queued, finished = _requests(triton)
                is_busy = bool(+queued or triton.working_at()) or earlier not in (None, finished)
                earlier = finished
            except TimeoutError:
                is_busy = True
            now = time.monotonic()
            if is_busy:
                quiet_since = now
                _cores(processes)
            elif now - quiet_since >= _QUIET_S:
                if _cores(processes) < _IDLE_CORES:
                    break
                quiet_since = now
            if now >= deadline:
                return not is_busy
            time.sleep(_LOOK_EVERY_S)
    return True


def _cores(processes: list[psutil.Process]) -> float:
    """The cores that these processes have kept busy since the last call."""
    percent = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            percent += process.cpu_percent()
    return percent / 100


def _requests(triton: TritonProcess) -> tuple[Counter[str], Counter[str]]:
    """For each model, the requests in its queue, and a count that rises when it finishes any."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    queued: Counter[str] = Counter()
    finished: Counter[str] = Counter()
    try:
        with direct.open(f"http://{triton.addresses.url('metrics')}/metrics", timeout=5) as reply:
            text = reply.read().decode()
    except TimeoutError:
        raise
    except OSError:  # its metrics are switched off, or it has just ended
        return queued, finished
    for name, labels, model, value in _METRIC.findall(text):
        if name == "pending_request_count":
            queued[model] += int(float(value))
        elif name == "exec_count" or (name == "request_failure" and '"BACKEND"' in labels):
            finished[model] += int(float(value))
    return queued, finished
