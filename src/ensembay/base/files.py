"""Where ensembay keeps things, and how it writes a file so that no one sees half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ensembay.base.scratch import scratch_beside
from ensembay.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")

_PACKAGE = Path(__file__).resolve().parents[1]


def cache_home() -> Path:
    """The folder for downloads and built repositories."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ensembay"
    return Path(os.environ.get("ENSEMBAY_HOME") or default).expanduser().absolute()


def bundled_models() -> Path:
    """Our model folders: inside the package in a wheel, beside src/ in a checkout."""
    in_wheel = _PACKAGE / "_models"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1] / "models"


def require_writable(path: Path, source: Path | None = None) -> None:
    """Refuse an output that cannot be written, or that would replace its own `source`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if source and path.exists() and path.samefile(source):
        raise InputError(f"{path} is the input; name another file to write")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path} cannot be written, because {folder} is no writable folder")


def require_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"{path} names no picture format; end it in {', '.join(PICTURES)}")
    require_writable(path)


def save_picture(figure: "Figure", path: Path) -> None:
    with whole_file(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds, and is removed if not."""
    require_writable(path)
    with scratch_beside(path) as partial:
        yield partial
        partial.replace(path)
