"""Start the real `ensembay serve` on free loopback ports."""

import atexit
import json
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
import weakref
from collections import deque
from http.client import HTTPException
from pathlib import Path

from support import ENSEMBAY, processes, wait_for

_held = deque()
_MOST_HELD = 200


@atexit.register
def _release_ports():
    for holder in _held:
        holder.close()


def free_ports(count):
    """They stay bound but not listened on: a server may name them, and no one is offered them."""
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
    _held.extend(holders)
    while len(_held) > _MOST_HELD:
        _held.popleft().close()
    return [holder.getsockname()[1] for holder in holders]


def port_flags(ports):
    """The options for three ports, or for four with the health port."""
    names = ("http", "grpc", "metrics", "health")[: len(ports)]
    return [f"--{name}-port={port}" for name, port in zip(names, ports, strict=True)]


def http(url, body=None, headers=None, **options):
    """The status and text of a GET, or of a POST of JSON. The status is None without a server."""
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers or {})
    try:
        with urllib.request.urlopen(request, timeout=120, **options) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except (OSError, HTTPException) as error:  # it may end in the middle of an answer
        return None, str(error)


class Server:
    def __init__(self, *arguments, ports=None):
        self.ports = ports or free_ports(4)
        self.http, self.grpc, self.metrics, self.health = (f"127.0.0.1:{p}" for p in self.ports)
        flags = port_flags(self.ports)
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._log.close)  # tests read the output after the server has ended
        self.process = subprocess.Popen(
            [*ENSEMBAY, "serve", *map(str, arguments), *flags], stdout=self._log, stderr=self._log
        )

    def __enter__(self):
        try:
            wait_for(lambda: "Serving on" in self.output or self.process.poll() is not None)
        except BaseException:
            self.__exit__()
            raise
        assert self.process.poll() is None, self.output
        return self

    def __exit__(self, *_):
        self.process.kill()  # Triton dies with it
        self.process.wait()

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")  # it may end inside a character

    def is_healthy(self):
        return http(f"http://{self.health}/")[0] == 200

    def is_listening(self):
        return http(f"http://{self.http}/v2/health/live")[0] is not None

    def descendants(self):
        return processes.descendants(self.process.pid)

    def step_process(self, model):
        return wait_for(lambda: processes.step_process(self.process.pid, model))

    def post(self, model, body):
        status, text = http(f"http://{self.http}/v2/models/{model}/infer", body)
        return status, json.loads(text)
