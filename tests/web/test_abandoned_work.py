"""Test that abandoned requests stop, that requests are counted, and that none blocks another."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from playwright.sync_api import expect
from support import wait_for
from support.peptides import random_peptides
from support.repositories import tensors, write
from support.web import web_command

NUMBER = {"x": ("INT32", [1])}, {"y": ("INT32", [1])}
TENSORS = f"max_batch_size: 1\n{tensors('input', NUMBER[0])}{tensors('output', NUMBER[1])}"
PROBE = """parameters { key: "health_probe" value { string_value: '{"x": 0}' } }\n"""
STEP = """
import os, time
from pathlib import Path
from ensembay.errors import InputError
from ensembay.steps import Step, call_many

NOTES = Path(os.environ["NOTES"])

class TritonPythonModel(Step):
    def run(self, inputs):
        x = inputs["x"].item()
        {}
        return {{"y": inputs["x"]}}
"""
STEPS = {
    "first": "pass",
    "picky": "if x < 0: raise InputError('x is negative')",
    "slow": "while x and not (NOTES / 'go').exists(): (NOTES / 'busy').touch(); time.sleep(0.05)",
    "tile": "time.sleep(0.05); (NOTES / 'tiles').open('a').write('.')",
    "tiles": "call_many('tile', (inputs for _ in range(x)))",
}
CHAIN = f"""platform: "ensemble" {TENSORS}{PROBE}ensemble_scheduling {{
  step {{ model_name: "first" model_version: -1
    input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "between" }} }}
  step {{ model_name: "picky" model_version: -1
    input_map {{ key: "x" value: "between" }} output_map {{ key: "y" value: "y" }} }} }}
"""


@pytest.fixture(scope="module", params=["local", "embedded"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def notes(tmp_path_factory, engine):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module")
def url(tmp_path_factory, notes, engine):
    files = {"chain/config.pbtxt": CHAIN, "chain/1": None}
    for name, line in STEPS.items():
        files[f"{name}/config.pbtxt"] = f'backend: "python" {TENSORS}{PROBE * (name == "slow")}'
        files[f"{name}/1/model.py"] = STEP.format(line)
    source = write(tmp_path_factory.mktemp("source"), files)
    with web_command(source, "--engine", engine, NOTES=str(notes)) as (address, _):
        yield address


def infer(url, model, x):
    return requests.post(f"{url}/api/models/{model}/infer", json={"inputs": {"x": x}})


def activity(url):
    return {each["name"]: each for each in requests.get(f"{url}/api/activity", timeout=30).json()}


@contextlib.contextmanager
def abandoned(url, route, body):
    """Send a request, and hang up at the end of the block."""
    address = url.removeprefix("http://")
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        head = f"POST /api/{route} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {len(body)}"
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        yield


def test_counts_leave_out_probes_and_point_to_the_step_that_failed(page, url):
    page.goto(f"{url}/#models?name=chain")
    expect(page.locator("#pipeline .facts")).to_contain_text("HealthyRequests0Failed0")
    assert [infer(url, "chain", x).status_code for x in (1, 2, -1)] == [200, 200, 422]
    expect(page.locator("#pipeline .facts")).to_contain_text("Requests3Failed1")
    expect(page.locator("#steps td:nth-child(-n+2)")).to_have_text(["first", "0", "picky", "1"])
    expect(page.locator("#pipeline .problem")).to_contain_text("x is negative")
    assert "[step" not in infer(url, "chain", -1).text


def test_a_step_makes_no_more_calls_once_its_caller_has_gone(url, notes):
    tiles = notes / "tiles"
    with abandoned(url, "models/tiles/infer", '{"inputs": {"x": 2000}}'):
        wait_for(tiles.exists)
    assert infer(url, "tiles", 1).ok  # it waits for the step's only instance
    assert len(tiles.read_text()) < 1000
    assert activity(url)["tiles"]["sent"]["cancelled"] == 1


def test_a_slow_request_does_not_block_counts_or_health(url, notes):
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(infer, url, "slow", 1)
        try:
            wait_for((notes / "busy").exists)
            wait_for(lambda: activity(url)["slow"]["health"] == "busy")
            before = activity(url)["chain"]["sent"]["answered"]
            assert infer(url, "chain", 1).ok
            chain = activity(url)["chain"]
            assert (chain["health"], chain["sent"]["answered"]) == ("healthy", before + 1)
            assert not slow.done()
        finally:
            (notes / "go").touch()
        assert slow.result().ok


def test_an_abandoned_library_stops_and_leaves_nothing(server, tmp_path):
    peptides = "\n".join(random_peptides(40_000))
    with web_command("--url", server.grpc, TMPDIR=str(tmp_path)) as (url, _):
        rows = activity(url)["starter_intensity"]["rows"]
        with abandoned(url, "library", peptides):
            wait_for(lambda: activity(url)["starter_intensity"]["sent"]["answered"])
        wait_for(lambda: not list(tmp_path.iterdir()))
        assert activity(url)["starter_intensity"]["rows"] - rows < 40_000  # of twice as many


def test_ctrl_c_during_a_library_ends_the_command_without_a_traceback(server):
    with (
        web_command("--url", server.grpc) as (url, process),
        abandoned(url, "library", "\n".join(random_peptides(40_000))),
    ):
        wait_for(lambda: activity(url)["starter_intensity"]["sent"]["answered"])
        os.kill(process.pid, signal.SIGINT)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)  # as an impatient user does
        assert process.wait(60) == 0
