"""Ask a step's process whether it is working on a request. Triton counts only those that wait.

Every step first imports `triton_python_backend_utils`, and looks in its model's folder before
Triton's. A copy of this file stands there under that name. It starts a thread that sleeps until
asked, and hands over to the real module. So it sees any Python model, and costs a request nothing.
(PYTHONPATH would not do: Triton's Python ignores it.) A step may have a Python of its own, so this
file needs only the standard library.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType

SOCKET_PREFIX = "ENSEMBAY_WITNESS"  # the variable that holds a path, less the process's id

_MODULE = "triton_python_backend_utils"
_OPEN_REQUEST = ("InferenceRequest", "InferenceResponseSender")


def install(repository: Path) -> None:
    """Put a witness beside each model's config. Only for a build that is the server's own."""
    for config in repository.glob("*/config.pbtxt"):
        place(config.parent)


def place(folder: Path) -> None:
    """In a model's folder, or in that of a backend written in Python, whose steps look there."""
    if not (copy := folder / f"{_MODULE}.py").exists():
        shutil.copyfile(__file__, copy)


def whereabouts(prefix: str, pid: int) -> list[str]:
    """The "FILE, line N" of each call under way in a step, innermost first. Empty if it is idle."""
    with socket.socket(socket.AF_UNIX) as step:
        step.settimeout(0.5)
        try:
            step.connect(f"{prefix}{pid}")
            with step.makefile(errors="replace") as reply:
                return reply.read().splitlines()
        except (TimeoutError, BlockingIOError):
            return ["code that holds Python's lock"]
        except OSError:
            return []


def _answer(listener: socket.socket, main: int) -> None:
    while True:
        # A RuntimeError is a frame that changed as it was read. It will be asked again.
        with suppress(OSError, RuntimeError), listener.accept()[0] as asker:
            places = (f"{call.f_code.co_filename}, line {call.f_lineno}\n" for call in _work(main))
            asker.sendall(os.fsencode("".join(places)))


def _work(main: int) -> list[FrameType]:
    threads = sys._current_frames()
    del threads[threading.get_ident()]
    if main in threads:  # between requests it waits in Triton's C++, and has no Python frame
        return list(_calls(threads[main]))
    # A decoupled model answers from a thread or a coroutine of its own.
    calls = [call for frame in threads.values() for call in _calls(frame)]
    if asyncio := sys.modules.get("asyncio"):
        for loop in [call.f_locals.get("self") for call in calls]:
            if isinstance(loop, asyncio.AbstractEventLoop):
                calls += [call for task in asyncio.all_tasks(loop) for call in task.get_stack()]
    return [call for call in calls if _holds_a_request(call)]


def _calls(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _holds_a_request(call: FrameType) -> bool:
    values = list(call.f_locals.values())
    values += [value[0] for value in values if type(value) is list and value]
    return any(type(value).__name__ in _OPEN_REQUEST for value in values)


def _stand_by() -> None:
    elsewhere = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec(_MODULE, elsewhere)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"Triton's own {_MODULE} is not on the path")
    sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[_MODULE])
    with suppress(KeyError, OSError):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{os.environ[SOCKET_PREFIX]}{os.getpid()}")
        listener.listen()
        arguments = listener, threading.get_ident()
        threading.Thread(target=_answer, args=arguments, daemon=True).start()


if __name__ == _MODULE:
    _stand_by()
