"""The whole detection job: from the paths that a user names to a line for each image."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from ensembay.base.files import require_writable, whole_file
from ensembay.base.words import counted
from ensembay.errors import InputError
from ensembay.server.target import Target
from ensembay.vision.client import DetectionClient
from ensembay.vision.folders import Images, find_images
from ensembay.vision.results import Result, writer_for
from ensembay.vision.settings import DetectionSettings
from ensembay.vision.survey import survey

logger = logging.getLogger(__name__)

# Hands the files out again, and may show how many were taken.
Tracker = Callable[[list[Path]], AbstractContextManager[Iterable[Path]]]


def detect_files(
    paths: Sequence[Path],
    output: Path | TextIO,
    settings: DetectionSettings,
    target: Target,
    track: Tracker = nullcontext,
) -> None:
    """Search the images in `paths`. A path's ending sets the format; a stream gets JSON Lines.

    What can be refused without a server is refused before one starts.
    """
    path = output if isinstance(output, Path) else None
    write = writer_for(path)
    if settings.draw:
        _require_folder(settings.draw, path)
    images = _images(paths, settings.draw)
    with (
        _opened(output) as file,
        target.serving([settings.model]) as url,
        DetectionClient(url) as client,
    ):
        class_names = client.class_names(settings.model)
        with track(list(images.names)) as files:
            found = survey(client, files, images, settings)
            write(file, _counted(found, len(images.names)), class_names)


def _require_folder(draw: Path, output: Path | None) -> None:
    require_writable(draw / "picture.jpg")
    if output and draw.absolute().is_relative_to(output.absolute()):
        raise InputError(f"--output {output} is a file, so --draw {draw} cannot be a folder")


def _images(paths: Sequence[Path], draw: Path | None) -> Images:
    images = find_images(paths, draw)
    for reason, left in images.left.items():
        shown = ", ".join(map(str, left[:3])) + (", ..." if left[3:] else "")
        logger.warning("ignored %s %s: %s", counted(len(left), "entry", "entries"), reason, shown)
    if not images.names:
        raise InputError(f"there are no images in {', '.join(map(str, paths))}")
    return images


@contextmanager
def _opened(output: Path | TextIO) -> Iterator[TextIO]:
    if isinstance(output, Path):
        with whole_file(output) as partial, partial.open("w", encoding="utf-8") as file:
            yield file
    else:
        yield output


def _counted(found: Iterable[Result], total: int) -> Iterator[Result]:
    read, pages, objects = set(), 0, 0
    for result in found:
        read.add(result.path)
        pages, objects = pages + 1, objects + len(result.found)
        yield result
    if not read:
        raise InputError("no image could be read")
    in_pages = f", which have {pages:,} pages" if pages > len(read) else ""
    logger.info("%s", f"Found {objects:,} objects in {len(read):,} of {total:,} images{in_pages}.")
