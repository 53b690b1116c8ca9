"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column, Table
from rich.text import Text

from ensembay.base.files import require_writable
from ensembay.build.options import BuildOptions
from ensembay.cli import detection, options, terminal
from ensembay.errors import InputError
from ensembay.vision.settings import DetectionSettings
from ensembay.yolo.boxes import DEFAULT_IOU

app = typer.Typer()

_CONFIDENCE = 0.001  # mAP ranks every guess, and a higher threshold cuts its curve short


@app.command()
@detection.with_build_options
def evaluate(
    settings: BuildOptions,
    paths: Annotated[list[Path], detection.paths_argument(help="Images, and folders of them.")],
    truth: Annotated[
        Path, typer.Option(exists=True, help="Their labels: COCO JSON, or a folder of YOLO text.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .json file for the figures.")
    ] = None,
    classes: detection.Classes = None,
    confidence: detection.Confidence = _CONFIDENCE,
    iou: detection.Iou = DEFAULT_IOU,
    tiled: detection.Tiled = False,
    model: detection.Model = None,
    url: options.Url = None,
) -> None:
    """Measure a served detector's mAP on labelled images."""
    from ensembay.vision.evaluation.job import evaluate_files

    name, target = detection.chosen_detector(settings, model, tiled, url)
    if output:
        require_writable(output, truth)
        if output.suffix.lower() != ".json":
            raise InputError(f"--output {output} would hold JSON", fix="end it in .json")
    job = DetectionSettings(name, confidence, iou, classes or ())
    with detection.progress_bars() as display:
        evaluation = evaluate_files(paths, truth, job, target, display)

    headers = "Images", "Objects", "mAP 50", "mAP 50-95"
    table = Table("Class", *(Column(header, justify="right") for header in headers))
    for score in (evaluation.overall, *evaluation.classes):
        counts = f"{score.images:,}", f"{score.objects:,}"
        figures = f"{score.map50:.3f}", f"{score.map50_95:.3f}"
        table.add_row(Text(score.name), *counts, *figures, end_section=score is evaluation.overall)
    terminal.out.print(f"{name}, at confidence {confidence:g} and IoU {iou:g}")
    terminal.out.print(table)
    if output:
        evaluation.save(output)
        terminal.note(f"Wrote {output}")
