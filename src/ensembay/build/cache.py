"""Keep built repositories, and reuse one while nothing that went into it has changed.

An entry is one zip file, named by its fingerprint. It gets that name only when whole, a reader
keeps it open even if another run removes it, and its checksums show damage. So no lock is needed.
Triton gets a copy, and no step can change an entry.
"""

import json
import logging
import os
import shutil
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ensembay.base.files import cache_home, whole_file
from ensembay.build.fingerprint import Fingerprint, fingerprint
from ensembay.build.options import BuildOptions
from ensembay.errors import InputError

_log = logging.getLogger(__name__)

_MOST_BYTES = 1 << 30
_MOST_ENTRIES = 32
_NOTES = ".cached-by-ensembay.json"

Message = tuple[str, int, str]  # the logger, the level and the text


class CachedBuild:
    """The repository that `build` makes of these arguments. `output` must not exist yet."""

    def __init__(self, output: Path, options: BuildOptions, names: Sequence[str]) -> None:
        self._output, self._options, self._names = output, options, names
        self._inputs = fingerprint(options, names)

    def restore(self) -> list[Message] | None:
        """Unpack it, and return what its build logged. None if there is no sound entry."""
        if self._inputs is None:
            return None
        try:
            with zipfile.ZipFile(entry := _entry(self._inputs)) as archive:
                notes = json.loads(archive.read(_NOTES))
                archive.extractall(self._output, notes["names"])
        except Exception:  # damage shows as many kinds
            shutil.rmtree(self._output, ignore_errors=True)
            return None
        with suppress(OSError):
            os.utime(entry)
        return notes["messages"]

    def build(self) -> None:
        """Build it, and keep it if there is room."""
        from ensembay.build.repository import build  # ONNX and the rules are slow to import

        with _recording() as messages:
            built = build(self._output, self._options, self._names)
        for line in built.left_out:
            _log.warning("%s", line)
        inputs = self._inputs
        if not inputs or built.left_out or any(map(_points_to_other_files, inputs.weights)):
            return
        if fingerprint(self._options, self._names) == inputs:  # or a file was saved meanwhile
            with suppress(OSError, InputError):
                _store(self._output, _entry(inputs), messages)
                _remove_least_recent(_entry(inputs).parent)


def repeat(messages: Sequence[Message]) -> None:
    for name, level, text in messages:
        logging.getLogger(name).log(level, "%s", text)


def _entry(inputs: Fingerprint) -> Path:
    return cache_home() / "built" / f"{inputs.digest}.zip"


def _store(repository: Path, entry: Path, messages: Sequence[Message]) -> None:
    with whole_file(entry) as partial, zipfile.ZipFile(partial, "w") as archive:
        for path in sorted(repository.rglob("*")):
            archive.write(path, path.relative_to(repository))
        archive.writestr(_NOTES, json.dumps({"names": archive.namelist(), "messages": messages}))


def _remove_least_recent(folder: Path) -> None:
    entries = []
    for entry in folder.glob("*.zip"):
        with suppress(FileNotFoundError):  # another run has removed it
            entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry))
    total = 0
    for count, (_, size, entry) in enumerate(sorted(entries, reverse=True), start=1):
        if (total := total + size) > _MOST_BYTES or count > _MOST_ENTRIES:
            entry.unlink(missing_ok=True)


def _points_to_other_files(path: Path) -> bool:
    """An ONNX file may keep its tensors outside itself, where the fingerprint does not look."""
    import onnx
    from onnx.external_data_helper import load_external_data_for_model

    if path.suffix.lower() != ".onnx":
        return False
    try:
        network = onnx.load(path, format="protobuf", load_external_data=False)
        alone = network.SerializeToString()
        load_external_data_for_model(network, str(path.parent))
    except Exception:  # it has changed since the build read it
        return True
    return network.SerializeToString() != alone


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[Message] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append((record.name, record.levelno, record.getMessage()))


@contextmanager
def _recording() -> Iterator[list[Message]]:
    logger, recorder = logging.getLogger("ensembay"), _Recorder()
    # Python prints warnings by itself only while there is no handler.
    added = [recorder, None if logger.hasHandlers() else logging.lastResort]
    for handler in filter(None, added):
        logger.addHandler(handler)
    try:
        yield recorder.messages
    finally:
        for handler in filter(None, added):
            logger.removeHandler(handler)
