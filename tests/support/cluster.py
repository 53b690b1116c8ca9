"""A real one-node Kubernetes, in namespaces of its own and with no registry."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from support import run, wait_for

_SCRIPT = Path(__file__).with_name("cluster.sh")
_PROGRAMS = "containerd", "ctr", "etcd", "helm", "iptables", "kubectl", "kubelet", "kube-apiserver"
_SANDBOX_IMAGE = "ensembay-test-sandbox:1"
# A pod's first process only waits, and lets the kernel reap the pod's orphans.
_PAUSE = "import signal as s; s.signal(s.SIGCHLD, s.SIG_IGN); s.pause()"
_CGROUPS = Path("/sys/fs/cgroup")

needs_kubernetes = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, _PROGRAMS)),
    reason="needs root, containerd, Helm and the programs of Kubernetes",
)


class Cluster:
    def __init__(self, folder, process):
        self.folder = folder
        self.enter = ["nsenter", f"--net=/proc/{process.pid}/ns/net"]  # Services are reached here
        self._variables = os.environ | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }
        self._ctr = ["ctr", f"--address={folder}/containerd.sock", "--namespace=k8s.io"]

    def run(self, *command, **options):
        return run(*self.enter, *command, env=self._variables, **options).stdout

    def get(self, *what):
        return json.loads(self.run("kubectl", "get", *what, "--output=json"))

    def load(self, engine, image):
        """Copy an image from Docker, with a sandbox image that shares its layers."""
        recipe = f"FROM {image}\nENTRYPOINT {json.dumps(['python3', '-c', _PAUSE])}"
        engine.run("docker", "build", "--tag", _SANDBOX_IMAGE, "-", input=recipe)
        save = ["docker", "save", image, _SANDBOX_IMAGE]
        with subprocess.Popen(save, stdout=subprocess.PIPE, env=engine.variables) as docker:
            run(*self._ctr, "images", "import", "--no-unpack", "-", stdin=docker.stdout)

    def has_node(self):
        command = [*self.enter, "kubectl", "wait", "--for=condition=Ready", "node/node"]
        return subprocess.run(command, capture_output=True, env=self._variables).returncode == 0

    def containers(self):
        command = [*self._ctr, "containers", "list", "--quiet"]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    def logs(self):
        return "\n".join(f"{f.name}: {f.read_text()[-1500:]}" for f in self.folder.glob("*.log"))


@contextmanager
def cluster():
    # Not pytest's folder: the path of a socket must be short.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plugins = Path(shutil.which("kubelet")).resolve().parents[1] / "lib/cni"
        variables = os.environ | {"TOKEN": secrets.token_hex(), "SANDBOX_IMAGE": _SANDBOX_IMAGE}
        variables |= {"CNI_PLUGINS": str(plugins), "KUBECACHEDIR": str(folder / "cache")}
        namespaces = "unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc"
        command = ["setpriv", "--pdeathsig=KILL", *namespaces, "--kill-child", "bash", _SCRIPT]
        with (folder / "script.log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        running = Cluster(folder, process)
        try:
            wait_for(lambda: process.poll() is not None or (folder / "kubelet.log").exists(), 300)
            assert process.poll() is None
            wait_for(running.has_node, 300)
            yield running
        except BaseException:
            print(running.logs())
            raise
        finally:
            _stop(process, running.containers())


def _stop(process, containers):
    """The containers end with the namespaces, but their cgroups are the machine's."""
    with suppress(psutil.NoSuchProcess):
        everything = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        psutil.wait_procs(everything, 30)
    process.wait()
    for container in containers:
        for group in [
            *_CGROUPS.glob(f"k8s.io/{container}"),
            *_CGROUPS.glob(f"*/k8s.io/{container}"),
        ]:
            with suppress(FileNotFoundError):  # two names may link to one hierarchy
                group.rmdir()
