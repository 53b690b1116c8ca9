"""Bring labelled boxes into the pixels of the upright image, where detections are."""

import logging
from pathlib import Path

import numpy as np

from ensembay.base.words import counted
from ensembay.errors import InputError
from ensembay.vision.evaluation.truth import Truth
from ensembay.vision.folders import few
from ensembay.vision.pages import Size

logger = logging.getLogger(__name__)


def require_size(truth: Truth, path: Path, size: Size | None) -> Size:
    """Refuse labels that were made on another version of the image."""
    if size is None:
        raise InputError(f"the size of {path} cannot be read", fix="save it as JPEG or PNG")
    stated = truth.images[path].size
    if stated and stated not in (size[:2], _stored(size)):
        raise InputError(
            f"{path} is {size.width} x {size.height}, but its labels are for "
            f"{stated[0]:g} x {stated[1]:g}",
            fix="use the images that were labelled",
        )
    return size


def upright_boxes(truth: Truth, sizes: dict[Path, Size]) -> dict[Path, np.ndarray]:
    """Some tools label an image as it is shown, and others as it is stored.

    Where EXIF swaps the sides, the stated size tells which. The rest is taken to be like those.
    """
    if truth.in_fractions:
        return {path: truth.images[path].boxes * (size[:2] * 2) for path, size in sizes.items()}
    turned = [path for path, size in sizes.items() if size.orientation > 1]
    is_stored = {
        path: stated != sizes[path][:2]
        for path in turned
        if (stated := truth.images[path].size) and _stored(sizes[path]) != sizes[path][:2]
    }
    if untold := [path for path in turned if path not in is_stored]:
        guess = bool(is_stored) and all(is_stored.values())
        message = "took the labels of %s that EXIF turns to be for the pixels as %s: %s"
        how = "stored" if guess else "shown"
        logger.warning(message, counted(len(untold), "image"), how, few(untold))
        is_stored |= dict.fromkeys(untold, guess)
    boxes = {path: truth.images[path].boxes for path in sizes}
    if stored := [path for path in turned if is_stored[path]]:
        logger.info("Turned the labels of %s upright, by EXIF.", counted(len(stored), "image"))
    return boxes | {path: _turned(boxes[path], sizes[path]) for path in stored}


def _stored(size: Size) -> tuple[int, int]:
    return (size.height, size.width) if size.orientation > 4 else (size.width, size.height)


def _turned(boxes: np.ndarray, size: Size) -> np.ndarray:
    left, top, width, height = boxes.T[[1, 0, 3, 2]] if size.orientation > 4 else boxes.T
    if size.orientation in (2, 3, 6, 7):
        left = size.width - left - width
    if size.orientation in (3, 4, 7, 8):
        top = size.height - top - height
    return np.column_stack([left, top, width, height])
