"""A real Docker engine for the tests: a private one if we may start it, else the user's."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import run, wait_for


@contextmanager
def docker_engine():
    """Yields the variables that reach the engine, and a prefix that enters its network."""
    with ExitStack() as stack:
        # Not pytest's folder: the path of a socket must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        variables, enter = dict(os.environ), []
        if compose := shutil.which("docker-compose"):
            (folder / "cli-plugins").mkdir()
            (folder / "cli-plugins/docker-compose").symlink_to(compose)
            variables |= {"DOCKER_CONFIG": str(folder), "DOCKER_BUILDKIT": "0"}
        if os.geteuid() == 0 and shutil.which("dockerd"):
            variables["DOCKER_HOST"] = f"unix://{folder}/socket"
            enter = stack.enter_context(_network_namespace())
            stack.enter_context(_daemon(folder, variables, enter))
        if not all(_works("docker", *words, env=variables) for words in (["info"], ["compose"])):
            pytest.skip("needs Docker with Compose, or root and dockerd")
        yield variables, enter


def _works(*command, **options):
    found = shutil.which(command[0])
    return found and subprocess.run(command, capture_output=True, **options).returncode == 0


@contextmanager
def _network_namespace():
    name = f"ensembay-{secrets.token_hex(4)}"
    if not _works("ip", "netns", "add", name):
        pytest.skip("no Docker engine can start, because `ip netns add` fails")
    try:
        run("ip", "-n", name, "link", "set", "lo", "up")
        yield ["nsenter", f"--net=/run/netns/{name}"]
    finally:
        run("ip", "netns", "delete", name)


@contextmanager
def _daemon(folder, variables, enter):
    (folder / "daemon.json").write_text("{}")
    places = {
        "data-root": "data",
        "exec-root": "exec",
        "pidfile": "pid",
        "config-file": "daemon.json",
    }
    # Its own mount namespace takes the engine's mounts with it when it ends.
    command = [*enter, "unshare", "--mount", "dockerd", "-H", variables["DOCKER_HOST"]]
    command += [f"--{option}={folder / name}" for option, name in places.items()]
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for(lambda: daemon.poll() is not None or _works("docker", "info", env=variables))
        if daemon.poll() is not None:
            pytest.skip(f"dockerd cannot start: {(folder / 'log').read_text()[-300:]}")
        yield
    finally:
        daemon.terminate()
        daemon.wait(60)
