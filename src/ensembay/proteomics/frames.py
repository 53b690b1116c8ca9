"""One call from a DataFrame or lists to a tidy DataFrame of predicted peaks."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ensembay.build.options import BuildOptions
from ensembay.chemistry.rules import FixedModifications
from ensembay.errors import InputError
from ensembay.prosit import fragments
from ensembay.proteomics.inputs.tables import Row, cell_text, find_columns, labelled_rows
from ensembay.proteomics.job import LibraryJob
from ensembay.proteomics.library import (
    DEFAULT_MIN_INTENSITY,
    LibraryBatch,
    PeakFilter,
)
from ensembay.proteomics.model_choice import label
from ensembay.proteomics.reading import TableReading
from ensembay.server.target import Target


def predict(
    peptides: pd.DataFrame | Iterable[str],
    charges: ArrayLike | None = None,
    collision_energies: ArrayLike | None = None,
    *,
    url: str | None = None,
    model: str | None = None,
    irt_model: str | None = None,
    weights: str | PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    carbamidomethyl: bool = True,
    top: int | None = None,
    min_intensity: float = DEFAULT_MIN_INTENSITY,
    strict: bool = False,
    fixed_mods: Iterable[str] = (),
    approximate: bool = False,
    mobility: bool = False,
) -> pd.DataFrame:
    """Predict spectra and iRT, and return one row for each peak.

    Peptides may be spelled as any search engine does. A DataFrame's columns are found by name, or
    by `columns`, such as `{"peptide": "seq"}`. `charges` and `collision_energies` are one value,
    or one for each row, and supply what the rows lack. Otherwise, 2 and 3 and 30 are used.

    Rows that cannot be predicted give a warning and are listed in `attrs["skipped"]`, by position.
    With `strict` they raise InputError. Without a `url`, a private server runs for this call.
    """
    peaks = PeakFilter(top, min_intensity)
    skipped: dict[int, str] = {}

    def skip(row: Row, reason: str) -> None:
        if strict:
            raise InputError(reason, row=row.line)
        skipped[row.line] = reason

    rows = _rows(peptides, charges, collision_energies, columns or {})
    fixed = FixedModifications(fixed_mods, carbamidomethyl)
    precursors = TableReading(fixed=fixed, approximate=approximate).collect(rows, skip)
    first = "".join(f"; row {row}: {skipped[row]}" for row in list(skipped)[:1])
    if not precursors:
        raise InputError(f"there is no peptide that can be predicted{first}")
    if skipped:
        warnings.warn(f"skipped {len(skipped):,} of the rows{first}", stacklevel=2)

    if url and weights:
        warnings.warn(f"weights cannot change the running server at {url}", stacklevel=2)
    options = BuildOptions()
    target = Target(url, replace(options, weights=Path(weights)) if weights else options)
    job = LibraryJob(
        target=target,
        model=model,
        irt_model=irt_model,
        peaks=peaks,
        approximate=approximate,
        mobility=mobility,
    )
    if (models := job.models).notice:
        warnings.warn(models.notice, stacklevel=2)
    refused: dict[str, str] = {}

    def refuse(peptide: str, charge: int, reason: str) -> None:
        if strict:
            raise InputError(reason)
        refused[f"{peptide}/{charge}"] = reason

    with job.predicting(precursors, refuse) as batches:
        frame = pd.concat(map(_frame, batches), ignore_index=True)
    if refused:
        message = f"left out {len(refused):,} of the precursors; {next(iter(refused.values()))}"
        warnings.warn(message, stacklevel=2)
    frame.attrs = {"model": label(models.intensity), "irt_model": label(models.irt)}
    frame.attrs |= {"skipped": skipped, "refused": refused}
    return frame


def _rows(
    peptides: pd.DataFrame | Iterable[str],
    charges: ArrayLike | None,
    energies: ArrayLike | None,
    chosen: Mapping[str, str],
) -> Iterator[Row]:
    if not isinstance(peptides, pd.DataFrame):
        listed = [peptides] if isinstance(peptides, str) else list(peptides)
        peptides = pd.DataFrame({"peptide": listed}, dtype=object)
    names = list(map(str, peptides.columns))
    used = sorted({index for found in find_columns(names, chosen).values() for index in found})
    table = peptides.iloc[:, used].astype(object)
    cells = (list(map(cell_text, row)) for row in table.where(table.notna(), None).to_numpy())
    charge_cells = _each_row("charges", charges, len(table))
    energy_cells = _each_row("collision_energies", energies, len(table))
    for row in labelled_rows([names[index] for index in used], enumerate(cells), chosen):
        yield row._replace(
            charge=row.charge or charge_cells[row.line] * ("/" not in row.peptide),
            energy=row.energy or energy_cells[row.line],
        )


def _each_row(name: str, values: ArrayLike | None, count: int) -> list[str]:
    cells = list(map(cell_text, np.ravel(np.array(values, object))))
    if len(cells) not in (1, count):
        raise InputError(f"{name} has {len(cells)} values; give one, or one for each of {count}")
    return cells if len(cells) == count else cells * count


def _frame(batch: LibraryBatch) -> pd.DataFrame:
    precursors = batch.precursors
    each_precursor = {
        "peptide": precursors.peptides,
        "charge": precursors.charges,
        "collision_energy": precursors.energies,
        "precursor_mz": batch.precursor_mz,
        "irt": batch.irt,
        "proteins": precursors.proteins,
        "genes": precursors.genes,
        "decoy": precursors.decoys,
        "approximate": precursors.approximate,
        "mobility": batch.mobility,
    }
    frame = pd.DataFrame(each_precursor).take(batch.owner)
    return frame.assign(
        annotation=fragments.ANNOTATIONS[batch.slot],
        ion_type=fragments.ION_TYPES[batch.slot],
        ion_number=fragments.ION_NUMBERS[batch.slot],
        ion_charge=fragments.ION_CHARGES[batch.slot],
        mz=batch.mz,
        intensity=batch.intensity,
    )
