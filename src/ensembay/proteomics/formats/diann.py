"""DIA-NN's own Parquet library: its columns in its order, as INT64, FLOAT or text, never null."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ensembay.prosit.fragments import ION_CHARGES, ION_NUMBERS, ION_TYPES
from ensembay.proteomics.formats import limits, spelling, text
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.formats.transitions import write_tables
from ensembay.proteomics.library import LibraryBatch

_EVERY_FRAGMENT, _FIRST_FRAGMENT = 1, 16  # bits of `Flags`


def write_diann(file: BinaryIO, batches: Iterable[LibraryBatch], provenance: Provenance) -> None:
    batches = limits.noting_decoys(batches, "DIA-NN advises against decoys in a library.")
    write_tables(file, map(_table, limits.one_spectrum_each(batches, "DIA-NN")), provenance)


def _table(batch: LibraryBatch) -> pa.Table:
    precursors, owner = batch.precursors, batch.owner
    strongest_first = np.argsort(2.0 * owner - batch.intensity, kind="stable")
    slot = batch.slot[strongest_first]
    modified = spelling.with_unimod_numbers(precursors.peptides)
    proteins = pa.array(precursors.proteins, pa.string()).take(owner)
    has_one_protein = [bool(names) and ";" not in names for names in precursors.proteins]
    is_first = np.diff(owner, prepend=-1) > 0
    zero, no_text = np.zeros(len(owner)), pa.repeat("", len(owner))
    columns = {
        "Precursor.Id": text.join(modified, text.integers(precursors.charges)).take(owner),
        "Modified.Sequence": modified.take(owner),
        "Stripped.Sequence": spelling.letters(precursors.peptides).take(owner),
        "Precursor.Charge": _integers(precursors.charges[owner]),
        "Proteotypic": _integers(np.array(has_one_protein)[owner]),
        "Decoy": _integers(precursors.decoys[owner]),
        "N.Term": _integers(zero),
        "C.Term": _integers(zero),
        "RT": _floats(batch.irt[owner]),
        "IM": _floats(np.nan_to_num(batch.mobility)[owner]),
        "Q.Value": _floats(zero),
        "Peptidoform.Q.Value": _floats(zero),
        "PTM.Site.Confidence": _floats(zero + 1),
        "PG.Q.Value": _floats(zero),
        "Precursor.Mz": _floats(batch.precursor_mz[owner]),
        "Product.Mz": _floats(batch.mz[strongest_first]),
        "Relative.Intensity": _floats(batch.intensity[strongest_first]),
        "Fragment.Type": pa.array(ION_TYPES).take(slot),
        "Fragment.Charge": _integers(ION_CHARGES[slot]),
        "Fragment.Series.Number": _integers(ION_NUMBERS[slot]),
        "Fragment.Loss.Type": pa.repeat("noloss", len(owner)),
        "Fragment.Score": _floats(zero),
        "Exclude.From.Quant": _integers(zero),
        "Protein.Ids": proteins,
        "Protein.Group": proteins,
        "Protein.Names": no_text,
        "Genes": pa.array(precursors.genes, pa.string()).take(owner),
        "Flags": _integers(_EVERY_FRAGMENT + _FIRST_FRAGMENT * is_first),
        "Source.Id": no_text,
        # The last two are ours.
        "CollisionEnergy": _floats(precursors.energies[owner]),
        "Approximate": _integers(precursors.approximate[owner]),
    }
    fields = [pa.field(name, column.type, nullable=False) for name, column in columns.items()]
    return pa.table(columns, pa.schema(fields))


def _integers(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(np.int64))


def _floats(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(np.float32))
