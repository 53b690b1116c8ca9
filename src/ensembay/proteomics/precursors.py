"""Gather the distinct precursors of a table or a digest, with all their proteins."""

import functools
import hashlib
import itertools
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensembay.base.parts.spans import Position, Span
from ensembay.chemistry import ladder
from ensembay.chemistry.masses import PROTON_DA
from ensembay.chemistry.peptidoform import reversed_between_ends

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
    # The library's target that a decoy is the reverse of, by the decoy's peptide and charge.
    pairs: Mapping[tuple[str, int], str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, peptides: list[str], charges: ArrayLike, energy: ArrayLike = math.nan
    ) -> "Precursors":
        """Make a batch of targets that have no proteins."""
        count = len(peptides)
        energies = np.broadcast_to(np.asarray(energy, float), count)
        names, decoys = [""] * count, np.zeros(count, bool)
        return cls(peptides, np.asarray(charges, np.int32), energies, names, names, decoys)

    @classmethod
    def joined(cls, batches: Sequence["Precursors"]) -> "Precursors":
        return cls(
            [peptide for batch in batches for peptide in batch.peptides],
            np.concatenate([batch.charges for batch in batches]),
            np.concatenate([batch.energies for batch in batches]),
            [names for batch in batches for names in batch.proteins],
            [names for batch in batches for names in batch.genes],
            np.concatenate([batch.decoys for batch in batches]),
            {decoy: target for batch in batches for decoy, target in batch.pairs.items()},
        ).with_masses(np.concatenate([batch.masses for batch in batches]))

    def __len__(self) -> int:
        return len(self.peptides)

    def take(self, rows: np.ndarray) -> "Precursors":
        peptides, proteins, genes = (
            [column[row] for row in rows] for column in (self.peptides, self.proteins, self.genes)
        )
        charges, energies, decoys = self.charges[rows], self.energies[rows], self.decoys[rows]
        return Precursors(peptides, charges, energies, proteins, genes, decoys, self.pairs)

    def peptide_start(self, row: int) -> int:
        """Return the first row from this one on at which a peptide begins, or else the end."""
        while 0 < row < len(self) and self.peptides[row] == self.peptides[row - 1]:
            row += 1
        return min(row, len(self))

    @functools.cached_property
    def targets(self) -> list[str]:
        """For a decoy, the peptide that it was made from. Empty if that is not in the library."""
        ions = zip(self.peptides, self.charges.tolist(), strict=True)
        return [self.pairs.get(ion, "") for ion in ions]

    @functools.cached_property
    def residue_masses(self) -> np.ndarray:
        """The mass of each residue: float64 [N, L], padded with 0."""
        return ladder.padded_masses(self.peptides)

    def with_masses(self, masses: np.ndarray) -> "Precursors":
        """Take the masses that were computed before, to save reading the peptides again."""
        vars(self)["masses"] = masses
        return self

    @functools.cached_property
    def masses(self) -> np.ndarray:
        """The neutral masses: float64 [N]."""
        return ladder.peptide_masses(self.residue_masses)

    @property
    def mz(self) -> np.ndarray:
        return self.masses / self.charges + PROTON_DA

    def ladder_mz(self, slots: int | None = None) -> np.ndarray:
        """Return the m/z of the b and y ions as a ladder [N, slots]. Impossible ions are -1."""
        masses = self.residue_masses
        mz = ladder.slot_mz(masses, ladder.possible_ions(masses, self.charges))
        return mz if slots is None else ladder.resized(mz, slots)


class PrecursorSource(ABC):
    """Distinct precursors whose number is known before any is predicted.

    They lie in sections, which can be made one at a time, so they need not be in memory. Every pass
    gives the same batches in the same order.
    """

    @property
    @abstractmethod
    def counts(self) -> Sequence[int]:
        """The number of precursors in each section."""

    @property
    @abstractmethod
    def peptides(self) -> Iterable[str]:
        """Canonical peptides among which is every length and modification that occurs."""

    @abstractmethod
    def identity(self) -> str:
        """Return a text that only the same precursors, in the same sections, share."""

    @abstractmethod
    def forget_energies(self) -> None:
        """Merge precursors that differ only in energy, for a model whose energy is fixed."""

    @abstractmethod
    def section(self, number: int, size: int) -> Iterator[Precursors]:
        """Yield a section in batches of at most about `size` that do not split a peptide."""

    def __len__(self) -> int:
        return sum(self.counts)

    def batches(self, size: int) -> Iterator[Precursors]:
        for number in range(len(self.counts)):
            yield from self.section(number, size)

    def within(self, span: Span, size: int) -> Iterator[tuple[Position, Precursors]]:
        """Yield the peptides whose first row is in the span, in batches with their positions."""
        for number in range(span.start.section, span.end.section + bool(span.end.item)):
            row = 0
            for batch in self.section(number, size):
                rows = Span(Position(number, row), Position(number, row + len(batch)))
                if rows.start >= span.end:
                    return
                if wanted := rows.overlap(span):
                    start, end = (batch.peptide_start(each.item - row) for each in wanted)
                    if start < end:
                        part = batch if wanted == rows else batch.take(np.arange(start, end))
                        yield Position(number, row + start), part
                row += len(batch)


