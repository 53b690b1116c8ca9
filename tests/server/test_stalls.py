"""A step counts as stuck only while requests wait for it and it finishes none."""

import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from unittest import mock

import pytest
from support.mutations import ensemble, obedient
from support.repositories import write

from ensembay.errors import ServerError
from ensembay.server import activity, health
from ensembay.server.addresses import LOOPBACK, Addresses
from ensembay.triton.config import read_repository

PROBE = 'parameters { key: "health_probe" value { string_value: "{}" } }'
METRICS = """nv_inference_pending_request_count{{model="step",version="1"}} 5
nv_inference_exec_count{{model="step",version="1"}} {ran}
nv_inference_request_failure{{model="step",reason="BACKEND",version="1"}} {failed}
nv_inference_request_failure{{model="step",reason="REJECTED",version="1"}} {rejected}
"""


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    for module in activity, health:
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def triton(tmp_path):
    """Its metrics are the file of that name in `tmp_path`."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer((LOOPBACK, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        addresses = Addresses(metrics_port=server.server_port)
        yield SimpleNamespace(addresses=addresses, working_at=lambda model: "line 1")
        server.shutdown()


@pytest.mark.parametrize(
    ("rising", "is_stuck"), [("ran", False), ("failed", False), ("rejected", True)]
)
def test_turning_requests_away_is_no_progress(triton, tmp_path, clock, rising, is_stuck):
    watch, verdicts = activity.StallWatch(triton, limit_s=100), []
    for clock.now in 0, 60, 120:
        counts = {"ran": 0, "failed": 0, "rejected": 0} | {rising: clock.now}
        (tmp_path / "metrics").write_text(METRICS.format(**counts))
        verdicts.append(bool(watch.problem()))
    assert verdicts == [False, False, is_stuck]


@pytest.mark.parametrize("status", ["UNAVAILABLE", "DEADLINE_EXCEEDED"])
def test_an_answered_probe_starts_the_wait_anew(tmp_path, clock, status):
    probe = health.Probe(read_repository(write(tmp_path, obedient("step", extra=PROBE))), 100)
    busy, verdicts = ServerError("busy", status), []
    server = mock.Mock(statistics=mock.Mock(side_effect=busy))
    for clock.now, server.infer.side_effect in (0, busy), (60, None), (120, busy), (240, busy):
        verdicts.append(probe.problem(server))
    assert verdicts == [None, None, None, "step has finished nothing for 120 s"]


def test_a_pipeline_is_probed_only_if_each_of_its_steps_is(tmp_path):
    files = obedient("probed", extra=PROBE) | obedient("bare")
    files |= ensemble("whole", "A", "B", "probed x=A > y=B")
    files |= ensemble("half", "A", "C", "probed x=A > y=B", "bare x=B > y=C")
    assert health.unprobed(read_repository(write(tmp_path, files)), ["whole", "half"]) == ["half"]
