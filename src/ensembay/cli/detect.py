"""The `detect` command."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ensembay.build.options import BuildOptions
from ensembay.cli import options, terminal
from ensembay.errors import InputError
from ensembay.server.target import Target
from ensembay.vision.job import detect_files
from ensembay.vision.settings import DETECT_MODEL, TILED_MODEL, DetectionSettings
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
    name = model or (TILED_MODEL if tiled else DETECT_MODEL)
    if tiled and name != TILED_MODEL:
        raise InputError(
            f"--tiled means --model {TILED_MODEL}, not {name}", fix="give one of the two"
        )
    job = DetectionSettings(name, confidence, iou, classes or (), draw)
    detect_files(paths, output or sys.stdout, job, Target(url, settings), _with_bar)
    for written in filter(None, (output, draw)):
        terminal.note(f"Wrote {written}")


@contextmanager
def _with_bar(files: list[Path]) -> Iterator[Iterable[Path]]:
    with terminal.progress_bar() as bar:
        yield bar.track(files, description="images")
