"""Reading spectra, and joining them to a search result. No server is needed."""

import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyteomics import mgf, mzml
from support.peptides import random_peptides
from support.runs import Scan, command, save, term, write_mgf, write_mzml, write_pin

from ensembay.errors import InputError
from ensembay.proteomics.inputs.results import read_rows
from ensembay.proteomics.reading import TableReading
from ensembay.proteomics.runs.files import open_spectra
from ensembay.proteomics.runs.joining import Joined
from ensembay.proteomics.runs.matches import collect_matches
from ensembay.proteomics.runs.measured import Tolerance
from ensembay.proteomics.runs.mgf import read_mgf
from ensembay.proteomics.runs.peaks import Packed, match_peaks, pack


def scans(seed=0, first=101):
    peptides = random_peptides(24, seed)
    return [
        Scan(first + n, peptide, minutes=10 * seed + n + 1) for n, peptide in enumerate(peptides)
    ]


def times(*runs):
    return pytest.approx([scan.minutes for run in runs for scan in run])


def join(result, *spectra, every_run=True):
    matches = collect_matches(read_rows(result, spectra=True), TableReading())
    joined = Joined(matches, Tolerance(20, "ppm"))
    joined.read(spectra, lambda each, name: each, every_run)
    return joined


def read(path):
    with open_spectra(path) as spectra:
        pack(listed := list(spectra))
        return listed


@pytest.mark.parametrize("name", ["bsa/BSA3.mgf", "hct116/B001981*.mgf"])
def test_mgf_is_read_as_pyteomics_reads_it(data, name):
    (path,) = (data / "runs").glob(name)
    with mgf.MGF(str(path)) as reader:
        for ours, theirs in zip(read(path), reader, strict=True):
            fields, kept = theirs["params"], theirs["intensity array"] > 0
            assert ours.title == fields["title"]
            np.testing.assert_equal(ours.precursor_mz, fields.get("pepmass", [np.nan])[0])
            assert ours.minutes == fields["rtinseconds"] / 60
            peaks = theirs["m/z array"][kept], theirs["intensity array"][kept]
            assert np.array_equal(ours.peaks, peaks)


def test_mzml_is_read_as_pyteomics_reads_it(data):
    path = data / "runs/a549/TaGe_SA_A549_3_snip.mzML"
    with mzml.MzML(str(path), use_index=False, cv=object()) as reader:
        reader.cv = None  # it would fetch one
        others = [each for each in reader if each["ms level"] == 2]
    for ours, theirs in zip(read(path), others, strict=True):
        (ion,) = theirs["precursorList"]["precursor"][0]["selectedIonList"]["selectedIon"]
        assert (ours.title, ours.precursor_mz) == (theirs["id"], ion["selected ion m/z"])
        assert ours.minutes == theirs["scanList"]["scan"][0]["scan start time"]
        assert np.array_equal(ours.peaks, (theirs["m/z array"], theirs["intensity array"]))


@pytest.mark.parametrize(
    "body",
    [
        "TITLE=a\nRTINSECONDS=90\nPEPMASS=500.5\n100.5 2\n200.5 3\n",
        "title = a\r\nrtinseconds=80-100\r\npepmass=500.5\t77\r\n\r\n100.5\t2\t1+\r\n200.5 3\r\n",
        "TITLE=a\nRTINMINUTES=1.5\n200.5 3\n# noise\n150 0\n 100.5 2\nPEPMASS=500.5\n",
        "TITLE=a\nRTINSECONDS=90,0\nPEPMASS=500,5\n100,5 2\n200,5 3,0\n",
    ],
)
def test_an_mgf_as_converters_write_it(tmp_path, body):
    text = f"\ufeff# made today\nCHARGE=2+\nBEGIN IONS\n{body}END IONS"
    (one,) = read(save(tmp_path / "a.MGF", text))
    assert (one.title, one.minutes, one.precursor_mz) == ("a", 1.5, 500.5)
    assert (np.array(one.peaks).tolist(), one.fields["charge"]) == ([[100.5, 200.5], [2, 3]], "2+")


