"""From proteins to the precursors of a library."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ensembay.base.words import suggestion
from ensembay.errors import InputError
from ensembay.prosit.fragments import precursor_mz
from ensembay.prosit.peptides import (
    AMINO_ACIDS,
    CARBAMIDOMETHYL_C,
    MAX_LENGTH,
    MIN_LENGTH,
    OXIDISED_M,
    encode_residues,
)
from ensembay.proteomics.inputs.proteins import DECOY_PREFIX, Protein, is_decoy
from ensembay.proteomics.precursors import DEFAULT_CHARGES, PrecursorSet, settings_for

MAX_OXIDATIONS = 5  # the forms of a peptide grow with the power of this

_PLAIN = re.compile(f"[{AMINO_ACIDS}]+")
_MORE_ENZYMES = {"Glu-C": r"(?<=E)(?!P)", "Lys-N": r"(?=K)", "none": r"(?!)"}
_CHUNK = 4096

Owners = dict[str, list[tuple[str, str]]]  # each peptide's accessions, with their genes


@dataclass(frozen=True, kw_only=True)
class Digestion:
    enzyme: str = "trypsin"
    missed_cleavages: int = 1
    min_length: int = 7
    max_length: int = MAX_LENGTH
    charges: tuple[int, ...] = DEFAULT_CHARGES
    min_mz: float = 300
    max_mz: float = 1800
    carbamidomethyl: bool = True
    max_oxidations: int = 1
    remove_methionine: bool = True
    decoys: bool = False

    def __post_init__(self) -> None:
        cleavage_rule(self.enzyme)
        if not MIN_LENGTH <= self.min_length <= self.max_length <= MAX_LENGTH:
            raise InputError(
                f"the lengths {self.min_length}-{self.max_length} are no range within "
                f"{MIN_LENGTH}-{MAX_LENGTH}, which is what the networks take"
            )
        if not self.min_mz < self.max_mz:
            raise InputError(f"--min-mz {self.min_mz:g} must be below --max-mz {self.max_mz:g}")
        for name, limit in (("missed_cleavages", MAX_LENGTH), ("max_oxidations", MAX_OXIDATIONS)):
            if not 0 <= (value := getattr(self, name)) <= limit:
                raise InputError(f"--{name.replace('_', '-')} {value} is outside 0-{limit}")


def cleavage_rule(enzyme: str) -> str:
    """An enzyme's sites as a regular expression: the PSI-MS ontology's, else ExPASy's."""
    from pyteomics import parser  # slow to import

    known = parser.expasy_rules | parser.psims_rules | _MORE_ENZYMES
    rules = {_spelled(name): rule for name, rule in known.items()}
    if _spelled(enzyme) not in rules:
        raise InputError(f"there is no enzyme {enzyme!r}; {suggestion(enzyme, map(str, known))}")
    return rules[_spelled(enzyme)]


def _spelled(enzyme: str) -> str:
    return re.sub(r"[\s_-]", "", enzyme.lower())


def digest(
    proteins: Iterable[Protein], digestion: Digestion, energy: float
) -> tuple[PrecursorSet, list[str]]:
    """The precursors, and the peptides that were left out for letters such as X and U."""
    owners = _cleave(proteins, digestion)
    left_out = [peptide for peptide in owners if not _PLAIN.fullmatch(peptide)]
    for peptide in left_out:
        del owners[peptide]
    if digestion.decoys:
        owners |= _decoys(owners)

    precursors = PrecursorSet()
    charges = np.array(digestion.charges)
    forms = _modified_forms(owners, digestion)
    while chunk := list(itertools.islice(forms, _CHUNK)):
        residues = encode_residues([form[0].encode() for form in chunk])
        mz = precursor_mz(residues[:, None], charges)
        in_range = (mz >= digestion.min_mz) & (mz <= digestion.max_mz)
        for (peptide, accessions, genes, decoy), kept in zip(chunk, in_range.tolist(), strict=True):
            if wanted := tuple(itertools.compress(digestion.charges, kept)):
                precursors.add(peptide, settings_for(wanted, energy), accessions, genes, decoy)
    return precursors, left_out


def _cleave(proteins: Iterable[Protein], digestion: Digestion) -> Owners:
    from pyteomics import parser

    rule = cleavage_rule(digestion.enzyme)
    limits = digestion.missed_cleavages, digestion.min_length, digestion.max_length
    owners: Owners = {}
    for protein in proteins:
        names = protein.accession, protein.gene
        found = []
        if digestion.remove_methionine and protein.sequence.startswith("M"):
            # Only the first peptides change, and a rule looks no more than a few residues ahead.
            start = protein.sequence[1 : 2 * MAX_LENGTH].partition("*")[0]
            found += [p for at, p in parser.icleave(start, rule, *limits, regex=True) if at == 0]
        for chain in protein.sequence.split("*"):  # a stop codon
            found += [peptide for _, peptide in parser.icleave(chain, rule, *limits, regex=True)]
        for peptide in dict.fromkeys(found):
            owners.setdefault(peptide, []).append(names)
    return owners


def _decoys(owners: Owners) -> Owners:
    """Each target reversed between its ends, which keeps its mass and its cleavage sites."""
    taken = {peptide.replace("I", "L") for peptide in owners}  # I and L weigh the same
    decoys: Owners = {}
    for peptide, names in owners.items():
        decoy = peptide[0] + peptide[-2:0:-1] + peptide[-1]
        targets = [(DECOY_PREFIX + name, gene) for name, gene in names if not is_decoy(name)]
        if targets and decoy.replace("I", "L") not in taken:
            decoys[decoy] = targets
    return decoys


def _modified_forms(owners: Owners, digestion: Digestion) -> Iterator[tuple[str, str, str, bool]]:
    """Each form of each peptide, with its accessions, its genes and whether it is a decoy."""
    for peptide, names in owners.items():
        targets = [pair for pair in names if not is_decoy(pair[0])]
        accessions, genes = (
            ";".join(dict.fromkeys(filter(None, column)))
            for column in zip(*(targets or names), strict=True)
        )
        for form in _oxidised(peptide, digestion.max_oxidations):
            modified = form.replace("C", CARBAMIDOMETHYL_C) if digestion.carbamidomethyl else form
            yield modified, accessions, genes, not targets


def _oxidised(peptide: str, most: int) -> Iterator[str]:
    yield peptide
    sites = [at for at, letter in enumerate(peptide) if letter == "M"] if "M" in peptide else []
    for count in range(1, min(most, len(sites)) + 1):
        for chosen in itertools.combinations(sites, count):
            yield "".join(OXIDISED_M if at in chosen else x for at, x in enumerate(peptide))
