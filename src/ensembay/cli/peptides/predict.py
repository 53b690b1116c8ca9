"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.words import counted
from ensembay.build.options import BuildOptions
from ensembay.chemistry.rules import FixedModifications
from ensembay.cli import options, terminal
from ensembay.cli.peptides import shared, writing
from ensembay.errors import InputError
from ensembay.proteomics.inputs.cells import parse_energy
from ensembay.proteomics.inputs.tables import Row, read_rows
from ensembay.proteomics.job import LibraryJob
from ensembay.proteomics.library import (
    DEFAULT_MIN_INTENSITY,
    PeakFilter,
)
from ensembay.proteomics.precursors import DEFAULT_ENERGY
from ensembay.proteomics.reading import TableReading
from ensembay.proteomics.skipped import skipped_rows
from ensembay.server.target import Target

app = typer.Typer()

Column = Annotated[
    str | None, typer.Option(rich_help_panel="Columns", show_default="found by its name")
]


@app.command()
@shared.with_server_options
def predict(
    settings: BuildOptions,
    context: typer.Context,
    table: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A table or list of peptides: text, .gz or .parquet."
        ),
    ],
    output: writing.Output,
    charges: Annotated[
        str | None, typer.Option(help="For rows without a charge.", show_default=writing.CHARGES)
    ] = None,
    collision_energy: Annotated[
        str | None, typer.Option(help="For rows without one.", show_default=f"{DEFAULT_ENERGY:g}")
    ] = None,
    carbamidomethyl: shared.Carbamidomethyl = True,
    fixed_mod: shared.FixedMod = None,
    approximate: shared.Approximate = False,
    mobility: writing.Mobility = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on a row that cannot be predicted.")
    ] = False,
    top: writing.Top = None,
    min_intensity: writing.MinIntensity = DEFAULT_MIN_INTENSITY,
    peptide_column: Column = None,
    charge_column: Column = None,
    energy_column: Column = None,
    protein_column: Column = None,
    gene_column: Column = None,
    model: shared.Model = None,
    irt_model: writing.IrtModel = None,
    url: options.Url = None,
) -> None:
    """Predict a spectral library for the peptides of a table or a search result."""
    job = LibraryJob(
        target=Target(url, settings),
        model=model,
        irt_model=irt_model,
        peaks=PeakFilter(top, min_intensity),
        approximate=approximate,
        mobility=mobility,
        energy_option=shared.energy_option(context),
    )
    writing.require_output(output, table)
    reading = TableReading(
        shared.parse_charges(charges or writing.CHARGES),
        parse_energy(collision_energy) if collision_energy else DEFAULT_ENERGY,
        FixedModifications(fixed_mod or (), carbamidomethyl),
        approximate,
    )
    columns = {"peptide": peptide_column, "charge": charge_column, "energy": energy_column}
    columns |= {"protein": protein_column, "gene": gene_column}
    rows = read_rows(table, {kind: name for kind, name in columns.items() if name})

    def refuse(row: Row, reason: str) -> None:
        raise InputError(f"{table}, line {row.line}: {reason}")

    with skipped_rows(output) as skipped, terminal.progress_bar() as bar:
        tracked = bar.track(rows, description="rows read")
        precursors = reading.collect(tracked, refuse if strict else skipped.add)
    if skipped.count:
        count = counted(skipped.count, "row")
        terminal.warn(f"skipped {count}, listed in {skipped.path}. The first is {skipped.first}")
    if not precursors:
        raise InputError(f"{table} holds no peptide that can be predicted")

    listed = ", ".join(map(str, reading.charges))
    _explain_default("charges", charges, listed, reading.rows_without_charge)
    _explain_default(
        "collision-energy", collision_energy, f"{reading.energy:g}", reading.rows_without_energy
    )
    origin = {"source": table.name, "carbamidomethyl": carbamidomethyl, "fixed_mods": reading.fixed}
    writing.write(job, precursors, output, origin, lambda *refusal: terminal.warn(refusal[2]))


def _explain_default(option: str, given: str | None, value: str, rows: int) -> None:
    if given and not rows:
        terminal.warn(f"--{option} was not used, because every row gives its own")
    elif rows and not given:
        what = option.replace("-", " ")
        terminal.note(f"Assuming {what} {value} for {counted(rows, 'row')}; see --{option}.")