class _Entry(NamedTuple):
    settings: Settings
    proteins: str
    genes: str
    decoy: bool


class PrecursorSet(PrecursorSource):
    """Distinct precursors, in the order in which their peptides were first added.

    Whether a peptide recurs is known only at the end of the input, so the peptides are held in
    memory, at about 120 bytes each. Their spectra never are.
    """

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._count = 0

    @property
    def counts(self) -> Sequence[int]:
        return [self._count]

    def identity(self) -> str:
        digest, entries = hashlib.sha256(), iter(self._entries.items())
        while some := list(itertools.islice(entries, 10_000)):
            digest.update(json.dumps(some).encode())
        return digest.hexdigest()

    @property
    def peptides(self) -> Iterable[str]:
        return self._entries.keys()

    def add(
        self,
        peptide: str,
        settings: Settings,
        proteins: str = "",
        genes: str = "",
        decoy: bool = False,
    ) -> None:
        """Add a canonical peptide. One that is both a target and a decoy is a target."""
        entry = _shared_entry(settings, proteins, genes, decoy)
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
        """Merge precursors that differ only in energy, for a model whose energy is fixed."""
        entries, self._entries, self._count = self._entries, {}, 0
        for peptide, entry in entries.items():
            settings = settings_for(tuple(charge for charge, _ in entry.settings), math.nan)
            self.add(peptide, settings, entry.proteins, entry.genes, entry.decoy)

    def section(self, number: int, size: int) -> Iterator[Precursors]:
        return self.paired_with(self, size)

    def paired_with(self, targets: "PrecursorSet", size: int) -> Iterator[Precursors]:
        """Yield the batches, and look for the target of each of their decoys among `targets`."""
        rows: list[tuple[str, int, float, str, str, bool]] = []
        for peptide, (settings, proteins, genes, decoy) in self._entries.items():
            rows += [(peptide, z, energy, proteins, genes, decoy) for z, energy in settings]
            if len(rows) >= size:
                yield targets._batch(rows)
                rows = []
        if rows:
            yield targets._batch(rows)

    def _batch(self, rows: list[tuple[str, int, float, str, str, bool]]) -> Precursors:
        peptides, charges, energies, proteins, genes, decoys = map(list, zip(*rows, strict=True))
        pairs: dict[tuple[str, int], str] = {}
        for decoy in dict.fromkeys(itertools.compress(peptides, decoys)):
            target = reversed_between_ends(decoy)
            if (entry := self._entries.get(target)) and not entry.decoy:
                pairs |= {(decoy, charge): target for charge, _ in entry.settings}
        numbers = np.array(charges, np.int32), np.array(energies, float)
        return Precursors(peptides, *numbers, proteins, genes, np.array(decoys), pairs)


@functools.lru_cache(maxsize=4096)
def settings_for(charges: tuple[int, ...], energy: float) -> Settings:
    return tuple((charge, energy) for charge in dict.fromkeys(charges))


@functools.lru_cache(maxsize=4096)
def _shared(settings: Settings) -> Settings:
    """Return one object for equal settings, as most peptides have the same."""
    return settings


# A protein's peptides mostly have equal entries, which would take a third of a set's memory.
_shared_entry = functools.lru_cache(maxsize=1 << 16)(_Entry)


def _union(first: str, second: str) -> str:
    if first and second and ";" not in second:  # the usual case, without splitting a long list
        return first if f";{second};" in f";{first};" else f"{first};{second}"
    return ";".join(dict.fromkeys(filter(None, f"{first};{second}".split(";"))))