@given(
    st.lists(
        st.lists(st.sampled_from(["100.5 2", "2e2 3 ", "300 0", "400\t1", "500 1 2+", "", "#"])),
        min_size=1,
        max_size=3,
    )
)
def test_spectra_have_the_same_peaks_together_as_one_by_one(bodies):
    text = "".join("\n".join(["BEGIN IONS", *lines, "END IONS\n"]) for lines in bodies)
    spectra = list(read_mgf(io.StringIO(text)))
    assert np.array_equal(pack(spectra), Packed.of([each.peaks for each in spectra]))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.mgf", "BEGIN IONS\n100 1\n200\nEND IONS\n", "a peak of spectrum 1 lacks"),
        ("a.mgf", "BEGIN IONS\n100 nan\nEND IONS\n", "lacks its m/z or its intensity"),
        ("a.mgf", "BEGIN IONS\n100 1\nBEGIN IONS\n100 1\nEND IONS\n", "1 has no END IONS"),
        ("a.mzML", "<mzML><run><spectrumList><spectrum", "cut short"),
        ("a.mzML", "<html/>", "no mzML file"),
        ("a.RAW", "", "ThermoRawFileParser"),
        ("a.d", "", "msconvert"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(save(tmp_path / name, text))


def test_an_unknown_compression_is_refused(tmp_path):
    path = write_mzml(tmp_path / "a.mzML", [Scan(1)])
    with pytest.raises(InputError, match="new compression, which cannot be read"):
        read(save(path, path.read_text().replace("zlib", "new")))


def test_a_profile_is_centroided(tmp_path):
    mz = np.concatenate([centre + np.arange(-4.3, 5) * 0.002 for centre in (300, 500)])
    peaks = [(x, np.exp(-(((x - round(x)) / 0.002) ** 2))) for x in mz]
    profile = term(1000128, "profile spectrum")
    (one,) = read(write_mzml(tmp_path / "a.mzML", [Scan(1, peaks=peaks)], more=profile))
    assert one.peaks[0] == pytest.approx([300, 500], abs=1e-4)


@given(st.integers(0, 1000), st.sampled_from([Tolerance(300, "ppm"), Tolerance(0.5, "Da")]))
def test_the_strongest_peak_is_found_as_by_brute_force(seed, tolerance):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 60, 4)
    spectra = [(np.sort(rng.uniform(100, 110, n)), rng.uniform(1, 9, n)) for n in sizes]
    slot_mz = np.where(rng.random((4, 174)) < 0.9, -1, rng.uniform(99, 108, (4, 174)))
    ions, explained = match_peaks(Packed.of(spectra), slot_mz, tolerance)
    for row, (mz, heights) in enumerate(spectra):
        near = np.abs(mz[:, None] - slot_mz[row]) <= tolerance.in_daltons(slot_mz[row])
        best = (near * heights[:, None]).max(axis=0, initial=0)
        assert np.array_equal(ions[row], np.where(slot_mz[row] > 0, best, -1))
        assert explained[row] == pytest.approx(sum(set(best)) / max(heights.sum(), 1))


@pytest.mark.parametrize(
    ("name", "naming"),
    [
        ("run.mgf", "TITLE=run.{0:05}.{0:05}.2"),
        ("run.mgf.gz", "TITLE=other.7.7.2\nSCANS={0}"),
        ("renamed.mgf", 'TITLE=x File:"x.raw", NativeID:"controllerType=0 scan={0}"'),
        ("run.mgf", "TITLE=RawFile: run Scan: {0}"),
        ("run.mzML.gz", "controllerType=0 controllerNumber=1 scan={0}"),
        ("run.mzML", "spectrum={0}"),
    ],
)
def test_a_scan_is_found_in_any_spelling(tmp_path, name, naming):
    write = write_mgf if ".mgf" in name else write_mzml
    run = [replace(scan, mobility=0.9) for scan in scans()]
    joined = join(write_pin(tmp_path / "a.pin", run=run), write(tmp_path / name, run[::-1], naming))
    assert joined.minutes.tolist() == times(run)
    assert set(joined.mobility) == {0.9}


