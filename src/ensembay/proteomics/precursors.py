"""Gather the distinct precursors of a table or a digest, with all their proteins."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ensembay.errors import InputError
from ensembay.prosit import peptides
from ensembay.proteomics.inputs.proteins import is_decoy
from ensembay.proteomics.inputs.tables import Row
from ensembay.proteomics.notation import canonical, split_charge

DEFAULT_CHARGES = (2, 3)
DEFAULT_ENERGY = 30.0

# The (charge, collision energy) pairs at which a peptide is wanted.
Settings = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Precursors:
    """A batch: entry i of each field belongs to precursor i. A peptide's rows are adjacent."""

    peptides: list[str]  # canonical
    charges: np.ndarray
    energies: np.ndarray
    proteins: list[str]  # separated by semicolons, as are genes
    genes: list[str]
    decoys: np.ndarray

    def __len__(self) -> int:
        return len(self.peptides)

    @functools.cached_property
    def residues(self) -> np.ndarray:
        return peptides.encode_residues([peptide.encode() for peptide in self.peptides])


class _Entry(NamedTuple):
    settings: Settings
    proteins: str
    genes: str
    decoy: bool


class PrecursorSet:
    """Distinct precursors, in the order in which their peptides were first added.

    Whether a peptide recurs is known only at the end of the input, so the peptides are held in
    memory, at about 200 bytes each. Their spectra never are.
    """

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(
        self,
        peptide: str,
        settings: Settings,
        proteins: str = "",
        genes: str = "",
        decoy: bool = False,
    ) -> None:
        """Add a canonical peptide. One that is both a target and a decoy is a target."""
        entry = _Entry(settings, proteins, genes, decoy)
        if known := self._entries.get(peptide):
            if known == entry:
                return
            self._count -= len(known.settings)
            both = _shared(tuple(dict.fromkeys(known.settings + settings)))
            if known.decoy == decoy:
                names = _union(known.proteins, proteins), _union(known.genes, genes)
                entry = _Entry(both, *names, decoy)
            else:
                entry = (known if decoy else entry)._replace(settings=both)
        self._entries[peptide] = entry
        self._count += len(entry.settings)

    def forget_energies(self) -> None:
        """For a model with a fixed energy: precursors that differ in energy alone become one."""
        entries, self._entries, self._count = self._entries, {}, 0
        for peptide, entry in entries.items():
            settings = settings_for(tuple(charge for charge, _ in entry.settings), math.nan)
            self.add(peptide, settings, entry.proteins, entry.genes, entry.decoy)

    def batches(self, size: int) -> Iterator[Precursors]:
        """Batches of about `size` precursors that do not split a peptide."""
        rows: list[tuple[str, int, float, str, str, bool]] = []
        for peptide, (settings, proteins, genes, decoy) in self._entries.items():
            rows += [(peptide, z, energy, proteins, genes, decoy) for z, energy in settings]
            if len(rows) >= size:
                yield _batch(rows)
                rows = []
        if rows:
            yield _batch(rows)


@dataclass
class TableReading:
    """How a table's rows become precursors, and a count of what the rows lacked."""

    charges: tuple[int, ...] = DEFAULT_CHARGES
    energy: float = DEFAULT_ENERGY
    carbamidomethyl: bool = True
    rows_without_charge: int = field(default=0, init=False)
    rows_without_energy: int = field(default=0, init=False)

    def collect(self, rows: Iterable[Row], on_skip: Callable[[Row, str], None]) -> PrecursorSet:
        """`on_skip` gets each row that cannot be predicted, and the reason."""
        precursors = PrecursorSet()
        for row in rows:
            try:
                if row.problem or not row.peptide:
                    raise InputError(row.problem or "it has no peptide")
                spelling, suffix = split_charge(row.peptide)
                peptide = canonical(spelling, self.carbamidomethyl)
                charge = row.charge or suffix
                if suffix and parse_charge(suffix) != parse_charge(charge):
                    raise InputError(f"it gives two charges, {suffix} and {charge}")
                charges = (parse_charge(charge),) if charge else self.charges
                energy = parse_energy(row.energy) if row.energy else self.energy
            except InputError as error:
                on_skip(row, str(error))
                continue
            self.rows_without_charge += not charge
            self.rows_without_energy += not row.energy
            names = _names(row.protein), _names(row.gene)
            is_flagged = row.decoy.lower() in ("1", "+", "true", "yes")
            decoy = is_flagged or all(map(is_decoy, names[0].split(";")))
            precursors.add(peptide, settings_for(charges, energy), *names, decoy)
        return precursors


@functools.lru_cache(maxsize=4096)
def settings_for(charges: tuple[int, ...], energy: float) -> Settings:
    return tuple((charge, energy) for charge in dict.fromkeys(charges))


@functools.lru_cache(maxsize=256)
def parse_charge(text: str) -> int:
    """Read 2, 2+, +2 or 2.0."""
    charge = _number("charge", text.strip().removesuffix("+"))
    _check(peptides.one_hot_charges, charge)
    return int(charge)


@functools.lru_cache(maxsize=4096)
def parse_energy(text: str) -> float:
    """Read 27.5, 27,5 or 27.5%."""
    energy = _number("collision energy", text.strip().removesuffix("%"))
    _check(peptides.energies_from_percent, energy)
    return energy


def _number(name: str, text: str) -> float:
    # Neither number can reach a thousand, so a comma is always a decimal mark.
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{name} {text!r} is not a number") from None


def _check(rule: Callable[[np.ndarray], np.ndarray], value: float) -> None:
    """Apply the server's own rule to one value."""
    try:
        rule(np.array([value]))
    except InputError as error:
        raise InputError(error.reason, fix=error.fix) from None


@functools.lru_cache(maxsize=4096)
def _shared(settings: Settings) -> Settings:
    """One object for equal settings, as most peptides have the same."""
    return settings


@functools.lru_cache(maxsize=4096)
def _names(cell: str) -> str:
    """Tidy a list of names, and undo the apostrophe that keeps a cell from being a formula."""
    if cell.startswith(("'=", "'+", "'-", "'@")):
        cell = cell[1:]
    return _union(";".join(" ".join(name.split()) for name in cell.split(";")), "")


def _union(first: str, second: str) -> str:
    if first and second and ";" not in second:  # the usual case, without splitting a long list
        return first if f";{second};" in f";{first};" else f"{first};{second}"
    return ";".join(dict.fromkeys(filter(None, f"{first};{second}".split(";"))))


def _batch(rows: list[tuple[str, int, float, str, str, bool]]) -> Precursors:
    sequences, charges, energies, proteins, genes, decoys = map(list, zip(*rows, strict=True))
    return Precursors(
        sequences,
        np.array(charges, np.int32),
        np.array(energies),
        proteins,
        genes,
        np.array(decoys),
    )
