"""Read a peptide as any search engine spells it, and write it as the server takes it."""

import functools
import re

from ensembay.chemistry.masses import AMINO_ACID_DA, MODIFICATION_DA
from ensembay.errors import InputError
from ensembay.prosit.peptides import (
    AMINO_ACIDS,
    CARBAMIDOMETHYL_C,
    MAX_LENGTH,
    MIN_LENGTH,
    SUPPORTED,
    peptide_problem,
)

# For each residue that may be modified: the Unimod number and the names, in lower case.
_MODIFICATIONS = {
    "C": ("4", {"carbamidomethyl", "carbamidomethylation", "cam", "ca"}),
    "M": ("35", {"oxidation", "ox"}),
    "K": ("259", {"label:13c(6)15n(2)", "lys8"}),
    "R": ("267", {"label:13c(6)15n(4)", "arg10"}),
}
_MAX_CHARACTERS = 2000

_PLAIN = re.compile(f"[{AMINO_ACIDS}]{{{MIN_LENGTH},{MAX_LENGTH}}}")
_FLANKED = re.compile(r"[A-Za-z_-]\.(.+)\.[A-Za-z_-]")  # K.PEPTIDE.R
_TAG = re.compile(r"(\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))")  # MaxQuant nests parentheses
_SITE = re.compile(r"\s*\([a-z]\)$")  # the end of "Oxidation (M)"
_MASS = re.compile(r"([+-]?)\d+(?:\.(\d+))?")
_BARE_SHIFT = re.compile(r"[+-]\d+(\.\d+)?")  # M+15.995, as annotated MGF files have it
_UNIMOD = re.compile(r"\[UNIMOD:(\d+)\]")


def canonical(spelling: str, carbamidomethyl: bool = True) -> str:
    """Rewrite a peptide such as `_ACM(ox)K_` as `AC[UNIMOD:4]M[UNIMOD:35]K`.

    Search engines leave fixed modifications out, so a bare C is carbamidomethylated unless
    `carbamidomethyl` is false. Raises InputError for what the networks cannot predict.
    """
    bare_c = CARBAMIDOMETHYL_C if carbamidomethyl else "C"
    if _PLAIN.fullmatch(spelling):
        return spelling.replace("C", bare_c)
    if len(spelling) > _MAX_CHARACTERS:
        raise InputError(f"the peptide has {len(spelling)} characters; is this the right column?")

    text = spelling.strip()
    if flanked := _FLANKED.fullmatch(text):
        text = flanked[1]
    if not _TAG.search(text):
        text = _BARE_SHIFT.sub(r"[\g<0>]", text)
    parts = _TAG.split(text.strip("_"))  # residues, tag, residues, tag, ... residues
    runs, tags = parts[::2], parts[1::2]
    if tags and (runs[0] in ("", ".") or (runs[0] == "n" and runs[1].isupper())):
        raise InputError(f"the N-terminal modification {tags[0]} is not supported")
    letters = "".join(runs)
    if not (letters.isupper() or letters.islower()) and letters.lower() != letters.upper():
        raise InputError(
            f"peptide {spelling!r} mixes letter cases, which some tools use for modifications; "
            "write them out, as in M[UNIMOD:35]"
        )

    pieces = []
    for run, tag in zip(runs, tags, strict=False):
        pieces += [run[:-1].upper().replace("C", bare_c), _modified(run[-1:].upper(), tag)]
    peptide = "".join(pieces) + runs[-1].upper().replace("C", bare_c)
    if problem := peptide_problem(peptide):
        raise InputError(problem)
    return peptide


def split_charge(text: str) -> tuple[str, str]:
    """Split `PEPTIDEK/2`. The charge is empty if there is none."""
    peptide, slash, charge = text.rpartition("/")
    return (peptide, charge) if slash and not set(charge) & set("])") else (text, "")


def stripped(peptide: str) -> str:
    """A canonical peptide's letters alone."""
    return _UNIMOD.sub("", peptide) if "[" in peptide else peptide


def with_masses(peptide: str) -> str:
    """A canonical peptide with mass shifts, which libraries parse without fetching Unimod."""
    return _UNIMOD.sub(lambda tag: f"[+{MODIFICATION_DA[tag[1]]}]", peptide)


@functools.lru_cache(maxsize=1024)
def _modified(residue: str, tag: str) -> str:
    if residue in _MODIFICATIONS:
        number, names = _MODIFICATIONS[residue]
        name = _SITE.sub("", tag[1:-1].strip().lower())
        is_named = name in names or name in (f"unimod:{number}", f"u:{number}")
        if is_named or _is_mass_of(name, AMINO_ACID_DA[residue], MODIFICATION_DA[number]):
            return f"{residue}[UNIMOD:{number}]"
    raise InputError(f"{residue}{tag} is not supported; supported are {SUPPORTED}")


def _is_mass_of(text: str, residue_da: float, shift_da: float) -> bool:
    """Whether `text` is the shift or, if it has no sign, the modified residue's whole mass."""
    if not (number := _MASS.fullmatch(text)):
        return False
    tolerance_da = max(0.6 * 10 ** -len(number[2] or ""), 0.002)
    meanings = [shift_da] if number[1] else [shift_da, residue_da + shift_da]
    return any(abs(float(text) - mass) <= tolerance_da for mass in meanings)
