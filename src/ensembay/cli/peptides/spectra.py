"""The commands that compare predicted spectra with measured ones."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ensembay.base.files import PICTURES, require_picture
from ensembay.base.words import counted
from ensembay.build.options import BuildOptions
from ensembay.chemistry.notation import split_charge
from ensembay.chemistry.rules import FixedModifications
from ensembay.cli import options, terminal
from ensembay.cli.peptides import shared
from ensembay.errors import InputError
from ensembay.proteomics import calibration
from ensembay.proteomics.client import DEFAULT_INTENSITY_MODEL, PeptideClient
from ensembay.proteomics.inputs import measured
from ensembay.proteomics.inputs.cells import parse_charge, parse_energy
from ensembay.proteomics.job import refuse_energy
from ensembay.proteomics.model_choice import choose_model, is_starter, label
from ensembay.proteomics.precursors import DEFAULT_ENERGY, Precursors
from ensembay.proteomics.predictable import canonical
from ensembay.server.target import Target

app = typer.Typer()

Picture = Annotated[Path, typer.Option("--output", "-o", help=f"A {', '.join(PICTURES)} file.")]
ToleranceText = Annotated[
    str, typer.Option(help="How far a measured peak may be from an ion: 20ppm, or 0.4Da.")
]


@app.command()
@shared.with_server_options
def calibrate(
    settings: BuildOptions,
    mgf: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="Spectra with SEQ and CHARGE lines."),
    ],
    output: Picture = Path("calibration.png"),
    min_energy: Annotated[int, typer.Option(min=2, max=100)] = 15,
    max_energy: Annotated[int, typer.Option(min=2, max=100)] = 50,
    max_spectra: Annotated[int, typer.Option(min=1, help="Use a sample of this many.")] = 500,
    tolerance: ToleranceText = "20ppm",
    carbamidomethyl: shared.Carbamidomethyl = True,
    model: shared.Model = None,
    url: options.Url = None,
) -> None:
    """Find the collision energy at which predictions fit your spectra best."""
    target = Target(url, settings)
    require_picture(output)
    if min_energy >= max_energy:
        raise InputError(f"--min-energy {min_energy} must be below --max-energy {max_energy}")
    sample = calibration.draw_sample(
        measured.read_mgf(mgf),
        max_spectra,
        measured.Tolerance.parse(tolerance),
        FixedModifications((), carbamidomethyl),
    )
    if sample.skipped:
        count = counted(sample.skipped, "spectrum", "spectra")
        terminal.warn(f"skipped {count}. The first is {sample.first_skipped}")
    if not sample.peptides:
        raise InputError(f"{mgf} holds no identified spectrum that can be predicted")

    name = model or DEFAULT_INTENSITY_MODEL
    if is_starter(name):
        terminal.warn(f"{name} is not Prosit, and knows too little about energy to calibrate with")
    energies = np.arange(min_energy, max_energy + 1)
    with (
        target.serving([name]) as address,
        PeptideClient(address) as client,
        terminal.progress_bar() as bar,
    ):
        rows = calibration.angles_by_energy(client, name, sample, energies)
        angles = np.array(list(bar.track(rows, len(sample.peptides), description="spectra")))
    fit = calibration.Fit(energies, angles, sample.charges)

    from ensembay.proteomics.plots import draw_calibration

    draw_calibration(output, fit, f"{mgf.name}, {label(name)}")
    terminal.out.print(
        f"Best collision energy: {fit.best_energy} (mean spectral angle {fit.best_angle:.3f} "
        f"over {counted(len(angles), 'spectrum', 'spectra')})\nSaved {output}"
    )
    if fit.best_energy in (min_energy, max_energy):
        terminal.warn("that is the end of the range; widen it with --min-energy or --max-energy")


@app.command()
@shared.with_server_options
def plot(
    settings: BuildOptions,
    context: typer.Context,
    precursor: Annotated[str, typer.Argument(metavar="PEPTIDE/CHARGE", help="As ACM(ox)DEK/2.")],
    output: Picture = Path("spectrum.png"),
    collision_energy: Annotated[str, typer.Option()] = f"{DEFAULT_ENERGY:g}",
    mgf: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Mirror a measured spectrum from here."),
    ] = None,
    title: Annotated[
        str | None,
        typer.Option(help="Its TITLE or SCANS.", show_default="the first with this precursor"),
    ] = None,
    tolerance: ToleranceText = "20ppm",
    carbamidomethyl: shared.Carbamidomethyl = True,
    fixed_mod: shared.FixedMod = None,
    approximate: shared.Approximate = False,
    model: shared.Model = None,
    url: options.Url = None,
) -> None:
    """Draw a predicted spectrum, alone or mirrored against a measured one."""
    target = Target(url, settings)
    require_picture(output)
    spelling, charge_text = split_charge(precursor)
    if not charge_text:
        raise InputError(f"give the charge too, as in {precursor.rstrip('/')}/2")
    if title and not mgf:
        raise InputError("--title chooses a spectrum of the file that --mgf names")
    if options.was_given(context, "tolerance") and not mgf:
        raise InputError("--tolerance is for the measured peaks of the file that --mgf names")
    fixed = FixedModifications(fixed_mod or (), carbamidomethyl)
    peptide, charge = canonical(spelling, fixed, approximate), parse_charge(charge_text)
    energy, within = parse_energy(collision_energy), measured.Tolerance.parse(tolerance)
    observed = mgf and measured.find_spectrum(mgf, (peptide, charge), title, fixed)

    name, notice = choose_model(target, model, DEFAULT_INTENSITY_MODEL)
    if notice:
        terminal.note(notice)
    with target.serving([name]) as address, PeptideClient(address) as client:
        if not client.takes_energy(name):
            refuse_energy(shared.energy_option(context), name)
        one = Precursors.of([peptide], [charge])
        spectra = client.spectra(one.stand_ins, charge, energy, model=name)
        subtitle = label(name) + f", collision energy {energy:g}" * client.takes_energy(name)
    if one.approximate[0]:
        subtitle += f"; approximate: intensities of {one.stand_ins[0]}"

    from ensembay.proteomics.plots import draw_mirror, draw_spectrum

    predicted = peptide, charge, one.fragment_mz[0], spectra.intensities[0], subtitle
    if observed:
        angle = draw_mirror(output, *predicted, observed, within)
        terminal.out.print(f"Spectral angle to {observed.title}: {angle:.3f}")
    else:
        draw_spectrum(output, *predicted)
    terminal.out.print(f"Saved {output}")
