"""Find the columns of a peptide table, whichever program or spreadsheet saved it."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ensembay.chemistry.notation import split_charge
from ensembay.errors import InputError
from ensembay.proteomics.inputs.text_files import text_file
from ensembay.proteomics.predictable import canonical

# Column names without case or punctuation, best first. Modified sequences come before bare ones.
COLUMN_NAMES = {
    "peptide": (
        "modifiedsequence", "modifiedpeptidesequence", "modifiedpeptide", "egmodifiedsequence",
        "egmodifiedpeptide", "fullunimodpeptidename", "peptidemodifiedsequence", "peptidoform",
        "proforma", "peptide", "peptides", "peptidesequence", "peptidesequences", "sequence",
        "sequences", "strippedsequence", "strippedpeptide",
    ),
    "charge": (
        "precursorcharge", "precursorcharges", "charge", "charges", "fgcharge", "chargestate", "z",
    ),
    "energy": ("collisionenergy", "collisionenergies", "normalizedcollisionenergy", "nce", "ce"),
    "protein": (
        "proteinids", "proteinid", "proteins", "uniprotids", "uniprotid", "proteingroups",
        "proteingroup", "pgproteingroups", "protein", "accession", "proteinname",
    ),
    "gene": ("genes", "genename", "genenames", "gene", "pggenes"),
    "decoy": ("decoy", "isdecoy", "reverse"),
}  # fmt: skip

_SEPARATORS = "\t;,|"
_HEADER_WITHIN_LINES = 100


class Row(NamedTuple):
    """A row's cells as text. A cell is empty if the table lacks its column."""

    line: int
    peptide: str
    charge: str = ""
    energy: str = ""
    protein: str = ""
    gene: str = ""
    decoy: str = ""
    problem: str = ""  # set if the row cannot be split into cells


def read_rows(path: Path, chosen: Mapping[str, str]) -> Iterator[Row]:
    """Stream a text or Parquet table, or a plain list of peptides.

    `chosen` maps keys of `COLUMN_NAMES` to the columns that the user named.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook; save the sheet as CSV UTF-8")
    if path.suffix.lower() == ".parquet":
        try:
            yield from _parquet_rows(path, chosen)
        except (InputError, pa.ArrowInvalid) as error:
            raise InputError(f"{path}: {error}") from error
    else:
        with text_file(path, "CSV") as file:
            yield from _text_rows(file, chosen)


def labelled_rows(
    header: Sequence[str], cells: Iterable[tuple[int, Sequence[str]]], chosen: Mapping[str, str]
) -> Iterator[Row]:
    """Pick each numbered row's cells by the header. Empty rows and repeated headers are dropped."""
    columns = find_columns(header, chosen)
    # FragPipe leaves its modified column empty for unmodified peptides, so the next one is tried.
    peptide_columns = columns.pop("peptide")
    others = [found[0] if found else len(header) for found in columns.values()]
    for line, row in cells:
        if row == header or not any(map(str.strip, row)):
            continue
        row = [*row, *[""] * max(1, len(header) + 1 - len(row))]
        peptide = next(filter(None, (row[index].strip() for index in peptide_columns)), "")
        if any(map(str.strip, row[len(header) :])):
            yield Row(line, peptide, problem="it has more cells than the header")
        else:
            yield Row(line, peptide, *(row[index].strip() for index in others))


