"""From the rows of a table to the precursors that are predicted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ensembay.chemistry.notation import split_charge
from ensembay.chemistry.rules import FixedModifications
from ensembay.errors import InputError
from ensembay.proteomics.inputs.cells import parse_charge, parse_energy, parse_names
from ensembay.proteomics.inputs.proteins import is_decoy
from ensembay.proteomics.inputs.tables import Row
from ensembay.proteomics.precursors import (
    DEFAULT_CHARGES,
    DEFAULT_ENERGY,
    PrecursorSet,
    settings_for,
)
from ensembay.proteomics.predictable import canonical


@dataclass
class TableReading:
    """How a table's rows become precursors, and a count of what the rows lacked."""

    charges: tuple[int, ...] = DEFAULT_CHARGES
    energy: float = DEFAULT_ENERGY
    fixed: FixedModifications = field(default_factory=FixedModifications)
    approximate: bool = False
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
                peptide = canonical(spelling, self.fixed, self.approximate)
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
            names = parse_names(row.protein), parse_names(row.gene)
            is_flagged = row.decoy.lower() in ("1", "+", "true", "yes")
            decoy = is_flagged or all(map(is_decoy, names[0].split(";")))
            precursors.add(peptide, settings_for(charges, energy), *names, decoy)
        return precursors
