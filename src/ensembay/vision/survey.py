"""Examine many files, page by page. Whatever cannot be read or drawn is logged and passed over."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ensembay.base.concurrency import in_order
from ensembay.errors import EnsembayError, InputError
from ensembay.vision.client import Detections
from ensembay.vision.drawing import draw_detections
from ensembay.vision.folders import PictureNames
from ensembay.vision.pages import Page, pages_of, read_file
from ensembay.vision.results import Result
from ensembay.yolo.boxes import MAX_DETECTIONS

logger = logging.getLogger(__name__)

_Job = tuple[Path, Page, Path | None]  # the last is where to draw


def survey(
    paths: Iterable[Path],
    detect: Callable[[Page], Detections],
    classes: set[int],
    pictures: PictureNames | None,
    in_flight: int,
) -> Iterator[Result]:
    """A result for each page that can be read, in order. With no `classes`, all are kept."""

    def examine(job: _Job) -> Result | None:
        path, page, picture = job
        name = f"{path}, page {page.number} of {page.count}" if page.count > 1 else path
        try:
            found = detect(page)
        except InputError as error:
            logger.warning("skipped %s: %s", name, error)
            return None
        if len(found) == MAX_DETECTIONS:
            logger.warning("%s may hold more than the %d objects reported", name, MAX_DETECTIONS)
        found = found.only(classes) if classes else found
        if picture and isinstance(page.content, bytes):
            try:
                draw_detections(page.content, found, picture)
            except (EnsembayError, OSError, ValueError) as error:
                logger.warning("drew no picture of %s: %s", name, error)
        return Result(path, page.number if page.count > 1 else None, found)

    return filter(None, in_order(examine, _jobs(paths, pictures), in_flight))


def _jobs(paths: Iterable[Path], pictures: PictureNames | None) -> Iterator[_Job]:
    for path in paths:
        try:
            file = read_file(path)
        except (InputError, OSError) as error:
            logger.warning("skipped %s: %s", path, getattr(error, "strerror", error))
            continue
        for page in pages_of(file, str(path)):
            yield path, page, pictures.take(path, page.number) if pictures else None
