"""Write a library and report on it, for the commands `library` and `predict`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.files import require_writable
from ensembay.base.memory import limit_heaps
from ensembay.base.parts.spans import Share
from ensembay.base.words import pluralize
from ensembay.build.devices.machine import available_cores
from ensembay.cli import shares, terminal
from ensembay.proteomics import formats
from ensembay.proteomics.client import DEFAULT_IRT_MODEL, MODIFIED_IRT_MODEL
from ensembay.proteomics.job import LibraryJob
from ensembay.proteomics.library import LibraryBatch, OnRefusal
from ensembay.proteomics.precursors import DEFAULT_CHARGES, PrecursorSource

CHARGES = ",".join(map(str, DEFAULT_CHARGES))

Output = Annotated[
    Path,
    typer.Option("--output", "-o", help=f"The library. It ends in {', '.join(formats.FORMATS)}."),
]
IrtModel = Annotated[
    str | None,
    typer.Option(
        help="The retention model.",
        show_default=f"{DEFAULT_IRT_MODEL}, or {MODIFIED_IRT_MODEL} for what that lacks",
    ),
]
Top = Annotated[
    int | None, typer.Option(help="Keep each spectrum's N strongest peaks.", show_default="all")
]
MinIntensity = Annotated[float, typer.Option(help="Drop weaker peaks. The base peak is 1.")]
Mobility = Annotated[bool, typer.Option("--mobility", help="Predict 1/K0, for a timsTOF.")]


def require_output(output: Path, source: Path) -> None:
    """Refuse a bad output before the input is read."""
    formats.format_for(output)
    require_writable(output, source)


def write(
    job: LibraryJob,
    precursors: PrecursorSource,
    output: Path,
    origin: Mapping[str, object],
    on_refusal: OnRefusal,
    share: Share | None,
    rows_with_energy: int = 0,
) -> None:
    """Write the library, or only keep a share of its predictions."""
    limit_heaps(available_cores())  # saves a third of the memory when the networks run here
    models = job.models_for(precursors)
    if models.notice:
        terminal.note(models.notice)
    for warning in job.warnings(rows_with_energy):
        terminal.warn(warning)
    if share:
        with terminal.progress_bar() as bar:
            task = bar.add_task("precursors", total=None)

            def show(done: int, total: int) -> None:
                bar.update(task, completed=done, total=total)

            total = job.predict_share(models, precursors, output, share, on_refusal, show)
        shares.report_share(share, pluralize(total, "precursor"), output)
        return
    written, approximate = 0, 0
    with terminal.progress_bar() as bar:
        task = bar.add_task("precursors", total=len(precursors))

        def count(batch: LibraryBatch) -> None:
            nonlocal written, approximate
            written += len(batch.precursors)
            approximate += int(batch.approximate.sum())
            bar.update(task, completed=written)

        provenance = job.write(
            models, precursors, output, origin, on_refusal, count, keeps_parts=True
        )
    terminal.out.print(
        f"Wrote {pluralize(written, 'precursor')} to {output}, by {provenance.predicted_by}"
    )
    if calibrated := provenance.settings["calibrated"]:
        terminal.note(f"Calibrated to your run: {calibrated}.")
    if approximate:
        terminal.note(
            f"Marked {approximate:,} as approximate: exact m/z, with the predictions for the "
            "peptide without the modifications that a network lacks."
        )
