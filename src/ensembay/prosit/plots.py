"""Pictures of spectra."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from spectrum_utils import plot
from spectrum_utils.fragment_annotation import FragmentAnnotation
from spectrum_utils.spectrum import MsmsSpectrum

from ensembay.files import whole_file
from ensembay.prosit.fragments import precursor_mz
from ensembay.prosit.notation import with_masses
from ensembay.prosit.peptides import encode_residues

_LABELLED_ABOVE = 0.02  # of the base peak; labels on smaller peaks would overlap


def draw_spectrum(
    path: Path, peptide: str, charge: int, mz: np.ndarray, intensities: np.ndarray, subtitle: str
) -> None:
    """Save one row of `Spectra` with its ions labelled."""
    shown = intensities >= _LABELLED_ABOVE
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    spectrum = _annotated(peptide, charge, mz[shown], intensities[shown], tolerance_ppm=2)
    plot.spectrum(spectrum, annot_fmt=_ion_label, grid=False, ax=axes)
    axes.set_title(f"{peptide}/{charge}\n{subtitle}", parse_math=False)
    with whole_file(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)


def _annotated(
    peptide: str, charge: int, mz: np.ndarray, intensities: np.ndarray, tolerance_ppm: float
) -> MsmsSpectrum:
    precursor = precursor_mz(encode_residues([peptide.encode()]), np.array([charge]))[0]
    spectrum = MsmsSpectrum(peptide, precursor, charge, mz, intensities)
    return spectrum.annotate_proforma(
        with_masses(peptide), tolerance_ppm, "ppm", "by", max_ion_charge=min(charge, 3)
    )


def _ion_label(ion: FragmentAnnotation) -> str:
    if ion.ion_type == "?":
        return ""
    return ion.ion_type + ("" if ion.charge == 1 else f"$^{{{ion.charge}+}}$")
