"""The library as a table with one row for each peak: DIA-NN's and FragPipe's TSV, and Parquet."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ensembay.prosit.fragments import ION_CHARGES, ION_NUMBERS, ION_TYPES, SLOT_COUNT
from ensembay.proteomics.formats import spelling, text
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.library import LibraryBatch

_PRECURSOR, _ION, _PEAK = "precursor", "ion", "peak"

# Each column, what it depends on, and its decimal places in text. The first 16 are FragPipe's.
# mzspeclib needs the next two.
_COLUMNS = [
    ("PrecursorMz", _PRECURSOR, 5),
    ("ProductMz", _PEAK, 4),
    ("Annotation", _ION, None),
    ("ProteinId", _PRECURSOR, None),
    ("GeneName", _PRECURSOR, None),
    ("PeptideSequence", _PRECURSOR, None),
    ("ModifiedPeptideSequence", _PRECURSOR, None),
    ("PrecursorCharge", _PRECURSOR, None),
    ("LibraryIntensity", _PEAK, 6),
    ("NormalizedRetentionTime", _PRECURSOR, 3),
    ("PrecursorIonMobility", _PRECURSOR, 4),
    ("FragmentType", _ION, None),
    ("FragmentCharge", _ION, None),
    ("FragmentSeriesNumber", _ION, None),
    ("FragmentLossType", _ION, None),
    ("AverageExperimentalRetentionTime", _PRECURSOR, 3),
    ("transition_group_id", _PRECURSOR, None),
    ("FullUniModPeptideName", _PRECURSOR, None),
    ("decoy", _PRECURSOR, None),
    ("CollisionEnergy", _PRECURSOR, 2),
    ("PredictedBy", _PRECURSOR, None),
    ("Approximate", _PRECURSOR, None),
]
_USERS_TEXT = ("ProteinId", "GeneName")

_ANNOTATIONS = list(map("{}{}^{}".format, ION_TYPES, ION_NUMBERS, ION_CHARGES))


def write_tsv(file: BinaryIO, batches: Iterable[LibraryBatch], provenance: Provenance) -> None:
    names = [name for name, _, _ in _COLUMNS]
    file.write("\t".join(names).encode() + b"\n")
    for batch in batches:
        values = _values(batch, provenance)
        cells = {name: _cells(name, values[name], places) for name, _, places in _COLUMNS}
        cells[names[-1]] = text.join(cells[names[-1]], "\n")
        # Neighbouring columns of one precursor or ion are joined before they are repeated.
        runs = [
            _per_peak(text.join(*(cells[name] for name, _, _ in run), separator="\t"), kind, batch)
            for kind, run in groupby(_COLUMNS, key=lambda column: column[1])
        ]
        text.write_lines(file, text.join(*runs, separator="\t"))


def write_parquet(file: BinaryIO, batches: Iterable[LibraryBatch], provenance: Provenance) -> None:
    tables = (as_table(batch, provenance) for batch in batches)
    first = next(tables)
    schema = first.schema.with_metadata({"ensembay": json.dumps(provenance.record())})
    with pq.ParquetWriter(file, schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def as_table(batch: LibraryBatch, provenance: Provenance) -> pa.Table:
    values = _values(batch, provenance)
    return pa.table({name: _per_peak(values[name], kind, batch) for name, kind, _ in _COLUMNS})


def _values(batch: LibraryBatch, provenance: Provenance) -> dict[str, pa.Array]:
    """Each column before it is repeated for the peaks."""
    precursors = batch.precursors
    modified = spelling.with_unimod_numbers(precursors.peptides)
    energies = pa.array(precursors.energies, from_pandas=True)
    group = text.join(modified, text.integers(precursors.charges))
    not_predicted = pa.nulls(len(precursors), pa.float32())
    return {
        "Annotation": pa.array(_ANNOTATIONS),
        "FragmentType": pa.array(ION_TYPES),
        "FragmentCharge": pa.array(ION_CHARGES, pa.int32()),
        "FragmentSeriesNumber": pa.array(ION_NUMBERS, pa.int32()),
        "FragmentLossType": pa.repeat("noloss", SLOT_COUNT),
        "PrecursorMz": pa.array(batch.precursor_mz),
        "ProductMz": pa.array(batch.mz),
        "ProteinId": pa.array(precursors.proteins, pa.string()),
        "GeneName": pa.array(precursors.genes, pa.string()),
        "PeptideSequence": spelling.letters(precursors.peptides),
        "ModifiedPeptideSequence": modified,
        "PrecursorCharge": pa.array(precursors.charges),
        "LibraryIntensity": pa.array(batch.intensity),
        "NormalizedRetentionTime": pa.array(batch.irt),
        "PrecursorIonMobility": pa.array(batch.mobility, pa.float32(), from_pandas=True),
        "AverageExperimentalRetentionTime": not_predicted,
        # The energy tells apart two spectra of one precursor.
        "transition_group_id": pc.coalesce(text.join(group, "_", energies.cast("string")), group),
        "FullUniModPeptideName": modified,
        "decoy": pa.array(precursors.decoys.astype(np.int32)),
        "CollisionEnergy": energies,
        "PredictedBy": pa.repeat(provenance.predicted_by, len(precursors)),
        "Approximate": pa.array(precursors.approximate.astype(np.int32)),
    }


def _cells(name: str, values: pa.Array, places: int | None) -> pa.Array:
    if places is not None:
        return text.decimals(values.to_numpy(zero_copy_only=False), places)
    return text.spreadsheet_cells(values) if name in _USERS_TEXT else values.cast("string")


def _per_peak(values: pa.Array, kind: str, batch: LibraryBatch) -> pa.Array:
    if kind == _PEAK:
        return values
    return values.take(batch.owner if kind == _PRECURSOR else batch.slot)
