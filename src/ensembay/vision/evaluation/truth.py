"""Ground truth, whichever file it came from, and its pairing with images and a model's classes."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ensembay.base.words import counted
from ensembay.errors import InputError
from ensembay.vision.folders import Images, few

logger = logging.getLogger(__name__)

_Parts = tuple[str, ...]


@dataclass(frozen=True)
class Labels:
    """One image's objects."""

    boxes: np.ndarray  # float [N, 4]: left, top, width, height
    classes: np.ndarray  # int [N], in the truth's own numbers
    crowds: np.ndarray  # bool [N]: regions in which a detection is neither right nor wrong
    size: tuple[float, float] | None = None  # of the image that was labelled, if it is stated


@dataclass(frozen=True)
class Truth:
    images: dict[Path, Labels]  # those to be scored
    names: dict[int, str] | None  # None if the numbers are the model's own
    in_fractions: bool = False  # of the upright image, and not in pixels

    def model_classes(self, model: Sequence[str]) -> dict[int, int]:
        """The model's number for each of ours that has objects. The rest is logged."""
        used = np.concatenate([labels.classes for labels in self.images.values()])
        counts = dict(
            zip(*(part.tolist() for part in np.unique(used, return_counts=True)), strict=True)
        )
        if not counts:
            raise InputError("the labels of these images hold no objects")
        if self.names is None:
            if (most := max(counts)) >= len(model):
                path = next(p for p, labels in self.images.items() if most in labels.classes)
                raise InputError(
                    f"{path} has a label of class {most}, but the model's end at {len(model) - 1}",
                    fix="name the labels' classes in a classes.txt beside them, one on each line",
                )
            return {number: number for number in counts}
        plain, numbers = [_plain(name) for name in model], {}
        for number in counts:
            name = _plain(self.names[number])
            if plain.count(name) > 1:
                raise InputError(f"the model has several classes named {self.names[number]!r}")
            if name in plain:
                numbers[number] = plain.index(name)
        unknown = [self.names[number] for number in counts if number not in numbers]
        if not numbers:
            raise InputError(
                f"the labels' classes ({few(unknown)}) are none of the model's ({few(model)})",
                fix="classes are matched by name",
            )
        if unknown:
            objects = counted(sum(counts[n] for n in counts if n not in numbers), "object")
            message = "left out %s of classes that the model lacks: %s"
            logger.warning(message, objects, ", ".join(unknown))
        return numbers


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())


def pair(images: Images, names: Sequence[str], source: Path) -> dict[Path, int]:
    """For each image that is labelled, its place in `names`. Names without an image are logged.

    A name is the end of an image's path, with or without its file ending. The longest is taken.
    """
    keys = [_parts(name) for name in names]
    pairs = _pairs(images, keys, names)
    if not pairs and keys:  # the labels may name the folder that the images were in before
        shared = len(os.path.commonprefix([key[:-1] for key in keys]))  # noqa: RUF071
        pairs = _pairs(images, [key[shared:] for key in keys], names)
    if not pairs:
        raise InputError(
            f"{source} labels none of these images: it has {few(names) or 'no labels'}, and they "
            f"are {few(list(images.names.values()))}"
        )
    if spare := [names[row] for row in sorted(set(range(len(names))) - set(pairs.values()))]:
        message = "left out the labels of %s not found: %s"
        logger.warning(
            message, counted(len(spare), "image that was", "images that were"), few(spare)
        )
    return pairs


def _parts(name: str) -> _Parts:
    """YOLO's data sets mirror `images/` in `labels/`."""
    *folders, file = PurePosixPath(name.replace("\\", "/")).parts or ("",)
    return *("images" if folder == "labels" else folder for folder in folders), file


def _pairs(images: Images, keys: list[_Parts], names: Sequence[str]) -> dict[Path, int]:
    rows, claims = defaultdict(list), defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    for path, below in images.names.items():
        *folders, _ = _parts(os.path.abspath(path))  # noqa: PTH100 (a link keeps its name)
        ends = (
            (*folders[n:], file) for n in range(len(folders) + 1) for file in (path.name, path.stem)
        )
        if end := next((end for end in ends if end in rows), None):
            if len(rows[end]) > 1:
                raise InputError(
                    f"{path} is labelled twice, as {few([names[r] for r in rows[end]])}"
                )
            claims[rows[end][0]].append((len(end) < len(below.parts), path))
    pairs = {}
    for row, rivals in claims.items():
        (is_partial, best), *others = sorted(rivals)  # a whole path goes before the end of one
        if others and others[0][0] == is_partial:
            raise InputError(
                f"the labels of {names[row]} fit both {best} and {others[0][1]}",
                fix="rename one, or leave it out",
            )
        pairs[best] = row
    return pairs
