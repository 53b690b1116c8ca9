"""Read ground truth from COCO's JSON."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ensembay.base.words import counted
from ensembay.errors import InputError
from ensembay.vision.evaluation.truth import Labels, Truth, pair
from ensembay.vision.folders import Images, few

logger = logging.getLogger(__name__)

_PARTS = ("images", "annotations", "categories")


def read_coco(path: Path, images: Images) -> Truth:
    """An image that the file does not list is left out, as nobody may have looked at it."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is not JSON ({error})",
            fix="--truth takes COCO's JSON or a folder of YOLO text",
        ) from error
    if not isinstance(content, dict) or not all(isinstance(content.get(p), list) for p in _PARTS):
        raise InputError(f"{path} is not COCO's ground truth, which lists {', '.join(_PARTS)}")
    try:
        files, labels, names = _contents(content)
    except KeyError as error:
        raise InputError(f"{path}: an entry has no {error}") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
    pairs = pair(images, files, path)
    if spare := [image for image in images.names if image not in pairs]:
        message = "left out %s that %s does not list: %s"
        logger.warning(message, counted(len(spare), "image"), path, few(spare))
    return Truth({image: labels[pairs[image]] for image in images.names if image in pairs}, names)


def _contents(content: Any) -> tuple[list[str], list[Labels], dict[int, str]]:
    """Ids are compared as text, as tools write them both ways."""
    image_rows, numbers = _rows(content, "images"), _rows(content, "categories")
    objects = defaultdict(list)
    for place, entry in enumerate(content["annotations"], 1):
        for field, known in ("image_id", image_rows), ("category_id", numbers):
            if str(entry[field]) not in known:
                raise InputError(f"annotation {place} has the unlisted {field} {entry[field]!r}")
        box = np.array(entry["bbox"], float)
        if box.shape != (4,) or not np.isfinite(box).all() or min(box[2:]) < 0:
            raise InputError(f"annotation {place} has the bbox {entry['bbox']}, not x, y, w and h")
        row = [*box, numbers[str(entry["category_id"])], int(entry.get("iscrowd") or 0)]
        objects[str(entry["image_id"])].append(row)
    labels = []
    for image in content["images"]:
        rows = np.reshape(objects[str(image["id"])], (-1, 6))
        width, height = (float(image.get(side) or 0) for side in ("width", "height"))
        size = (width, height) if width and height else None
        labels.append(Labels(rows[:, :4], rows[:, 4].astype(int), rows[:, 5] > 0, size))
    names = {row: str(category["name"]) for row, category in enumerate(content["categories"])}
    return [str(image["file_name"]) for image in content["images"]], labels, names


def _rows(content: Any, part: str) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, entry in enumerate(content[part]):
        if rows.setdefault(str(entry["id"]), row) != row:
            raise InputError(f"two {part} have the id {entry['id']!r}")
    return rows
