"""The names that programs give their columns."""

import re
from collections.abc import Mapping, Sequence

from ensembay.errors import InputError
from ensembay.proteomics.inputs.rows import MZ, NEUTRAL, PROTONATED

# For each column of masses, what its numbers are. An empty kind differs between programs.
CALCULATED = {
    "fgprecmz": MZ, "mzlibrary": MZ, "precursormzlibrary": MZ, "calculatedmz": MZ, "calcmz": MZ,
    "theoreticalmz": MZ, "theomz": MZ, "theomhda": PROTONATED, "theomh": PROTONATED,
    "calcmh": PROTONATED, "calcneutralmass": NEUTRAL, "calculatedpeptidemass": NEUTRAL,
    "calcneutralpepmass": NEUTRAL, "peptidemonoisotopicmass": NEUTRAL, "calcmass": "",
    "calculatedmass": "", "theoreticalmass": "",
}  # fmt: skip
MEASURED = {
    "msmsmz": MZ, "calibratedobservedmz": MZ, "observedmz": MZ, "mzobserved": MZ, "mzda": MZ,
    "precursormzobserved": MZ, "experimentalmz": MZ, "expmz": MZ, "precursormz": MZ, "mz": MZ,
    "mhda": PROTONATED, "expneutralmass": NEUTRAL, "precursorneutralmass": NEUTRAL,
    "neutralmass": NEUTRAL, "observedmass": NEUTRAL, "expmass": "", "precursormass": "",
    "monoisotopicmass": "", "peptidemass": "", "mass": "",
}  # fmt: skip
MINUTES = {
    "retentiontime": 1, "rt": 1, "rtmin": 1, "egapexrt": 1, "retention": 1 / 60,
    "retentiontimesec": 1 / 60, "rtobserved": 1 / 60, "precursorrtobserved": 1 / 60,
}  # fmt: skip

# Names without case or punctuation, best first. Modified sequences come before bare ones.
COLUMN_NAMES = {
    "peptide": (
        "labeledpeptide", "fglabeledsequence", "modifiedsequence", "modifiedpeptidesequence",
        "modifiedpeptide", "egmodifiedsequence", "egmodifiedpeptide", "fullunimodpeptidename",
        "peptidemodifiedsequence", "peptidoform", "proforma", "egprecursorid", "annotatedsequence",
        "peptide", "peptides", "peptidesequence", "peptidesequences", "sequence", "sequences",
        "precursorsequence", "plainpeptide", "strippedsequence", "strippedpeptide",
    ),
    "charge": (
        "precursorcharge", "precursorcharges", "charge", "charges", "fgcharge", "chargestate", "z",
    ),
    "energy": ("collisionenergy", "collisionenergies", "normalizedcollisionenergy", "nce", "ce"),
    "protein": (
        "proteinids", "proteinid", "proteins", "uniprotids", "uniprotid", "proteingroups",
        "proteingroup", "pgproteingroups", "pgproteinaccessions", "pgproteins", "protein",
        "proteinaccessions", "masterproteinaccessions", "locusname", "accession", "proteinname",
    ),
    "gene": ("genes", "genename", "genenames", "gene", "pggenes"),
    "decoy": ("decoy", "isdecoy", "egisdecoy", "precursordecoy", "reverse", "targetdecoy"),
    "label": ("label",),
    "sites": ("modsites", "precursormodsites", "ptmlocations", "modificationsites", "modpositions"),
    "calculated": tuple(CALCULATED),
    "measured": tuple(MEASURED),
    "error_ppm": ("simplemasserrorppm",),
    "type": ("type",),
    "label_state": ("labelingstate",),
    "q": (
        "qvalue", "qval", "egqvalue", "spectrumq", "precursorqval", "percolatorqvalue",
        "mokapotqvalue", "psmqvalue", "qvalityqvalue",
    ),
    "pep": (
        "pep", "egpep", "percolatorpep", "mokapotpep", "posteriorerrorprob", "qvalitypep",
        "posteriorerror", "peptideprophetprobability", "probability",
    ),
    "rank": ("rank", "hitrank", "num"),
    "spec_id": ("specid", "psmid", "spectrum"),
    "run": ("rawfile", "run", "rfilename", "rawname", "filename", "spectrumfile"),
    "scan": (
        "scannr", "scannumber", "msmsscannumber", "scan", "scannum", "firstscan", "ms2scan",
        "ms2id", "spectrumid",
    ),
    "retention": tuple(MINUTES),
    "mobility": ("ionmobility", "im", "egionmobility", "ook0", "1k0", "mobilityobserved"),
}  # fmt: skip
# The kinds that a user can choose. Only they tell a header from a title, and must be unique.
MAIN_KINDS = ("peptide", "charge", "energy", "protein", "gene")

# Whatever looks like a list of modifications is one, so that none is ignored. The exceptions are
# counts, guesses about an open search's mass shift, and the same list in other coordinates.
_MODIFICATIONS = re.compile(
    r"(?!n(um|umberof)?mod|max|observed|.*(site|position|protein|count|score|prob))"
    r"(.*(modifications?|mods|ptms)(info|list|names?|variable|fixed)?|ptm|(pep)?(var)?mod(info)?)"
)


def find_columns(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """For each kind of column, the positions that hold it, best first."""
    columns = matches(header, chosen)
    for kind in MAIN_KINDS:
        found = columns[kind]
        if not found and (kind == "peptide" or kind in chosen):
            wanted = f"column {chosen[kind]!r}" if kind in chosen else "peptide column"
            names = ", ".join(map(repr, header[:30]))
            raise InputError(f"there is no {wanted} among {names}; name it with --{kind}-column")
        if len(found) > 1 and key(header[found[0]]) == key(header[found[1]]):
            raise InputError(f"two columns are named {header[found[0]]!r}; rename one")
    return columns


def matches(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        if not name.startswith("# "):  # Proteome Discoverer's "# Proteins" is a count
            positions.setdefault(key(name), []).append(index)
    if positions.keys().isdisjoint(COLUMN_NAMES["peptide"]) and header and header[0][:2] == "# ":
        positions.setdefault(key(header[0]), []).insert(0, 0)  # a header written as a comment
    listed = [
        i for name, found in positions.items() if _MODIFICATIONS.fullmatch(name) for i in found
    ]
    return {"modifications": listed} | {
        kind: [
            index
            for name in ([key(chosen[kind])] if kind in chosen else names)
            for index in positions.get(name, ())
        ]
        for kind, names in COLUMN_NAMES.items()
    }


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
