"""Spectral library formats, chosen by a file's ending."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from ensembay.errors import InputError
from ensembay.proteomics.formats.msp import write_msp
from ensembay.proteomics.formats.mzspeclib import write_mzspeclib
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.formats.transitions import write_parquet, write_tsv
from ensembay.proteomics.library import LibraryBatch

Writer = Callable[[BinaryIO, Iterable[LibraryBatch], Provenance], None]

WRITERS: dict[str, Writer] = {
    ".tsv": write_tsv,
    ".parquet": write_parquet,
    ".msp": write_msp,
    ".mzspeclib.txt": write_mzspeclib,
}


def writer_for(path: Path) -> Writer:
    for ending, writer in WRITERS.items():
        if path.name.lower().endswith(ending):
            return writer
    raise InputError(f"{path} names no library format; end it in {', '.join(WRITERS)}")
