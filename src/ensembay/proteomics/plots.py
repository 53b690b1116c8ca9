"""Pictures of spectra."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from spectrum_utils import plot
from spectrum_utils.fragment_annotation import FragmentAnnotation, PeakInterpretation
from spectrum_utils.spectrum import MsmsSpectrum

from ensembay.base.files import save_picture
from ensembay.chemistry.peptidoform import Peptidoform
from ensembay.prosit.fragments import spectral_angle
from ensembay.proteomics.runs.measured import Measured, Tolerance
from ensembay.proteomics.runs.peaks import find_ions

_LABELLED_ABOVE = 0.02  # of the base peak; labels on smaller peaks would overlap
_EXACT = Tolerance(2, "ppm")


def draw_spectrum(
    path: Path, peptide: str, charge: int, mz: np.ndarray, intensities: np.ndarray, subtitle: str
) -> None:
    """Save one row of `Spectra` with its ions labelled."""
    axes = _axes(height=5)
    spectrum = _annotated(peptide, charge, mz, intensities, _EXACT)
    plot.spectrum(spectrum, annot_fmt=_ion_label, grid=False, ax=axes)
    save_picture(_titled(axes, f"{peptide}/{charge}\n{subtitle}"), path)


def mirror_figure(
    peptide: str,
    charge: int,
    mz: np.ndarray,
    intensities: np.ndarray,
    subtitle: str,
    measured: Measured,
    tolerance: Tolerance,
) -> tuple[Figure, float]:
    """A measured spectrum above a predicted one, and their spectral angle."""
    axes = _axes(height=7)
    above = _annotated(peptide, charge, *measured.peaks, tolerance)
    below = _annotated(peptide, charge, mz, intensities, _EXACT)
    plot.mirror(above, below, {"annot_fmt": _ion_label, "grid": False}, ax=axes)
    axes.set_ylim(-1.25, 1.25)
    for height, caption in (
        (0.97, f"measured: {measured.title}"),
        (0.03, f"predicted: {subtitle}"),
    ):
        axes.text(0.01, height, caption, transform=axes.transAxes, va="center", parse_math=False)
    angle = float(spectral_angle(intensities, find_ions(measured, mz, tolerance)))
    return _titled(axes, f"{peptide}/{charge}\nspectral angle {angle:.3f}"), angle


def _axes(height: float) -> Axes:
    return Figure(figsize=(10, height), layout="constrained").subplots()


def _titled(axes: Axes, title: str) -> Figure:
    axes.set_title(title, parse_math=False)
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _annotated(
    peptide: str, charge: int, mz: np.ndarray, intensities: np.ndarray, tolerance: Tolerance
) -> MsmsSpectrum:
    form = Peptidoform.read(peptide)
    shown = intensities > 0
    spectrum = MsmsSpectrum(peptide, form.mz(charge), charge, mz[shown], intensities[shown])
    spectrum.annotate_proforma(  # with masses, as it would fetch Unimod for a name
        form.spelled("[{0.mass:+.6f}]"), *tolerance, "by", max_ion_charge=min(charge, 3)
    )
    for peak in np.flatnonzero(spectrum.intensity < _LABELLED_ABOVE * intensities.max(initial=0)):
        spectrum.annotation[peak] = PeakInterpretation()
    return spectrum


def _ion_label(ion: FragmentAnnotation) -> str:
    if ion.ion_type == "?":
        return ""
    return ion.ion_type + ("" if ion.charge == 1 else f"$^{{{ion.charge}+}}$")
