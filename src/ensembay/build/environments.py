"""Install a source's `requirements.txt` into a folder of its own, once for each set of them."""

import hashlib
import logging
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from ensembay.base.files import cache_home
from ensembay.base.scratch import scratch_beside, writing
from ensembay.build import indexes
from ensembay.errors import BuildError

REQUIREMENTS_FILE = "requirements.txt"

_HOME = "ENSEMBAY_PACKAGES"  # an image sets it, as a volume may hide its cache
# What our own array functions import, which a step may call.
_SHARED = ("onnx", "opencv-python-headless", "pillow", "pyarrow")
# Steps have both already. The second would hide our OpenCV behind one that needs a display.
_PROVIDED = ("ensembay", "opencv-python")
_ORNAMENTS = re.compile("^error:|[\\u00d7\\u2500-\\u25ff]")  # of uv's messages

_log = logging.getLogger(__name__)


def environment_of(source: Path) -> Path | None:
    """Where the source's packages belong, or None if it lists none. The name is their digest."""
    if not any(_lines(source / REQUIREMENTS_FILE)):
        return None
    digest = hashlib.sha256(repr([sysconfig.get_config_var("SOABI"), _limits()]).encode())
    for file in files_of(source):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    home = Path(os.environ.get(_HOME) or cache_home() / "packages").absolute()
    return home / digest.hexdigest()[:16]


def files_of(source: Path) -> list[Path]:
    """The files that decide which packages a source gets."""
    return list(_files(source / REQUIREMENTS_FILE, source, set()))


def install(source: Path) -> Path | None:
    """The folder that holds the source's packages. It gets its name only when it is whole."""
    if (folder := environment_of(source)) is None or folder.is_dir():
        return folder
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():  # else another process has just installed them
            with scratch_beside(folder, is_folder=True) as scratch:
                _log.info("Installing %s (once).", source / REQUIREMENTS_FILE)
                _run_uv(source, scratch).rename(folder)
    return folder


def _run_uv(source: Path, scratch: Path) -> Path:
    from uv import find_uv_bin

    target, limits, provided = scratch / "packages", scratch / "limits", scratch / "provided"
    target.mkdir()
    limits.write_text("\n".join(_limits()))
    provided.write_text("\n".join(_PROVIDED))
    command = [find_uv_bin(), "pip", "install", "--quiet", "--color=never"]
    command += [f"--python={sys.executable}", f"--target={target}", "--compile-bytecode"]
    command += [f"--requirements={REQUIREMENTS_FILE}", f"--constraints={limits.as_uri()}"]
    command += [f"--excludes={provided.as_uri()}"]
    if is_offline := os.environ.get("ENSEMBAY_OFFLINE", "0") not in ("", "0"):
        command.append("--offline")
    done = subprocess.run(
        command,
        cwd=source,
        env=os.environ | indexes.for_uv(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if not done.returncode:
        return target
    said = " ".join(_ORNAMENTS.sub(" ", done.stderr).replace("  cause:", ".").split())
    said = said.replace(" . ", ". ").rstrip(".")
    fix = "unset ENSEMBAY_OFFLINE, or correct the file" if is_offline else "correct the file"
    if clashes := [limit for limit in _limits() if limit in said]:
        fix = f"choose versions that allow {' and '.join(clashes)}, which ensembay's steps need"
        if clashes[0].startswith("numpy"):
            fix += ": with NumPy 2, Triton's Python backend returns empty tensors"
    raise BuildError(f"{source / REQUIREMENTS_FILE} cannot be installed: {said}", fix=fix)


def _limits() -> list[str]:
    """The very NumPy that Triton runs with, and the versions that ensembay declares."""
    declared = (line.partition(";")[0].strip() for line in metadata.requires("ensembay") or ())
    shared = {line for line in declared if re.split(r"[<>=]", line)[0] in _SHARED}
    return [f"numpy=={metadata.version('numpy')}", *sorted(shared)]


def _lines(file: Path) -> Iterator[str]:
    text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
    return filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()))


def _files(path: Path, source: Path, seen: set[Path]) -> Iterator[Path]:
    """A requirements file, and the other lists, wheels and projects that it names by path."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            if not re.fullmatch(r"\..*|__pycache__|build|.*\.egg-info", inner.name):
                yield from _files(inner, source, seen)
    elif path.is_file():
        yield path
        for line in _lines(path) if path.suffix in (".txt", ".in") else ():
            option, word = re.fullmatch(r"(-[rcfe]|--[a-z-]+|.*@)?[\s=]*(.*)", line).groups()  # type: ignore[union-attr]
            word = word.removeprefix("file://")
            if word and (option or "/" in word or word.endswith((".whl", ".gz", ".zip"))):
                for base in (path.parent, source):
                    if os.path.exists(base / word):  # noqa: PTH110 (no error for a long name)
                        yield from _files(base / word, source, seen)
