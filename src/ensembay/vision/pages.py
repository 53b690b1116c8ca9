"""Turn a user's file into what the server takes: one image at a time, with no range in doubt."""

import io
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ensembay.errors import InputError
from ensembay.yolo.decoding import LARGE_PIXELS, MAX_BYTES, ImageFile, require_size

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Page:
    content: bytes | InputError  # an image file, or why this page has none
    number: int = 1
    count: int = 1  # of the file's pages


def read_file(path: Path) -> bytes:
    """A pipe that no one writes to is empty, and an endless one is cut off past the limit."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        status = os.fstat(file.fileno())
        require_size(status.st_size)
        return file.read() if status.st_size else file.read(MAX_BYTES + 1)


def pages_of(file: bytes, name: str) -> Iterator[Page]:
    """An ordinary file goes as it is. A range that had to be guessed is logged."""
    try:
        image = ImageFile(file)
    except InputError:  # the server judges it, as its model may read other formats
        yield Page(file)
        return
    if image.page_count == 1 and not image.is_deep:
        yield Page(file)
        return
    told = None
    for index in range(image.page_count):
        try:
            pixels, guess = image.read(index)
        except InputError as error:
            yield Page(error, index + 1, image.page_count)
            continue
        if guess and guess != told:
            where = f"{name}, page {index + 1}" if image.page_count > 1 else name
            logger.warning("%s: %s; it was read so", where, told := guess)
        yield Page(_encoded(pixels), index + 1, image.page_count)


def _encoded(pixels: np.ndarray) -> bytes:
    file, is_large = io.BytesIO(), pixels.size > 3 * LARGE_PIXELS
    Image.fromarray(pixels).save(file, "PNG" if is_large else "PPM", compress_level=1)
    return file.getvalue()
