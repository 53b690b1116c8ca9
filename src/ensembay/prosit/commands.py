"""The commands that write spectral libraries."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay import options, terminal
from ensembay.errors import InputError
from ensembay.files import whole_file
from ensembay.prosit import formats
from ensembay.prosit.client import PeptideClient
from ensembay.prosit.formats.provenance import Provenance
from ensembay.prosit.library import PeakFilter, predict_batches
from ensembay.prosit.model_choice import choose_models
from ensembay.prosit.precursors import TableReading
from ensembay.prosit.skipped import skipped_rows
from ensembay.prosit.tables import read_rows
from ensembay.repository.options import BuildOptions
from ensembay.target import Target

app = typer.Typer()


@app.command()
@options.with_build_options("weights")
def predict(
    settings: BuildOptions,
    table: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    output: Annotated[Path, typer.Option("--output", "-o")],
    model: str | None = None,
    irt_model: str | None = None,
    url: options.Url = None,
) -> None:
    """Predict a spectral library for the peptides of a table."""
    writer = formats.writer_for(output)
    with skipped_rows(output) as skipped:
        precursors = TableReading().collect(read_rows(table, {}), skipped.add)
    if skipped.count:
        terminal.warn(f"skipped {skipped.count} rows, listed in {skipped.path}; {skipped.first}")
    if not precursors:
        raise InputError(f"{table} holds no peptide that can be predicted")
    target = Target(url, settings)
    models = choose_models(target, model, irt_model)
    if models.fallback_warning:
        terminal.alarm("Not Prosit", models.fallback_warning)
    with (
        target.serving(models.names) as address,
        PeptideClient(address) as client,
        whole_file(output) as partial,
        partial.open("wb") as file,
    ):
        batches = predict_batches(client, models, precursors, PeakFilter())
        writer(file, batches, Provenance(output.name, models))
    terminal.out.print(f"Wrote {len(precursors):,} precursors to {output}")
