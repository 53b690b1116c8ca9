"""How the suite runs: a pytest plugin for workers, order, bytecode and `--slow`."""

import os
import sys

import pytest

# These start first, or one worker would end the run alone.
_LONG_FOLDERS = ("shell", "project", "server")
_MOST_WORKERS = 6  # each has servers of its own, of up to 3 GB


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked as slow")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs in parallel. Chosen tests do not, nor a run that shows its output."""
    option = config.option
    is_whole = config.args_source != pytest.Config.ArgsSource.ARGS and not option.keyword
    is_worker = hasattr(config, "workerinput")
    if is_whole and not is_worker and option.capture != "no" and option.numprocesses is None:
        option.numprocesses = "auto"
    return (yield)


def pytest_xdist_auto_num_workers():
    """More than there are cores, as many tests wait for a timeout or a drain."""
    return min(len(os.sched_getaffinity(0)) + 2, _MOST_WORKERS)


def pytest_configure():
    # Without bytecode, each command and each step compiles its imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on busy cores


def pytest_collection_modifyitems(config, items):
    if not config.option.slow:
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]
    items.sort(key=_turn)


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


def _turn(item):
    folder = item.path.parent.name
    return _LONG_FOLDERS.index(folder) if folder in _LONG_FOLDERS else len(_LONG_FOLDERS)
