"""Find the images under the paths that a user names, and a place for each one's picture."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ensembay.errors import InputError

_ENDINGS = {f".{e}" for e in "jpg jpeg jfif png webp tif tiff bmp gif ppm pgm".split()}  # noqa: SIM905


@dataclass
class Images:
    names: dict[Path, Path] = field(default_factory=dict)  # each path, and its part below a folder
    ignored: list[Path] = field(default_factory=list)  # files in folders, by their ending


def find_images(paths: Iterable[Path], draw: Path | None) -> Images:
    """A file that is named is always tried. Hidden files and the `draw` folder are left out."""
    images = Images()
    for path in paths:
        if draw and draw.resolve() == (path if path.is_dir() else path.parent).resolve():
            raise InputError(f"--draw {draw} would write among the images; choose another folder")
        if not path.is_dir():
            images.names.setdefault(path, Path(path.name))
            continue
        drawn = draw.resolve() if draw and draw.resolve().is_relative_to(path.resolve()) else None
        for file in sorted(path.rglob("*")):
            name = file.relative_to(path)
            is_hidden = any(part.startswith(".") for part in name.parts)
            if file.is_dir() or is_hidden or (drawn and file.resolve().is_relative_to(drawn)):
                continue
            if file.suffix.lower() in _ENDINGS:
                images.names.setdefault(file, name)
            else:
                images.ignored.append(file)
    return images


def picture_paths(images: Images, folder: Path) -> dict[Path, Path]:
    """`a/b.png` is drawn as `folder/a/b.boxes.jpg`, with a number where two would collide."""
    pictures, taken = {}, set()
    for path, name in images.names.items():
        picture, number = folder / name.with_suffix(".boxes.jpg"), 1
        while picture in taken:
            number += 1
            picture = folder / name.with_suffix(f".{number}.boxes.jpg")
        taken.add(picture)
        pictures[path] = picture
    return pictures
