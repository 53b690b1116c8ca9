"""Spectral library formats, chosen by a file's ending."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from ensembay.errors import InputError
from ensembay.proteomics.formats.diann import write_diann
from ensembay.proteomics.formats.msp import write_msp
from ensembay.proteomics.formats.mzspeclib import write_mzspeclib
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.formats.transitions import write_alphabase, write_parquet, write_tsv
from ensembay.proteomics.library import LibraryBatch

Writer = Callable[[BinaryIO, Iterable[LibraryBatch], Provenance], None]

WRITERS: dict[str, Writer] = {
    ".tsv": write_tsv,
    ".parquet": write_parquet,
    ".msp": write_msp,
    ".mzspeclib.txt": write_mzspeclib,
    ".diann.parquet": write_diann,
    ".alphabase.tsv": write_alphabase,
}


def writer_for(path: Path) -> Writer:
    if endings := [ending for ending in WRITERS if path.name.lower().endswith(ending)]:
        return WRITERS[max(endings, key=len)]
    raise InputError(f"{path} names no library format; end it in {', '.join(WRITERS)}")
