"""Examine many files, page by page. Whatever cannot be read or drawn is logged and passed over."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from ensembay.base.concurrency import in_order
from ensembay.errors import EnsembayError, InputError
from ensembay.vision.client import DetectionClient, images_in_flight, search
from ensembay.vision.drawing import draw_detections
from ensembay.vision.folders import Images, PictureNames
from ensembay.vision.pages import Page, pages_of, read_file
from ensembay.vision.results import Result
from ensembay.vision.settings import TILED_MODEL, DetectionSettings
from ensembay.yolo.boxes import MAX_DETECTIONS

logger = logging.getLogger(__name__)

_Task = tuple[Path, Page, Path | None]  # the last is where to draw


def survey(
    client: DetectionClient, paths: Iterable[Path], images: Images, settings: DetectionSettings
) -> Iterator[Result]:
    """A result for each page that can be read, in order. `paths` are those of `images`."""
    classes = settings.class_numbers(client.class_names(settings.model))
    pictures = PictureNames(images, settings.draw) if settings.draw else None
    in_flight = 2 if settings.model == TILED_MODEL else images_in_flight(client, settings.model)

    def examine(task: _Task) -> Result | None:
        path, page, picture = task
        name = f"{path}, page {page.number} of {page.count}" if page.count > 1 else path
        try:
            found = search(client, page, settings)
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

    return filter(None, in_order(examine, _tasks(paths, pictures), in_flight))


def _tasks(paths: Iterable[Path], pictures: PictureNames | None) -> Iterator[_Task]:
    for path in paths:
        try:
            file = read_file(path)
        except (InputError, OSError) as error:
            logger.warning("skipped %s: %s", path, getattr(error, "strerror", error))
            continue
        for page in pages_of(file, str(path)):
            yield path, page, pictures.take(path, page.number) if pictures else None
