import os
import shutil
import sys
from pathlib import Path

import pytest
from support import run
from support.images import RED, scene
from support.servers import free_ports

HERE = Path(__file__).parent

pytestmark = pytest.mark.skipif(not shutil.which("bats"), reason="needs bats")


def test_run_sh_and_the_example_clients(tiny_yolo, tmp_path):
    scene({(64, 128): RED}).save(tmp_path / "red.png")
    settings = {"PYTHON": sys.executable, "PORTS": " ".join(map(str, free_ports(3)))}
    settings |= {"TINY_YOLO": str(tiny_yolo), "RED_SQUARE": str(tmp_path / "red.png")}
    done = run("bats", "--print-output-on-failure", HERE / "run.bats", env=os.environ | settings)
    assert "skip" not in done.stdout
