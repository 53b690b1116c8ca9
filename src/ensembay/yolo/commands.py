"""The `detect` command."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ensembay import options, terminal
from ensembay.concurrency import in_order
from ensembay.errors import InputError
from ensembay.files import whole_file
from ensembay.repository.config import suggestion
from ensembay.repository.options import BuildOptions
from ensembay.target import Target
from ensembay.yolo import results
from ensembay.yolo.boxes import DEFAULT_CONFIDENCE, DEFAULT_IOU, MAX_DETECTIONS
from ensembay.yolo.client import (
    DETECT_MODEL,
    TILED_MODEL,
    DetectionClient,
    Detections,
    images_in_flight,
)
from ensembay.yolo.drawing import draw_detections
from ensembay.yolo.folders import find_images, picture_paths

app = typer.Typer()


@app.command()
@options.with_build_options("weights", "yolo", "image_size", "device", "precision")
def detect(
    settings: BuildOptions,
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Images, and folders of them.")],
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
    model: Annotated[str | None, typer.Option(show_default=DETECT_MODEL)] = None,
    url: options.Url = None,
) -> None:
    """Find the objects in images."""
    write = results.writer_for(output)
    name = model or (TILED_MODEL if tiled else DETECT_MODEL)
    images = find_images(paths, draw)
    if ignored := images.ignored:
        shown = ", ".join(map(str, ignored[:3])) + (", ..." if ignored[3:] else "")
        terminal.warn(f"ignored {len(ignored):,} files without an image's ending: {shown}")
    if not images.names:
        raise InputError(f"there are no images in {', '.join(map(str, paths))}")
    pictures = picture_paths(images, draw) if draw else {}

    with ExitStack() as stack:
        partial = stack.enter_context(whole_file(output)) if output else None
        file = stack.enter_context(partial.open("w", encoding="utf-8")) if partial else sys.stdout
        address = stack.enter_context(Target(url, settings).serving([name]))
        client = stack.enter_context(DetectionClient(address))
        class_names = client.class_names(name)
        wanted = _class_numbers(classes or (), class_names)

        def examine(path: Path) -> Detections:
            found = client.detect(path, confidence=confidence, iou=iou, model=name)
            if len(found) == MAX_DETECTIONS:
                terminal.warn(f"{path} may hold more than the {MAX_DETECTIONS} objects reported")
            found = found.only(wanted) if wanted else found
            if draw:
                draw_detections(path, found, pictures[path])
            return found

        in_flight = 2 if tiled else images_in_flight(client, name)
        write(file, _each(examine, list(images.names), in_flight), class_names)
    for written in filter(None, (output, draw)):
        terminal.note(f"Wrote {written}")


def _each(
    examine: Callable[[Path], Detections], paths: list[Path], in_flight: int
) -> Iterator[tuple[Path, Detections]]:
    """Examine every image, in order. A bad file is named and skipped."""

    def attempt(path: Path) -> Detections | Exception:
        try:
            path.open("rb").close()
        except OSError as error:
            return error
        try:
            return examine(path)
        except InputError as error:
            return error

    read = objects = 0
    with terminal.progress_bar() as bar:
        outcomes = zip(paths, in_order(attempt, paths, in_flight), strict=True)
        for path, outcome in bar.track(outcomes, len(paths), description="images"):
            if isinstance(outcome, Exception):
                terminal.warn(f"skipped {path}: {outcome}")
            else:
                read, objects = read + 1, objects + len(outcome)
                yield path, outcome
    if not read:
        raise InputError("no image could be read")
    terminal.note(f"Found {objects:,} objects in {read:,} of {len(paths):,} images.")


def _class_numbers(texts: Sequence[str], names: Sequence[str]) -> set[int]:
    numbers = {str(number): number for number in range(len(names))}
    numbers |= {name.lower(): number for number, name in enumerate(names)}
    wanted = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    for word in wanted:
        if word.lower() not in numbers:
            raise InputError(f"the model has no class {word!r}; {suggestion(word, names)}")
    return {numbers[word.lower()] for word in wanted}
