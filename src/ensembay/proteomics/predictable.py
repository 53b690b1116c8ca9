"""Which peptides the intensity networks take, and what stands in for the others."""

import re

from ensembay.chemistry.notation import parse
from ensembay.chemistry.peptidoform import Peptidoform
from ensembay.chemistry.rules import FixedModifications, Rule
from ensembay.chemistry.unimod import Modification
from ensembay.errors import InputError
from ensembay.prosit.peptides import AMINO_ACIDS, MAX_LENGTH, MIN_LENGTH, MODIFIED

APPROXIMATE_FIX = "--approximate predicts the peptide without it, at exact m/z"

_PLAIN = re.compile(f"[{AMINO_ACIDS}]{{{MIN_LENGTH},{MAX_LENGTH}}}")
_KNOWN = re.compile("|".join(map(re.escape, MODIFIED)))


def canonical(
    spelling: str, fixed: FixedModifications | None = None, approximate: bool = False
) -> str:
    """Rewrite a peptide such as `_ACM(ox)K_` as `AC[UNIMOD:4]M[UNIMOD:35]K`, or refuse it."""
    peptide = (fixed or FixedModifications()).apply(parse(spelling))
    require_predictable(peptide, approximate)
    return str(peptide)


def require_predictable(peptide: Peptidoform, approximate: bool) -> None:
    if not _PLAIN.fullmatch(sequence := peptide.sequence):
        shown = repr(sequence if len(sequence) <= 60 else f"{sequence[:57]}...")
        if rare := [letter for letter in sequence if letter not in AMINO_ACIDS]:
            raise InputError(f"peptide {shown} holds {rare[0]!r}, which is not supported")
        allowed = f"{MIN_LENGTH}-{MAX_LENGTH} residues are supported"
        raise InputError(f"peptide {shown} has length {len(sequence)}; {allowed}")
    for position, modification in () if approximate else peptide.modifications:
        site = peptide.site(position)
        if not _is_known(site, modification):
            what = f"{site}[{modification.name}]"
            if len(site) > 1:
                what = f"the {site}inal modification {modification.name}"
            raise InputError(f"{what} is not supported", fix=APPROXIMATE_FIX)
    if not approximate and len(dict(peptide.modifications)) < len(peptide.modifications):
        raise InputError("two modifications on one site are not supported", fix=APPROXIMATE_FIX)


def is_known(rule: Rule) -> bool:
    """Whether the networks know this modification wherever the rule can put it."""
    sites = rule.residues or [rule.end]
    return all(_is_known(site, rule.modification) for site in sites)


def for_network(peptide: str) -> str:
    """A canonical peptide without the modifications that the networks lack."""
    if "[" not in peptide or "[" not in _KNOWN.sub("", peptide):
        return peptide
    form = Peptidoform.read(peptide)
    known = {at: each for at, each in form.modifications if _is_known(form.site(at), each)}
    return str(Peptidoform(form.sequence, tuple(known.items())))


def _is_known(site: str, modification: Modification) -> bool:
    return f"{site}[{modification.tag}]" in MODIFIED
