"""Each engine's way to write a modified peptide, its mass and its confidence."""

import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.results import MZID, PEPXML, PIN, read

from ensembay.errors import InputError
from ensembay.proteomics.inputs.proteins import read_proteins
from ensembay.proteomics.inputs.results import read_rows

# Each holds LGGM[Oxidation]EQVTR/2, which weighs 1005.4913 and has an m/z of 503.7529.
ENGINES = {
    "alphabase": "sequence|mods|mod_sites|charge|precursor_mz\nLGGMEQVTR|Oxidation@M|4|2|503.753",
    "fragpipe psm": "Spectrum|Peptide|Modified Peptide|Charge|Calculated M/Z|Assigned Modifications"
    "|Observed Modifications\na.7.7.2|LGGMEQVTR|LGGM[147]EQVTR|2|503.7529|4M(15.9949)|Unannotated",
    "fragpipe ion": "Peptide Sequence|M/Z|Charge|Assigned Modifications\n"
    "LGGMEQVTR|503.7529|2|4M(15.9949)",
    "fragpipe peptide": "Peptide|Charges|Assigned Modifications\nLGGMEQVTR|2|4M(15.9949)",
    "fragpipe pin": "SpecId|Label|ExpMass|hyperscore|Peptide|Proteins\n"
    "a.7.7.2_1|1|1006.495|20|K.LGGM[15.9949]EQVTR2.A|P1",
    "discoverer psm": "Annotated Sequence|Modifications|# Proteins|Charge|Theo. MH+ [Da]\n"
    "[KR].LGGmEQVTR.[-]|M4(Oxidation)|1|2|1006.49858",
    "discoverer group": "Sequence|Modifications|m/z [Da]\nLGGMEQVTR|1xOxidation [M4]|503.7531",
    "comet": "CometVersion 2019.01|run|db\nscan|num|charge|calc_neutral_mass|xcorr|plain_peptide|"
    "modified_peptide|modifications\n7|1|2|1005.4913|2|LGGMEQVTR|K.LGGM[15.9949]EQVTR.A|4_V_15.9949|",
    "maxquant": "Raw file|Sequence|Modifications|Charge|Mass\na|LGGMEQVTR|Oxidation (M)|2|1005.491",
    "spectronaut": "EG.PrecursorId|FG.PrecMz|EG.Qvalue\n_LGGM[Oxidation (M)]EQVTR_.2|503,7529|1E-5",
    "dia-nn": "Precursor.Id|Modified.Sequence|Precursor.Charge|Precursor.Mz\n"
    "x|LGGM(UniMod:35)EQVTR|2|503.7529",
    "proteoscape": "stripped_peptide|ptms|ptm_locations|precursor_charge|precursor_mz\n"
    "LGGMEQVTR|15.9949|3|2|503.7531",
    "ms2pip": "peptide|modifications|charge\nLGGMEQVTR|4¦Oxidation|2",
    "typed": "peptide|Variable mods|charge|mass\nLGGMEQVTR|Oxidation (M4)|2|1,005.49",
    "pin": PIN,
}
RIGHT = ["LGGM[UNIMOD:35]EQVTR/2"]


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_gives_the_same_precursor(tmp_path, engine):
    found = read(tmp_path / "t.txt", ENGINES[engine])
    assert (found.precursors, found.skipped) == (RIGHT, [])
    assert found.batch.mz[0] == pytest.approx(503.753, abs=1e-3)


@pytest.mark.parametrize("engine", [e for e in ENGINES if e not in ("fragpipe peptide", "ms2pip")])
def test_each_engines_mass_is_checked(tmp_path, engine):
    found = read(tmp_path / "t.txt", ENGINES[engine], fixed=["Label:13C(6)15N(4)@R"])
    assert not found.precursors
    assert "Da below" in found.skipped[0]
    assert "leave out --fixed-mod 'Label:13C(6)15N(4)@R'" in found.told


def test_lists_in_parquet(tmp_path):
    columns = {"stripped_peptide": ["LGGMEQVTR"] * 3, "precursor_charge": [2] * 3}
    columns |= {"ptms": [[15.9949], [42.010565], []], "ptm_locations": [[3], [-1], []]}
    columns["locus_name"] = [["P1", "P2"], ["P1"], ["Reverse_P1"]]
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").precursors == [*RIGHT, "[UNIMOD:1]-LGGMEQVTR/2"]