@pytest.mark.parametrize("spelling", ["index={place}", "{count}", "cmpd {scan}"])
def test_spectra_without_numbers_go_by_place_or_title(tmp_path, spelling):
    run = scans()
    ids = (spelling.format(place=n, count=n + 1, scan=s.number) for n, s in enumerate(run))
    rows = "".join(f"{s.peptide},{s.mz:.5f},{name}\n" for s, name in zip(run, ids, strict=True))
    result = save(tmp_path / "a.csv", "peptide,precursor mz,scan\n" + rows)
    joined = join(result, write_mgf(tmp_path / "a.mgf", run, "TITLE=cmpd {0}"))
    assert joined.minutes.tolist() == times(run)


def test_runs_with_the_same_scans_and_peptides_stay_apart(tmp_path):
    one, ten = scans(), [replace(scan, minutes=scan.minutes + 50) for scan in scans()]
    files = [
        write_mgf(tmp_path / f"{name}_calibrated.mgf", run, "SCANS={0}")
        for name, run in (("S10", ten), ("s1", one))
    ]
    assert join(write_pin(tmp_path / "a.pin", S1=one, S10=ten), *files).minutes.tolist() == times(
        one, ten
    )


def test_one_file_may_hold_several_runs_and_a_spectrum_several_hits(tmp_path):
    a, b = scans(1), scans(2)
    texts = (
        write_mgf(tmp_path / "x", run, f"TITLE={name}.{{0}}.{{0}}.2").read_text()
        for name, run in (("a", a), ("b", b))
    )
    second = [replace(scan, peptide=scan.peptide[::-1]) for scan in a]
    result = write_pin(tmp_path / "a.pin", a=a + second, b=b)
    assert join(result, save(tmp_path / "all.mgf", "".join(texts))).minutes.tolist() == times(
        a, a, b
    )


def test_a_title_tells_replicates_in_one_file_apart(tmp_path):
    ours, other = scans(), [replace(scan, minutes=99) for scan in scans()]
    texts = (
        write_mgf(tmp_path / "x", run, f"TITLE={name}.{{0}}.{{0}}.2\nSCANS={{0}}").read_text()
        for name, run in (("other", other), ("run", ours))
    )
    spectra = save(tmp_path / "all.mgf", "".join(texts))
    assert join(write_pin(tmp_path / "a.pin", run=ours), spectra).minutes.tolist() == times(ours)


def test_a_wrong_precursor_is_no_match_and_many_are_a_wrong_file(tmp_path):
    run, result = scans(), write_pin(tmp_path / "a.pin", run=scans(), other=scans(5))
    other = write_mgf(tmp_path / "other.mgf", scans(5), "SCANS={0}")
    joined = join(result, other, write_mgf(tmp_path / "run.mgf", [scans(1)[0], *run[1:-1]]))
    assert np.flatnonzero(~joined.found).tolist() == [0, 23]
    with pytest.raises(InputError, match=r"24 of 24 rows: scan '101' of run 'run' has m/z"):
        join(result, other, write_mgf(tmp_path / "run.mgf", scans(1)))


def test_if_most_rows_have_no_spectrum_an_id_from_each_side_is_shown(tmp_path):
    result = write_pin(tmp_path / "a.pin", run=scans())
    spectra = write_mgf(tmp_path / "run.mgf", scans(first=901))
    words = "--spectra", spectra, "--tolerance", "20ppm", "-o", tmp_path / "out.pin"
    error = command("rescore", result, *words, status=1).stderr
    assert "the result has scan '101' of run 'run', and run.mgf has 'run.901.901.2'" in error
    assert not (tmp_path / "out.pin").exists()


def test_only_a_calibration_may_take_one_run_of_many(tmp_path):
    result = write_pin(tmp_path / "a.pin", run=scans(), b=scans(1), c=scans(2))
    spectra = write_mgf(tmp_path / "run.mgf", scans())
    assert join(result, spectra, every_run=False).found.sum() == 24
    with pytest.raises(InputError, match="48 of 72 rows have no spectrum"):
        join(result, spectra)
