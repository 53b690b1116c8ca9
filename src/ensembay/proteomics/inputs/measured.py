"""Measured spectra: read them from an MGF file, and find their fragment ions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from ensembay.chemistry.notation import split_charge
from ensembay.chemistry.rules import FixedModifications
from ensembay.errors import InputError
from ensembay.prosit.fragments import mask_impossible
from ensembay.proteomics.inputs.cells import parse_charge
from ensembay.proteomics.inputs.text_files import text_file
from ensembay.proteomics.predictable import canonical

_PEPTIDE_KEYS = ("seq", "sequence", "peptide")
_NO_CHARGE = re.compile(r"\s*CHARGE\s*=\s*$", re.IGNORECASE)


class Tolerance(NamedTuple):
    size: float
    unit: str  # ppm or Da

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        match = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(ppm|da)\s*", text.lower())
        if not match or not (size := float(match[1].replace(",", "."))):
            raise InputError(f"the tolerance {text!r} needs a size and a unit: 20ppm, or 0.4Da")
        return cls(size, "ppm" if match[2] == "ppm" else "Da")

    def in_daltons(self, mz: np.ndarray) -> np.ndarray | float:
        return self.size * 1e-6 * mz if self.unit == "ppm" else self.size


@dataclass(frozen=True)
class Measured:
    title: str
    fields: dict[str, str]  # the lines above the peaks, with keys in lower case
    mz: np.ndarray
    intensity: np.ndarray

    def precursor(self, fixed: FixedModifications, approximate: bool = False) -> tuple[str, int]:
        """The canonical peptide and the charge. InputError says why there are none."""
        named = [self.fields[key] for key in _PEPTIDE_KEYS if self.fields.get(key)]
        if not named:
            raise InputError("it has no SEQ= line that names its peptide")
        spelling, suffix = split_charge(named[0])
        if not (charge := suffix or self.fields.get("charge")):
            raise InputError("it has no CHARGE= line")
        return canonical(spelling, fixed, approximate), parse_charge(charge)

    def ions(self, slot_mz: np.ndarray, tolerance: Tolerance) -> np.ndarray:
        """For each slot [174], the strongest peak near its m/z, or 0. Impossible ions are -1."""
        near = np.abs(self.mz[:, None] - slot_mz) <= tolerance.in_daltons(slot_mz)
        strongest = (near * self.intensity[:, None]).max(axis=0, initial=0)
        return mask_impossible(strongest, slot_mz > 0)


class _Lines:
    """The file without its empty CHARGE= lines, which pyteomics refuses."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def __iter__(self) -> Iterator[str]:
        return (line for line in self._file if not _NO_CHARGE.match(line))

    def __getattr__(self, name: str) -> object:
        return getattr(self._file, name)


def read_mgf(path: Path) -> Iterator[Measured]:
    from pyteomics import mgf  # slow to import
    from pyteomics.auxiliary import PyteomicsError

    number = 0
    with text_file(path, "an MGF file") as file:
        try:
            spectra = mgf.MGF(_Lines(file), convert_arrays=1, read_charges=False)
            for number, spectrum in enumerate(spectra, start=1):
                if spectrum is None:
                    raise InputError(f"spectrum {number} has no END IONS; is the file cut short?")
                fields = {key.strip(): str(value) for key, value in spectrum["params"].items()}
                mz, intensity = spectrum["m/z array"], spectrum["intensity array"]
                if len(mz) != len(intensity) or not np.isfinite([mz, intensity]).all():
                    raise InputError(f"a peak of spectrum {number} lacks its m/z or its intensity")
                title = fields.get("title") or f"spectrum {number}"
                yield Measured(title, fields, mz[intensity > 0], intensity[intensity > 0])
        except PyteomicsError as error:
            raise InputError(f"spectrum {number + 1}: {' '.join(error.message.split())}") from error
        if not number:
            raise InputError("no line reads BEGIN IONS, so it is no MGF file")


def find_spectrum(
    path: Path, precursor: tuple[str, int], title: str | None, fixed: FixedModifications
) -> Measured:
    """The spectrum with this title, else the first of this precursor, else the file's only one."""
    count, unidentified = 0, None
    for spectrum in read_mgf(path):
        count += 1
        if title and title in (spectrum.title, spectrum.fields.get("scans")):
            return spectrum
        unidentified = None if spectrum.fields.keys() & _PEPTIDE_KEYS else spectrum
        with suppress(InputError):
            if not title and spectrum.precursor(fixed, approximate=True) == precursor:
                return spectrum
    if title:
        raise InputError(f"{path} has no spectrum whose TITLE or SCANS is {title!r}")
    if count == 1 and unidentified:
        return unidentified
    wanted = "{}/{}".format(*precursor)
    raise InputError(f"{path} has no spectrum whose SEQ is {wanted}; choose one with --title")
