"""Find the images and videos under the paths that a user names, and a place to draw each."""

import hashlib
import logging
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ensembay.base.words import counted
from ensembay.errors import InputError

logger = logging.getLogger(__name__)

_ENDINGS = {
    f".{ending}"
    for ending in "jpg jpeg jfif mpo png apng webp tif tiff bmp gif ppm pgm pbm pnm".split()  # noqa: SIM905
}
_VIDEO_ENDINGS = {
    f".{ending}"
    for ending in (
        *("mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "ts", "mts", "m2ts", "mpg", "mpeg"),
        *("flv", "wmv", "asf", "ogv", "mxf", "h264", "264", "h265", "265", "hevc", "y4m"),
    )
}
_MAX_NAME_BYTES = 255


@dataclass
class Images:
    names: dict[Path, Path] = field(default_factory=dict)  # each path, and its part below a folder
    # What was found in folders and is not read, by the reason.
    left: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_ENDINGS


def find_images(paths: Iterable[Path], draw: Path | None, videos: bool = True) -> Images:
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
            if is_video(file) and not videos:
                images.left["with a video's ending"].append(file)
            else:
                images.names.setdefault(file, file.relative_to(path))
    return images


def require_images(images: Images, paths: Iterable[Path]) -> Images:
    """Log what was left, and refuse a search that found nothing."""
    for reason, left in images.left.items():
        logger.warning(
            "ignored %s %s: %s", counted(len(left), "entry", "entries"), reason, few(left)
        )
    if not images.names:
        raise InputError(f"there are no images in {', '.join(map(str, paths))}")
    return images


def few(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:3])) + (", ..." if items[3:] else "")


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
    is_known = path.suffix.lower() in _ENDINGS or is_video(path)
    return None if is_known else "without an image's ending"


class PictureNames:
    """`a/b.png` is drawn as `folder/a/b.boxes.jpg`, and its second page as `b.page2.boxes.jpg`.

    A name that is taken gets a number, and one that is too long is cut. Both are logged.
    """

    def __init__(self, images: Images, folder: Path) -> None:
        self._names, self._folder = images.names, folder
        self._taken: set[Path] = set()

    def take(self, path: Path, page: int, ending: str = ".jpg") -> Path:
        name, mark = self._names[path], f".page{page}" if page > 1 else ""
        folder, number = self._folder / name.parent, 1
        plain = folder / f"{name.stem}{mark}.boxes{ending}"
        picture = folder / _fitted(name.stem, f"{mark}.boxes{ending}")
        while picture in self._taken:
            number += 1
            picture = folder / _fitted(name.stem, f"{mark}.{number}.boxes{ending}")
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
