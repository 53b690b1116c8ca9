"""Write detections as JSON Lines, or as the COCO results that pycocotools scores."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from ensembay.errors import InputError
from ensembay.yolo import coco
from ensembay.yolo.client import Detections

Results = Iterable[tuple[Path, Detections]]
Writer = Callable[[TextIO, Results, Sequence[str]], None]


def write_json_lines(file: TextIO, results: Results, class_names: Sequence[str]) -> None:
    """One line for each image, also for one in which nothing was found."""
    for path, found in results:
        objects = [
            {"box": _rounded(box), "score": round(score, 5), "class": number, "name": name}
            for box, score, number, name in _objects(found)
        ]
        file.write(json.dumps({"image": str(path), "detections": objects}) + "\n")


def write_coco(file: TextIO, results: Results, class_names: Sequence[str]) -> None:
    """An image's id is its file's stem. Classes other than COCO's keep their own numbers."""
    ids = coco.CATEGORY_IDS if list(class_names) == coco.NAMES else range(len(class_names))
    sources: dict[int | str, Path] = {}
    separator = "\n"
    file.write("[")
    for path, found in results:
        image_id = int(path.stem) if path.stem.isdecimal() else path.stem
        if sources.setdefault(image_id, path) != path:
            raise InputError(f"{sources[image_id]} and {path} would share a COCO id; write .jsonl")
        for (x1, y1, x2, y2), score, number, _ in _objects(found):
            entry = {"image_id": image_id, "category_id": ids[number], "score": round(score, 5)}
            file.write(
                separator + json.dumps(entry | {"bbox": _rounded([x1, y1, x2 - x1, y2 - y1])})
            )
            separator = ",\n"
    file.write("\n]\n")


def writer_for(path: Path | None) -> Writer:
    writers = {".jsonl": write_json_lines, ".json": write_coco}
    ending = path.suffix.lower() if path else ".jsonl"
    if ending not in writers:
        raise InputError(f"end {path} in .jsonl for JSON Lines, or in .json for COCO results")
    return writers[ending]


def _objects(found: Detections) -> Iterable[tuple[list[float], float, int, str]]:
    columns = found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), found.names
    return zip(*columns, strict=True)


def _rounded(box: list[float]) -> list[float]:
    return [round(value, 2) for value in box]