def find_columns(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """For each kind of column, the positions that hold it, best first."""
    columns = _matches(header, chosen)
    for kind, found in columns.items():
        if not found and (kind == "peptide" or kind in chosen):
            wanted = f"column {chosen[kind]!r}" if kind in chosen else "peptide column"
            names = ", ".join(map(repr, header[:30]))
            raise InputError(f"there is no {wanted} among {names}; name it with --{kind}-column")
        if len(found) > 1 and _key(header[found[0]]) == _key(header[found[1]]):
            raise InputError(f"two columns are named {header[found[0]]!r}; rename one")
    return columns


def _matches(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    keys = [_key(name) for name in header]
    return {
        kind: [
            index
            for name in ([_key(chosen[kind])] if kind in chosen else names)
            for index, key in enumerate(keys)
            if key == name
        ]
        for kind, names in COLUMN_NAMES.items()
    }


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _text_rows(file: TextIO, chosen: Mapping[str, str]) -> Iterator[Row]:
    head = list(itertools.islice(file, _HEADER_WITHIN_LINES))
    lines = itertools.chain(head, file)
    if any(line.startswith(">") for line in head):
        raise InputError("this is a FASTA file; use `ensembay library`")
    if found := _find_header(head, chosen):
        start, separator = found
        reader = csv.reader(itertools.islice(lines, start, None), delimiter=separator)
        header = next(reader)
        numbered = ((start + reader.line_num, row) for row in reader)
        yield from labelled_rows(header, _unswallowed(numbered), chosen)
    elif not chosen and any(_is_peptide(_list_entry(line)) for line in head):
        entries = enumerate(map(_list_entry, lines), start=1)
        yield from (Row(line, entry) for line, entry in entries if entry and entry[0] != "#")
    elif filled := [line for line in head if line.strip()]:
        widest = max((_cells(line, each) for line in filled[:5] for each in _SEPARATORS), key=len)
        find_columns(widest, chosen)
        raise InputError("it has no header line")


def _find_header(head: list[str], chosen: Mapping[str, str]) -> tuple[int, str] | None:
    """The line, and its separator, that names the most known columns above the first peptide."""
    best, best_score = None, (0, 0)
    for number, line in enumerate(head):
        splits = {separator: _cells(line, separator) for separator in _SEPARATORS}
        is_header = False
        for separator, cells in splits.items():
            columns = _matches(cells, chosen)
            known = sum(map(bool, columns.values()))
            # PEPTIDE in capitals is a peptide too. It is a header only beside other known names.
            if not columns["peptide"] or (
                known == 1 and not chosen and _is_peptide(cells[columns["peptide"][0]])
            ):
                continue
            is_header = True
            if (known, number) > best_score:
                best, best_score = (number, separator), (known, number)
        if best and not is_header and any(map(_is_peptide, splits[best[1]])):
            break
    return best


def _unswallowed(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Refuse a cell that holds whole rows, as happens after a quote that is never closed."""
    previous = None
    for line, row in rows:
        spans_lines = previous is None or line > previous + 1
        if spans_lines and any(_holds_rows(cell) for cell in row):
            raise InputError(f"a quote is left open in the row that ends on line {line}")
        previous = line
        yield line, row


def _holds_rows(cell: str) -> bool:
    later_cells = re.split(f"[\n{_SEPARATORS}]", cell.partition("\n")[2])
    return any(len(text) > 5 and _is_peptide(text) for text in later_cells)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])


def _list_entry(line: str) -> str:
    return line.strip(f'{_SEPARATORS}"\n ')


def _is_peptide(text: str) -> bool:
    """Whether a cell is data. In a header, a peptide's letters would not all be capitals."""
    try:
        canonical(split_charge(text)[0])
    except InputError:
        return False
    return not text.islower() or _key(text) not in itertools.chain(*COLUMN_NAMES.values())


def _parquet_rows(path: Path, chosen: Mapping[str, str]) -> Iterator[Row]:
    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        used = [names[i] for found in find_columns(names, chosen).values() for i in found]
        header = list(dict.fromkeys(used))
        rows = (
            [cell_text(value) for value in row]
            for batch in file.iter_batches(columns=header)
            for row in zip(*(batch[name].to_pylist() for name in header), strict=True)
        )
        yield from labelled_rows(header, enumerate(rows, start=1), chosen)


def cell_text(value: object) -> str:
    """A typed cell as text. Missing values are empty, and lists are joined by semicolons."""
    if isinstance(value, list | tuple | np.ndarray):
        return ";".join(map(cell_text, value))
    if isinstance(value, float):
        return "" if value != value else f"{value:.7g}"
    return "" if value is None else str(value)
