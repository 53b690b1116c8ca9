"""The peptide half of `ensembay demo`."""

from pathlib import Path

from rich.table import Table

from ensembay.cli import terminal
from ensembay.proteomics.client import PeptideClient
from ensembay.proteomics.model_choice import choose_models, label
from ensembay.server.target import Target

# Two of Biognosys's iRT standards, and two tryptic peptides of bovine serum albumin.
_PRECURSORS = {
    "LGGNEQVTR": 2,
    "GTFIIDPGGVIR": 2,
    "YIC[UNIMOD:4]DNQDTISSK": 2,
    "RHPEYAVSVLLR": 3,
}
_ENERGY = 28


def show(target: Target, folder: Path) -> None:
    from ensembay.proteomics.plots import draw_spectrum

    models = choose_models(target)
    sequences, charges = list(_PRECURSORS), list(_PRECURSORS.values())
    with target.serving(models.names, is_small=True) as url, PeptideClient(url) as client:
        spectra = client.spectra(sequences, charges, _ENERGY, model=models.intensity)
        times = client.irt(sequences, model=models.irt)

    table = Table("Precursor", "iRT", "Strongest ions (m/z)", title=label(models.intensity))
    for row, (sequence, charge) in enumerate(_PRECURSORS.items()):
        strongest = spectra.intensities[row].argsort()[::-1][:3]
        ions = ", ".join(f"{spectra.annotation[i]} {spectra.mz[row, i]:.2f}" for i in strongest)
        table.add_row(f"{sequence}/{charge}", f"{times[row]:.1f}", ions)
    terminal.out.print(table)

    picture = folder / "spectrum.png"
    subtitle = f"{label(models.intensity)}, collision energy {_ENERGY}"
    first = sequences[0], charges[0], spectra.mz[0], spectra.intensities[0]
    draw_spectrum(picture, *first, subtitle)
    terminal.out.print(f"Saved {picture}")
    if models.notice:
        terminal.note(models.notice)
