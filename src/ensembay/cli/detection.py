"""The options and progress bars that `detect` and `evaluate` share."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.progress import Advance, Display
from ensembay.build.options import BuildOptions
from ensembay.cli import options, terminal
from ensembay.errors import InputError
from ensembay.server.target import Target
from ensembay.vision.settings import DETECT_MODEL, TILED_MODEL


def _present(paths: list[Path]) -> list[Path]:
    """A mistyped path is refused. A broken link or a locked file is only one bad file of many."""
    for path in paths:
        if not os.path.lexists(path):
            raise typer.BadParameter(f"Path {str(path)!r} does not exist.")
    return paths


paths_argument = functools.partial(typer.Argument, readable=False, callback=_present)
with_build_options = options.with_build_options(
    "weights", "yolo", "image_size", "device", "precision"
)

Classes = Annotated[
    list[str] | None, typer.Option(help="Keep only these: names or numbers, with commas.")
]
Confidence = Annotated[
    float, typer.Option(min=0, max=1, help="Keep the objects that score above this.")
]
Iou = Annotated[
    float, typer.Option(min=0, max=1, help="Boxes that overlap by more are one object.")
]
Tiled = Annotated[
    bool, typer.Option("--tiled", help="Search large images in tiles, at full resolution.")
]
Model = Annotated[str | None, typer.Option(help="A served detector.", show_default=DETECT_MODEL)]


def chosen_detector(
    settings: BuildOptions, model: str | None, tiled: bool, url: str | None
) -> tuple[str, Target]:
    """The model that these options mean, and the server that has it."""
    name = model or (TILED_MODEL if tiled else DETECT_MODEL)
    if tiled and name != TILED_MODEL:
        raise InputError(
            f"--tiled means --model {TILED_MODEL}, not {name}", fix="give one of the two"
        )
    return name, Target(url, settings)


@contextmanager
def progress_bars() -> Iterator[Display]:
    """Bars that may stand below each other. None is drawn before the first, or after the block."""
    bars = terminal.progress_bar()

    @contextmanager
    def display(label: str, total: int | None) -> Iterator[Advance]:
        bars.start()
        task = bars.add_task(label, total=total)
        try:
            yield functools.partial(bars.advance, task)
        finally:
            bars.remove_task(task)

    try:
        yield display
    finally:
        if bars.live.is_started:
            bars.stop()
