"""NIST's MSP format, with the comment keys that Skyline and DIA-NN read."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensembay.chemistry.peptidoform import stripped
from ensembay.prosit.peptides import AMINO_ACIDS, RESIDUES, encode_residues
from ensembay.proteomics.formats import text
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.library import LibraryBatch

# Unimod's names. For the heavy labels, they are the ones without a colon or parentheses.
_MODIFICATIONS = {
    RESIDUES.index("C[UNIMOD:4]"): "C,Carbamidomethyl",
    RESIDUES.index("M[UNIMOD:35]"): "M,Oxidation",
    RESIDUES.index("K[UNIMOD:259]"): "K,13C6-15N2",
    RESIDUES.index("R[UNIMOD:267]"): "R,13C6-15N4",
}


def write_msp(file: BinaryIO, batches: Iterable[LibraryBatch], provenance: Provenance) -> None:
    """MSP has no header, so every entry names the models."""
    for batch in batches:
        precursors = batch.precursors
        comment = text.join(
            text.join("Parent=", text.decimals(batch.precursor_mz, 5)),
            text.join(
                " Mods=",
                pa.array(
                    _modifications(encode_residues([p.encode() for p in precursors.peptides]))
                ),
            ),
            text.join(" iRT=", text.decimals(batch.irt, 3)),
            text.labelled(" NCE=", text.decimals(precursors.energies, 2), ""),
            text.labelled(' Protein="', _quotable(precursors.proteins), '"'),
            text.labelled(' Gene="', _quotable(precursors.genes), '"'),
            pc.if_else(precursors.decoys, " Decoy=1", ""),
            f' Predicted_by="{provenance.predicted_by}"',
        )
        ion_mass = batch.precursor_mz * precursors.charges  # NIST's MW includes the protons
        heads = text.join(
            text.join("Name: ", pa.array(map(stripped, precursors.peptides), pa.string())),
            text.join("/", text.integers(precursors.charges)),
            text.join("\nMW: ", text.decimals(ion_mass, 5)),
            text.join("\nComment: ", comment),
            text.join("\nNum peaks: ", text.integers(batch.peak_counts), "\n"),
        )
        text.write_lines(file, text.join(heads, text.peak_lists(batch, '"{}/0.0ppm"'), "\n"))


def _modifications(residues: np.ndarray) -> list[str]:
    """As in 2/1,C,Carbamidomethyl/4,M,Oxidation: their count, then each one's position from 0."""
    found: list[list[str]] = [[] for _ in residues]
    for row, position in np.argwhere(residues > len(AMINO_ACIDS)).tolist():
        found[row].append(f"/{position},{_MODIFICATIONS[residues[row, position]]}")
    return [f"{len(parts)}{''.join(parts)}" for parts in found]


def _quotable(names: list[str]) -> pa.Array:
    """MSP cannot escape a quote."""
    return pc.replace_substring(pa.array(names, pa.string()), '"', "'")
