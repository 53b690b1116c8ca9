"""Find the images under the paths that a user names, and a place for each one's picture."""

import hashlib
import logging
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ensembay.errors import InputError

logger = logging.getLogger(__name__)

_ENDINGS = {
    f".{ending}"
    for ending in "jpg jpeg jfif mpo png apng webp tif tiff bmp gif ppm pgm pbm pnm".split()  # noqa: SIM905
}
_MAX_NAME_BYTES = 255


@dataclass
class Images:
    names: dict[Path, Path] = field(default_factory=dict)  # each path, and its part below a folder
    # What was found in folders and is not read, by the reason.
    left: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def find_images(paths: Iterable[Path], draw: Path | None) -> Images:
    """A file that is named is always tried. The `draw` folder is not searched."""
    images, drawn = Images(), _real(draw) if draw else None
    for path in paths:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises for a locked folder)
        if drawn == _real(path if is_folder else path.parent):
            raise InputError(
                f"--draw {draw} would write among the images", fix="choose another folder"
            )
        if not is_folder:
            images.names.setdefault(path, Path(path.name))
            continue
        for file in sorted(_walk(path, drawn, images.left)):
            images.names.setdefault(file, file.relative_to(path))
    return images


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it bears a loop of links


def _walk(root: Path, drawn: Path | None, left: dict[str, list[Path]]) -> Iterator[Path]:
    """Each folder is searched once. Links come last, so that a file keeps its own path."""
    folders, seen = deque([root]), set()
    while folders:
        folder = folders.popleft()
        if (real := _real(folder)) in seen:
            left["leading to a folder that is already read"].append(folder)
            continue
        if real == drawn:
            left["as the --draw folder"].append(folder)
            continue
        seen.add(real)
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            left[f"that cannot be listed ({error.strerror})"].append(folder)
            continue
        for path in entries:
            if reason := _why_left(path):
                left[reason].append(path)
            elif not path.is_dir():
                yield path
            elif path.is_symlink():
                folders.append(path)
            else:
                folders.appendleft(path)


def _why_left(path: Path) -> str | None:
    if path.name.startswith("."):
        return "with a hidden name"
    try:
        mode = path.stat().st_mode
    except OSError as error:
        kind = "with a broken link" if os.path.islink(path) else "out of reach"  # noqa: PTH114
        return f"{kind} ({error.strerror})"
    if stat.S_ISDIR(mode):
        return None
    if not stat.S_ISREG(mode):
        return "of a special kind (a pipe, socket or device)"
    return None if path.suffix.lower() in _ENDINGS else "without an image's ending"


class PictureNames:
    """`a/b.png` is drawn as `folder/a/b.boxes.jpg`, and its second page as `b.page2.boxes.jpg`.

    A name that is taken gets a number, and one that is too long is cut. Both are logged.
    """

    def __init__(self, images: Images, folder: Path) -> None:
        self._names, self._folder = images.names, folder
        self._taken: set[Path] = set()

    def take(self, path: Path, page: int) -> Path:
        name, mark = self._names[path], f".page{page}" if page > 1 else ""
        folder, number = self._folder / name.parent, 1
        plain = folder / f"{name.stem}{mark}.boxes.jpg"
        picture = folder / _fitted(name.stem, f"{mark}.boxes.jpg")
        while picture in self._taken:
            number += 1
            picture = folder / _fitted(name.stem, f"{mark}.{number}.boxes.jpg")
        self._taken.add(picture)
        if picture != plain:
            logger.info("The picture of %s is %s", path, picture)
        return picture


def _fitted(stem: str, ending: str) -> str:
    if len(os.fsencode(stem + ending)) > _MAX_NAME_BYTES:
        ending = f"~{hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]}{ending}"
    while len(os.fsencode(stem + ending)) > _MAX_NAME_BYTES:
        stem = stem[:-1]
    return stem + ending
