"""The `detect` command."""

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.files import require_writable, whole_file
from ensembay.base.words import counted, suggestion
from ensembay.build.options import BuildOptions
from ensembay.cli import options, terminal
from ensembay.errors import InputError
from ensembay.server.target import Target
from ensembay.vision import results
from ensembay.vision.client import DETECT_MODEL, TILED_MODEL, DetectionClient, images_in_flight
from ensembay.vision.folders import Images, PictureNames, find_images
from ensembay.vision.survey import survey
from ensembay.yolo.boxes import DEFAULT_CONFIDENCE, DEFAULT_IOU

app = typer.Typer()


def _present(paths: list[Path]) -> list[Path]:
    """A mistyped path is refused. A broken link or a locked file is only one bad file of many."""
    for path in paths:
        if not os.path.lexists(path):
            raise typer.BadParameter(f"Path {str(path)!r} does not exist.")
    return paths


@app.command()
@options.with_build_options("weights", "yolo", "image_size", "device", "precision")
def detect(
    settings: BuildOptions,
    paths: Annotated[
        list[Path],
        typer.Argument(readable=False, callback=_present, help="Images, and folders of them."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .jsonl file, or a .json file for COCO results.",
            show_default="JSON Lines on standard output",
        ),
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder for labelled pictures.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option(help="Keep only these: names or numbers, with commas.")
    ] = None,
    confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Keep the objects that score above this.")
    ] = DEFAULT_CONFIDENCE,
    iou: Annotated[
        float, typer.Option(min=0, max=1, help="Boxes that overlap by more are one object.")
    ] = DEFAULT_IOU,
    tiled: Annotated[
        bool, typer.Option("--tiled", help="Search large images in tiles, at full resolution.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(help="A served detector.", show_default=DETECT_MODEL)
    ] = None,
    url: options.Url = None,
) -> None:
    """Find the objects in images."""
    write = results.writer_for(output)
    name = model or (TILED_MODEL if tiled else DETECT_MODEL)
    if tiled and name != TILED_MODEL:
        raise InputError(f"--tiled means --model {TILED_MODEL}, not {name}; give one of the two")
    if draw:
        require_writable(draw / "picture.jpg")
        if output and draw.absolute().is_relative_to(output.absolute()):
            raise InputError(f"--output {output} is a file, so --draw {draw} cannot be a folder")
    images = find_images(paths, draw)
    _tell_what_is_left(images)
    if not images.names:
        raise InputError(f"there are no images in {', '.join(map(str, paths))}")
    pictures = PictureNames(images, draw) if draw else None

    with ExitStack() as stack:
        partial = stack.enter_context(whole_file(output)) if output else None
        file = stack.enter_context(partial.open("w", encoding="utf-8")) if partial else sys.stdout
        address = stack.enter_context(Target(url, settings).serving([name]))
        client = stack.enter_context(DetectionClient(address))
        class_names = client.class_names(name)
        wanted = _class_numbers(classes or (), class_names)
        search = functools.partial(client.detect_page, confidence=confidence, iou=iou, model=name)
        in_flight = 2 if name == TILED_MODEL else images_in_flight(client, name)
        with terminal.progress_bar() as bar:
            files = bar.track(list(images.names), description="images")
            found = survey(files, search, wanted, pictures, in_flight)
            write(file, _counted(found, len(images.names)), class_names)
    for written in filter(None, (output, draw)):
        terminal.note(f"Wrote {written}")


def _tell_what_is_left(images: Images) -> None:
    for reason, paths in images.left.items():
        shown = ", ".join(map(str, paths[:3])) + (", ..." if paths[3:] else "")
        terminal.warn(f"ignored {counted(len(paths), 'entry', 'entries')} {reason}: {shown}")


def _counted(found: Iterable[results.Result], total: int) -> Iterator[results.Result]:
    read, pages, objects = set(), 0, 0
    for result in found:
        read.add(result.path)
        pages, objects = pages + 1, objects + len(result.found)
        yield result
    if not read:
        raise InputError("no image could be read")
    in_pages = f", which have {pages:,} pages" if pages > len(read) else ""
    terminal.note(f"Found {objects:,} objects in {len(read):,} of {total:,} images{in_pages}.")


def _class_numbers(texts: Sequence[str], names: Sequence[str]) -> set[int]:
    numbers = {str(number): number for number in range(len(names))}
    numbers |= {name.lower(): number for number, name in enumerate(names)}
    wanted = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    if texts and not wanted:
        raise InputError("--classes names no class; leave it out to keep all")
    for word in wanted:
        if word.lower() not in numbers:
            raise InputError(f"the model has no class {word!r}; {suggestion(word, names)}")
    return {numbers[word.lower()] for word in wanted}
