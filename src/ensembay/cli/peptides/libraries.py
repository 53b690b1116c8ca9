"""The commands that write spectral libraries."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.files import require_writable, whole_file
from ensembay.base.words import counted
from ensembay.build.options import BuildOptions
from ensembay.cli import options, terminal
from ensembay.cli.peptides import shared
from ensembay.errors import InputError
from ensembay.proteomics import formats
from ensembay.proteomics.client import DEFAULT_IRT_MODEL, PeptideClient
from ensembay.proteomics.digestion import Digestion, digest
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.inputs.proteins import read_proteins
from ensembay.proteomics.inputs.tables import Row, read_rows
from ensembay.proteomics.library import (
    DEFAULT_MIN_INTENSITY,
    LibraryBatch,
    PeakFilter,
    predict_batches,
)
from ensembay.proteomics.model_choice import choose_models
from ensembay.proteomics.precursors import (
    DEFAULT_CHARGES,
    DEFAULT_ENERGY,
    PrecursorSet,
    TableReading,
    parse_energy,
)
from ensembay.proteomics.skipped import skipped_rows
from ensembay.server.target import Target

app = typer.Typer()

_digest_option = functools.partial(typer.Option, rich_help_panel="Digestion")
_DEFAULT_CHARGES = ",".join(map(str, DEFAULT_CHARGES))

Output = Annotated[
    Path,
    typer.Option("--output", "-o", help=f"The library. It ends in {', '.join(formats.WRITERS)}."),
]
IrtModel = Annotated[
    str | None, typer.Option(help="The retention model.", show_default=DEFAULT_IRT_MODEL)
]
Top = Annotated[
    int | None, typer.Option(help="Keep each spectrum's N strongest peaks.", show_default="all")
]
MinIntensity = Annotated[float, typer.Option(help="Drop weaker peaks. The base peak is 1.")]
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
    output: Output,
    charges: Annotated[
        str | None, typer.Option(help="For rows without a charge.", show_default=_DEFAULT_CHARGES)
    ] = None,
    collision_energy: Annotated[
        str | None, typer.Option(help="For rows without one.", show_default=f"{DEFAULT_ENERGY:g}")
    ] = None,
    carbamidomethyl: shared.Carbamidomethyl = True,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on a row that cannot be predicted.")
    ] = False,
    top: Top = None,
    min_intensity: MinIntensity = DEFAULT_MIN_INTENSITY,
    peptide_column: Column = None,
    charge_column: Column = None,
    energy_column: Column = None,
    protein_column: Column = None,
    gene_column: Column = None,
    model: shared.Model = None,
    irt_model: IrtModel = None,
    url: options.Url = None,
) -> None:
    """Predict a spectral library for the peptides of a table or a search result."""
    peaks, energy_flags = PeakFilter(top, min_intensity), shared.energy_flags(context)
    job = _Job(table, output, Target(url, settings), model, irt_model, peaks, energy_flags)
    reading = TableReading(
        shared.parse_charges(charges or _DEFAULT_CHARGES),
        parse_energy(collision_energy) if collision_energy else DEFAULT_ENERGY,
        carbamidomethyl,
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
    job.write(precursors, {"carbamidomethyl": carbamidomethyl})


def _explain_default(option: str, given: str | None, value: str, rows: int) -> None:
    if given and not rows:
        terminal.warn(f"--{option} was not used, because every row gives its own")
    elif rows and not given:
        what = option.replace("-", " ")
        terminal.note(f"Assuming {what} {value} for {counted(rows, 'row')}; see --{option}.")


@app.command()
@shared.with_server_options
def library(
    settings: BuildOptions,
    context: typer.Context,
    fasta: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="Proteins, as text or .gz.")
    ],
    output: Output,
    charges: Annotated[str, typer.Option(help="Such as 2,3 or 1-4.")] = _DEFAULT_CHARGES,
    collision_energy: Annotated[
        str, typer.Option(help="`ensembay calibrate` finds your instrument's.")
    ] = f"{DEFAULT_ENERGY:g}",
    enzyme: Annotated[
        str, _digest_option(help="Such as trypsin, trypsin/p, lys-c, glu-c, asp-n or none.")
    ] = Digestion.enzyme,
    missed_cleavages: Annotated[int, _digest_option()] = Digestion.missed_cleavages,
    min_length: Annotated[int, _digest_option()] = Digestion.min_length,
    max_length: Annotated[int, _digest_option()] = Digestion.max_length,
    min_mz: Annotated[float, _digest_option(help="Of a precursor.")] = Digestion.min_mz,
    max_mz: Annotated[float, _digest_option(help="Of a precursor.")] = Digestion.max_mz,
    carbamidomethyl: shared.Carbamidomethyl = True,
    max_oxidations: Annotated[
        int, _digest_option(help="The most oxidised M in one peptide.")
    ] = Digestion.max_oxidations,
    remove_methionine: Annotated[
        bool, _digest_option(help="Also digest each protein without its first M.")
    ] = Digestion.remove_methionine,
    decoys: Annotated[
        bool, _digest_option("--decoys", help="Add each peptide reversed between its ends.")
    ] = False,
    top: Top = None,
    min_intensity: MinIntensity = DEFAULT_MIN_INTENSITY,
    model: shared.Model = None,
    irt_model: IrtModel = None,
    url: options.Url = None,
) -> None:
    """Digest the proteins of a FASTA file, and predict their spectral library."""
    peaks, energy_flags = PeakFilter(top, min_intensity), shared.energy_flags(context)
    job = _Job(fasta, output, Target(url, settings), model, irt_model, peaks, energy_flags)
    digestion = Digestion(
        enzyme=enzyme,
        missed_cleavages=missed_cleavages,
        min_length=min_length,
        max_length=max_length,
        charges=shared.parse_charges(charges),
        min_mz=min_mz,
        max_mz=max_mz,
        carbamidomethyl=carbamidomethyl,
        max_oxidations=max_oxidations,
        remove_methionine=remove_methionine,
        decoys=decoys,
    )
    energy = parse_energy(collision_energy)
    with terminal.progress_bar() as bar:
        proteins = bar.track(read_proteins(fasta), description="proteins digested")
        precursors, left_out = digest(proteins, digestion, energy)
    if left_out:
        terminal.warn(
            f"left out {counted(len(left_out), 'peptide')} with a letter outside the 20 "
            f"amino acids, such as {left_out[0]}"
        )
    if not precursors:
        raise InputError(f"{fasta} gives no peptide within the limits on length and m/z")
    job.write(precursors, asdict(digestion))


@dataclass(frozen=True)
class _Job:
    """What both commands do once they have their precursors."""

    source: Path
    output: Path
    target: Target
    model: str | None
    irt_model: str | None
    peaks: PeakFilter
    energy_flags: list[str]

    def __post_init__(self) -> None:
        """Refuse a bad output before the input is read."""
        formats.writer_for(self.output)
        require_writable(self.output, self.source)

    def write(self, precursors: PrecursorSet, settings: Mapping[str, object]) -> None:
        models = choose_models(self.target, self.model, self.irt_model)
        if models.notice:
            terminal.note(models.notice)
        recorded = {"source": self.source.name, **settings, **asdict(self.peaks)}
        recorded["precision"] = None if self.target.url else self.target.options.precision.value
        provenance = Provenance(self.output.name, models, recorded)
        with (
            whole_file(self.output) as partial,
            partial.open("wb") as file,
            self.target.serving(models.names) as address,
            PeptideClient(address) as client,
        ):
            if not client.takes_energy(models.intensity):
                shared.refuse_energy(self.energy_flags, models.intensity)
                terminal.note(f"{models.intensity} has one fixed collision energy.")
                precursors.forget_energies()
            batches = predict_batches(client, models, precursors, self.peaks)
            formats.writer_for(self.output)(file, _shown(batches, len(precursors)), provenance)
        count = counted(len(precursors), "precursor")
        terminal.out.print(f"Wrote {count} to {self.output}, by {provenance.predicted_by}")


def _shown(batches: Iterator[LibraryBatch], total: int) -> Iterator[LibraryBatch]:
    with terminal.progress_bar() as bar:
        task = bar.add_task("precursors", total=total)
        for batch in batches:
            yield batch
            bar.advance(task, len(batch.precursors))
