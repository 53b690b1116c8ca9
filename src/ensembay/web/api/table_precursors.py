"""Read the precursors of an uploaded table, as `ensembay predict` reads those of a file."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from pydantic import Field

from ensembay.contracts.peptides import AcceptedInputs
from ensembay.proteomics.alternatives import Alternatives
from ensembay.proteomics.inputs.cells import parse_charge_list
from ensembay.proteomics.inputs.row_filter import RowFilter
from ensembay.proteomics.inputs.rows import Row
from ensembay.proteomics.precursors import DEFAULT_CHARGES, PrecursorSet
from ensembay.proteomics.reading import TableReading
from ensembay.web.api.peptide_options import Modifications
from ensembay.web.api.requests import Upload
from ensembay.web.api.table_files import uploaded_rows
from ensembay.web.failures import flags_as_api_options

_COLUMNS = ("peptide", "charge", "energy", "protein", "gene")
_COLUMN = "That column, if it is not found by its name."


class TableOptions(Modifications):
    charges: str = Field("", description="For rows without a charge; else `2,3`.")
    max_q: float | None = Field(None, description="Take only matches with this q-value or less.")
    max_pep: float | None = Field(None, description="The same for the posterior error probability.")
    keep_decoys: bool = Field(False, description="Keep the search's decoys, marked as such.")
    peptide_column: str = Field("", description=_COLUMN)
    charge_column: str = Field("", description=_COLUMN)
    energy_column: str = Field("", description=_COLUMN)
    protein_column: str = Field("", description=_COLUMN)
    gene_column: str = Field("", description=_COLUMN)


def read_precursors(
    upload: Upload[Any],
    accepted: AcceptedInputs,
    alternatives: Alternatives,
    energy: float,
    on_skip: Callable[[Row, str], None],
) -> tuple[PrecursorSet, TableReading, list[str]]:
    """Return the table's precursors, the reading that found them, and notes for the user."""
    asked: TableOptions = upload.options
    reading = TableReading(
        parse_charge_list(asked.charges) or DEFAULT_CHARGES,
        energy,
        asked.fixed,
        asked.approximate,
        RowFilter(asked.max_q, asked.max_pep, asked.keep_decoys),
        accepted=accepted,
        alternatives=alternatives,
    )
    columns = {kind: name for kind in _COLUMNS if (name := getattr(asked, f"{kind}_column"))}
    rows = uploaded_rows(upload.content, upload.name, columns, reading)
    with closing(rows):
        found = reading.collect(rows, on_skip)
    notes = [*reading.notes(), reading.selection.warning(), *reading.advice()]
    lacking = {
        "charges": reading.rows_without_charge,
        "collision_energy": reading.rows_without_energy,
    }
    for option, rows_without in lacking.items():
        if found and getattr(asked, option, None) and not rows_without:
            notes.append(f"`{option}` was not used, because every row gives its own")
    return found, reading, [flags_as_api_options(note) for note in notes if note]
