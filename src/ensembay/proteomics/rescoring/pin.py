"""Write Percolator's input: a .pin with our features added, or a new one from another format."""

import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ensembay.base.files import whole_file
from ensembay.chemistry.masses import PROTON_DA
from ensembay.chemistry.notation import without_flanks
from ensembay.chemistry.peptidoform import stripped
from ensembay.errors import InputError
from ensembay.proteomics.inputs.text_files import binary_file, text_file
from ensembay.proteomics.rescoring import features
from ensembay.proteomics.runs.joining import Joined, is_isotope

_log = logging.getLogger(__name__)

_HEADER_WITHIN_LINES = 100
_ROWS_AT_A_TIME = 5000
_EXPECTATION = re.compile(r"(?!ln|log).*(expect|e[-_ ]?value$)", re.IGNORECASE)
_SPACE = re.compile(r"\s+")


class PinHeader(NamedTuple):
    line: int
    names: list[str]
    peptide: int  # the place of that column


def find_header(path: Path) -> PinHeader | None:
    """None if the result is no .pin as Percolator reads it, whatever its name."""
    with binary_file(path) as file:
        for line in range(1, _HEADER_WITHIN_LINES + 1):
            names = file.readline(1 << 16).decode("utf-8-sig", "replace").rstrip().split("\t")
            keys = [name.strip().lower() for name in names]
            if keys[1:2] == ["label"] and keys[-2:] == ["peptide", "proteins"]:
                if taken := [name for name in features.NAMES if name in keys]:
                    reason = f"it already has the feature {taken[0]!r}"
                    raise InputError(reason, fix="give the search engine's own file")
                return PinHeader(line, names, len(names) - 2)
    return None


def write_pin(
    output: Path,
    source: Path,
    header: PinHeader | None,
    joined: Joined,
    columns: Mapping[str, np.ndarray],
) -> None:
    if header:
        lines = _extended(source, header, joined.matches.lines, columns)
    else:
        lines = _new(joined, columns)
    with whole_file(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(lines)


def _cells(columns: Mapping[str, np.ndarray], digits: int = 8) -> Iterator[str]:
    """Each row's values, with tabs between them."""
    filled = [features.neutral_where_missing(values) for values in columns.values()]
    template = "\t".join([f"%.{digits}g"] * len(filled))
    for start in range(0, len(filled[0]), _ROWS_AT_A_TIME):
        parts = (values[start : start + _ROWS_AT_A_TIME].tolist() for values in filled)
        yield from map(template.__mod__, zip(*parts, strict=True))


def _extended(
    source: Path, header: PinHeader, lines: np.ndarray, columns: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """The engine's text is copied as it is. Only empty lines and repeated headers go."""
    at, added, wanted = header.peptide, _cells(columns), set(lines.tolist())
    yield "\t".join([*header.names[:at], *columns, *header.names[at:]]) + "\n"
    with text_file(source, "a .pin") as file:
        for line, text in itertools.islice(enumerate(file, 1), header.line, None):
            cells = text.rstrip("\n").split("\t", at)
            if line in wanted:
                if len(cells) <= at:
                    raise InputError(f"line {line} has fewer cells than the header")
                cells.insert(at, next(added))
            elif line == header.line + 1 and cells[0].lower() == "defaultdirection":
                cells = [*cells[:at], *["0"] * (at - len(cells) + len(columns))]
            else:
                continue
            yield "\t".join(cells) + "\n"
        if next(added, None):
            raise InputError("it changed while it was being rescored")


def _new(joined: Joined, columns: Mapping[str, np.ndarray]) -> Iterator[str]:
    matches = joined.matches
    runs = [_SPACE.sub("_", name) or "run" for name in matches.run_names]
    has_runs = len(runs) > 1  # then ScanNr alone does not tell the spectra apart
    own = _engines_columns(joined)
    names = ["SpecId", "Label", "ScanNr", "ExpMass", "CalcMass", *["FileName"] * has_runs]
    yield "\t".join([*names, *own, *columns, "Peptide", "Proteins"]) + "\n"

    hits: dict[str, int] = {}
    numbers = _scan_numbers(matches.scans)
    masses = _cells({"": _measured(joined), "calc": matches.calculated + PROTON_DA}, 10)
    for row, texts in enumerate(zip(masses, _cells(own, 15), _cells(columns), strict=True)):
        run, scan, is_decoy = runs[matches.runs[row]], numbers[row], matches.decoys[row]
        name = f"{run}_{scan}_{matches.charges[row]}"
        hits[name] = hits.get(name, 0) + 1
        peptide = _SPACE.sub("", without_flanks(matches.peptides[row]))
        proteins = [_SPACE.sub("_", p.strip()) for p in matches.proteins[row].split(";")]
        proteins = [*filter(None, proteins)] or ["decoy_unknown" if is_decoy else "unknown"]
        cells = [f"{name}_{hits[name]}", "-1" if is_decoy else "1", scan, texts[0]]
        cells += [*[run] * has_runs, *texts[1:], f"-.{peptide}.-", *proteins]
        yield "\t".join(cells) + "\n"


def _scan_numbers(scans: list[str]) -> list[str]:
    """An id that is no number gets one that no scan has."""
    last = max((int(scan) for scan in scans if scan.isdecimal()), default=0)
    ids = dict.fromkeys(scan for scan in scans if not scan.isdecimal())
    given = {scan: str(number) for number, scan in enumerate(ids, last + 1)}
    return [given.get(scan, scan) for scan in scans]


def _measured(joined: Joined) -> np.ndarray:
    """MH+. Hits of one spectrum compete if it is equal; a second peptide keeps its own mass."""
    matches = joined.matches
    masses = np.where(matches.measured > 0, matches.measured, matches.calculated)
    for row in np.flatnonzero(np.isnan(matches.measured) & (joined.precursor_mz + masses > 0)):
        mz, charge = joined.precursor_mz[row], matches.charges[row]
        if charge and is_isotope(mz, masses[row] / charge + PROTON_DA, charge):
            masses[row] = (mz - PROTON_DA) * charge
    return masses + PROTON_DA


def _engines_columns(joined: Joined) -> dict[str, np.ndarray]:
    """Its scores, and the length and charge. q-values and PEPs were made from the labels."""
    matches, columns, sparse = joined.matches, {}, []
    for name, values in matches.scores.items():
        name = _SPACE.sub("_", name.strip())
        if re.search(r"q.?val|(?<![a-z])pep$|posterior", name.lower()):
            continue
        if np.isfinite(values).mean() < 0.5:
            sparse.append(name)
            continue
        columns[f"engine_{name}" if name.lower() in features.NAMES else name] = values
        if _EXPECTATION.match(name) and np.nanmin(values) >= 0:
            columns[f"ln_{name}"] = np.log(np.maximum(values, 1e-300))
    if sparse:
        _log.info("Left out scores that most rows lack: %s.", ", ".join(sparse))
    lengths = np.array([len(stripped(peptide)) for peptide in matches.peptides], float)
    charges = {f"Charge{z}": matches.charges == z for z in np.unique(matches.charges) if z}
    return columns | {"PepLen": lengths} | charges
