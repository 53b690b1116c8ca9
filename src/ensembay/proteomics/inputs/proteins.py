"""Read the proteins of a FASTA file."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ensembay.errors import InputError
from ensembay.proteomics.inputs.text_files import text_file

DECOY_PREFIX = "rev_"

_DECOY = re.compile(r"(rev|reverse|reversed|decoy|xxx)_|#+(rev|decoy)", re.IGNORECASE)
_UNIPROT = re.compile(r"(\S*?_|)(?:sp|tr)\|([^|\s]+)\|")  # a prefix such as rev_, and the accession
_GENE = re.compile(r"\b(?:GN|Gene_Symbol|gene_symbol)[=:]([^\s;]+)")
_LAYOUT = re.compile(r"[\s\d]+")  # sequences that are copied from a page come in numbered blocks


class Protein(NamedTuple):
    accession: str
    gene: str
    sequence: str


def is_decoy(accession: str) -> bool:
    """Whether a search engine would take this name for a decoy's."""
    return bool(_DECOY.match(accession))


@functools.lru_cache(maxsize=4096)
def are_decoys(names: str) -> bool:
    """Whether a cell lists proteins, and only decoys."""
    return bool(names) and all(is_decoy(n.strip()) for n in re.split("[;,]", names) if n.strip())


def read_proteins(path: Path) -> Iterator[Protein]:
    from pyteomics import fasta  # slow to import

    with text_file(path, "a FASTA file") as file:
        for description, sequence in fasta.FASTA(_entries(file)):
            uniprot, gene = _UNIPROT.match(description), _GENE.search(description)
            accession = "".join(uniprot.groups()) if uniprot else description.split()[0]
            letters = sequence if sequence.isalpha() else _LAYOUT.sub("", sequence)
            yield Protein(accession.replace(";", ","), gene[1] if gene else "", letters.upper())


def _entries(lines: Iterable[str]) -> Iterator[str]:
    """Only the lines of whole entries.

    pyteomics would read a title as a protein, and give an empty entry's name to the next one.
    """
    header, count = "", 0
    for number, line in _unjoined(lines):
        if line.startswith(">"):
            header, count = f">{line[1:].strip() or f'line_{number}'}", count + 1
        elif count and line and line[0] not in ";#":
            yield from filter(None, (header, line))
            header = ""
    if not count:
        raise InputError("no line starts with '>', so it is no FASTA file; try `ensembay predict`")


def _unjoined(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. Joining two files can leave a header behind a sequence or a mark."""
    for number, line in enumerate(lines, start=1):
        text = line.replace("\ufeff", "").strip()
        before, mark, header = text.partition(">")
        if before and mark and before[0] not in ";#" and " " not in before.strip(" 0123456789"):
            yield from ((number, before.strip()), (number, mark + header))
        elif before and mark and before[0] not in ";#" and before.isupper():
            raise InputError(f"line {number} holds both a sequence and a '>'; split it")
        else:
            yield number, text
