"""The `detect` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ensembay.build.options import BuildOptions
from ensembay.cli import detection, options, terminal
from ensembay.vision.job import detect_files
from ensembay.vision.settings import DetectionSettings
from ensembay.yolo.boxes import DEFAULT_CONFIDENCE, DEFAULT_IOU

app = typer.Typer()


@app.command()
@detection.with_build_options
def detect(
    settings: BuildOptions,
    paths: Annotated[
        list[Path], detection.paths_argument(help="Images, videos, and folders of them.")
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
        Path | None,
        typer.Option(file_okay=False, help="A folder for labelled pictures and videos."),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="A folder for YOLO text: a file for each image."),
    ] = None,
    stride: Annotated[
        int, typer.Option(min=1, metavar="N", help="Search every Nth frame of a video.")
    ] = 1,
    classes: detection.Classes = None,
    confidence: detection.Confidence = DEFAULT_CONFIDENCE,
    iou: detection.Iou = DEFAULT_IOU,
    tiled: detection.Tiled = False,
    model: detection.Model = None,
    url: options.Url = None,
) -> None:
    """Find the objects in images and videos."""
    name, target = detection.chosen_detector(settings, model, tiled, url)
    job = DetectionSettings(name, confidence, iou, classes or (), draw, labels, stride)
    lines = output or sys.stdout  # a bar puts a stand-in there
    with detection.progress_bars() as display:
        detect_files(paths, lines, job, target, display)
    for written in filter(None, (output, draw, labels)):
        terminal.note(f"Wrote {written}")
