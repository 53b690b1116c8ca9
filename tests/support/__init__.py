"""What the tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("ENSEMBAY_TEST_DATA") or ROOT.parent / "shared").resolve()
ENSEMBAY = [sys.executable, "-m", "ensembay"]


def run(*command, status=0, **options):
    if "preexec_fn" in options:  # under a limit on file size, Python saves bytecode cut short
        options["env"] = options.get("env", os.environ) | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def ensembay(*arguments, **options):
    """Run the real command. Whatever its exit status, it may not show a traceback."""
    done = run(*ENSEMBAY, *arguments, **options)
    assert "Traceback" not in done.stderr
    return done


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result
