"""`ensembay calibrate` and `ensembay plot`."""

import re

import numpy as np
import pytest
from PIL import Image
from support import ensembay
from support.peptides import random_peptides

from ensembay import PeptideClient

TIMSTOF = "Prosit_2023_intensity_timsTOF"


def write_mgf(path, url, model, peptides, energy, noise):
    """Predicted spectra, with noise in their intensities and m/z, lost peaks and foreign ones."""
    rng = np.random.default_rng(0)
    charges = rng.integers(2, 4, len(peptides))
    with PeptideClient(url) as client:
        spectra = client.spectra(peptides, charges, energy, model=model)
    with path.open("w") as file:
        for row, peptide in enumerate(peptides):
            kept = (spectra.intensities[row] > 0) & (rng.random(174) > noise / 3)
            mz = spectra.mz[row] * (1 + rng.normal(0, noise * 1e-5, 174))
            intensities = spectra.intensities[row] * rng.lognormal(0, noise, 174)
            foreign = zip(rng.uniform(100, 1500, 30), rng.uniform(0, noise, 30), strict=True)
            peaks = sorted([*zip(mz[kept], intensities[kept], strict=True), *foreign])
            file.write(f"BEGIN IONS\nTITLE=$scan {row}$\nSEQ={peptide}\nCHARGE={charges[row]}+\n")
            file.writelines(f"{x:.5f} {1e4 * y:.2f}\n" for x, y in peaks)
            file.write("END IONS\n")
    return charges


@pytest.mark.parametrize("energy", [24, 37])
def test_calibrate_recovers_the_energy(real_server, tmp_path, energy):
    mgf, picture = tmp_path / "noisy.mgf", tmp_path / "fit.png"
    write_mgf(mgf, real_server.grpc, TIMSTOF, random_peptides(60), energy, noise=0.3)
    done = ensembay("calibrate", mgf, "-o", picture, "--url", real_server.grpc, "--model", TIMSTOF)
    assert abs(int(re.search(r"Best collision energy: (\d+)", done.stdout)[1]) - energy) <= 1
    assert Image.open(picture).width > 1000


def test_calibrate_never_falls_back(server, tmp_path):
    write_mgf(tmp_path / "a.mgf", server.grpc, "starter_intensity", ["LGGNEQVTR"], 30, noise=0)
    done = ensembay("calibrate", "a.mgf", "--url", server.grpc, cwd=tmp_path, status=1)
    assert "does not serve 'Prosit_2020_intensity_HCD'" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("peptide,charge\n", "no MGF file"),
        ("BEGIN IONS\nCHARGE=2+\n100 1\nEND IONS\n", "no SEQ= line"),
        ("BEGIN IONS\nSEQ=AAK\nCHARGE=2+\n100 1\n", "cut short"),
    ],
)
def test_an_unusable_mgf_is_explained(tmp_path, text, cause):
    (tmp_path / "a.mgf").write_text(text)
    assert cause in ensembay("calibrate", "a.mgf", cwd=tmp_path, status=1).stderr


def test_a_spectrum_mirrors_itself(server, tmp_path):
    mgf, picture = tmp_path / "a.mgf", tmp_path / "mirror.png"
    charges = write_mgf(mgf, server.grpc, "starter_intensity", ["GGGK", "LGGNEQVTR"], 30, noise=0)
    precursor = f"LGGNEQVTR/{charges[1]}"
    done = ensembay("plot", precursor, "--mgf", mgf, "-o", picture, "--url", server.grpc)
    assert "Spectral angle to $scan 1$: 1.000" in done.stdout
    assert Image.open(picture).height > 800