@pytest.mark.parametrize(
    ("peptide", "cell", "expected"),
    [
        ("n[43]AMCK", "N-term(42.0106), 3C(57.0215)", "[1]-AMC[4]K"),
        ("AM[147]CK", "3C(57.0215)", "AM[35]C[4]K"),
        ("aMSk", "N-Term(TMT6plex); K4(Label:13C(6)15N(2))", "[737]-AMSK[259]"),
        ("MAAK", "N-Term(Prot)(Met-loss+Acetyl)", "[1]-AAK"),
        ("ASTK", "2xTMT6plex [N-Term; K4]; 1xPhospho [S2(99.5)]", "[737]-AS[21]TK[737]"),
        ("AMSK", "1_S_229.162932_n,4_S_229.162932", "[737]-AMSK[737]"),
        ("_(ac)AK(ly)R(ar)_", "Acetyl (Protein N-term),Lys8,Arg10", "[1]-AK[259]R[267]"),
        ("_AK(ly)K(ly)_", "2 Lys8+TMT6", "AK[259][737]K[259][737]"),
        ("AMMK", "2 Oxidation (M)", "AM[35]M[35]K"),
        ("AMMK", "Oxidation (M)", "no certain site"),
        ("ASTK", "1xPhospho [S/T]", "no certain site"),
        ("AMSK", "3M(15.9949)", "which AMSK lacks"),
        ("AS[+79.9663]K", "2S(42.0106)", "columns differ"),
        ("AmsK", "M2(Oxidation)", "leave out"),
        ("AMSK", "see the notebook", "not in Unimod"),
        ("AMSK", "15.99", "cannot be read"),
    ],
)
def test_a_column_of_modifications_is_applied_or_refused(tmp_path, peptide, cell, expected):
    found = read(tmp_path / "t.txt", f"peptide|modifications|charge\n{peptide}|{cell}|2")
    if " " in expected:
        assert not found.precursors
        assert expected in found.skipped[0]
    else:
        assert found.precursors == [expected.replace("[", "[UNIMOD:") + "/2"]


def test_alphabase_sites(tmp_path):
    text = "sequence,mods,mod_sites,charge\nGAVMDESTFK,Oxidation@M,4,2\n"
    text += "AAK,Acetyl@Protein_N-term;Amidated@Any_C-term,0;-1,2\nAMK,Oxidation@M,1,2\nAAK,,,2"
    found = read(tmp_path / "t.csv", text)
    assert found.batch.mz[0] == pytest.approx(550.7501, abs=1e-4)
    assert found.precursors[1:] == ["[UNIMOD:1]-AAK-[UNIMOD:2]/2", "AAK/2"]
    assert found.skipped == ["a modification is on M1, which AMK lacks"]


def test_a_pin_file_saved_by_a_spreadsheet_keeps_its_further_proteins(tmp_path):
    clean = read(tmp_path / "t.pin", PIN).batch.proteins
    assert ";" in clean[0]
    assert read(tmp_path / "t.pin", PIN.replace("\n", "||\n")).batch.proteins == clean


def test_a_pin_files_spectra(tmp_path):
    path = tmp_path / "t.pin"
    assert read(path, PIN).batch.proteins == ["P1;P2"]
    first, second, decoy = read_rows(path, spectra=True)
    assert first.spectrum == ("a_b", "7", "a_b_7_2_1", None, None, {"lnrSp": 0.5})
    assert first.measured_mz(2) == pytest.approx(504.2546, abs=1e-4)
    assert (second.rank, decoy.decoy, decoy.charge) == (2, True, "3")


@pytest.mark.parametrize(
    ("name", "text"), [("t.pep.xml", PEPXML), ("t.mzid", MZID)], ids=["p", "m"]
)
def test_xml_files_declare_their_fixed_modifications(tmp_path, name, text):
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    assert read(path).precursors == ["[UNIMOD:737]-ACM[UNIMOD:35]K[UNIMOD:737]/2"]
    [row] = read_rows(path, spectra=True)
    assert (row.spectrum.run, row.spectrum.scan, row.spectrum.retention_time) == ("a", "7", 1.5)
    assert (row.pep, row.protein) == (0.02, "P1")
    assert row.measured_mz(2) == pytest.approx(463.7639, abs=1e-4)
    with pytest.raises(InputError, match="--max-q cannot apply"):
        read(path, max_q=0.01)
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        read(tmp_path / name, text[:-30])


PIECES = [*'|\n()[];,._-"<>/@:0M', "", "1e999", "nan", "-1", "99999999999", "\x00", "²", " " * 999]
SAMPLES = [("t.txt", text) for text in ENGINES.values()] + [("t.pepXML", PEPXML), ("t.mzid", MZID)]
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES)), max_size=3)


def damaged(text, changes):
    for place, length, piece in changes:
        at = int(place * len(text))
        text = text[:at] + piece + text[at + length :]
    return text


@settings(max_examples=400)
@given(st.sampled_from(SAMPLES), edits)
def test_a_damaged_result_is_read_or_refused(tmp_path, sample, changes):
    path = tmp_path / sample[0]
    try:
        found = read(path, damaged(sample[1], changes))
        rows = list(read_rows(path, spectra=True))
    except InputError as error:
        assert path.name in str(error)
    else:
        assert len(found.skipped) <= len(rows)
        assert all(0 < len(reason) < 2500 for reason in found.skipped)


@given(edits)
def test_a_damaged_fasta_file_is_read_or_refused(tmp_path, changes):
    (path := tmp_path / "t.fasta").write_text(damaged(">sp|P1|A GN=B\nAAK\n>P2\nGGR\n", changes))
    try:
        assert all(p.accession and ">" not in p.sequence for p in read_proteins(path))
    except InputError as error:
        assert path.name in str(error)
