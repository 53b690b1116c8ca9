"""The `plot` command."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay.base.files import require_picture, save_picture
from ensembay.build.options import BuildOptions
from ensembay.chemistry.notation import split_charge
from ensembay.chemistry.rules import FixedModifications
from ensembay.cli import options, terminal
from ensembay.cli.peptides import shared
from ensembay.errors import InputError
from ensembay.proteomics.client import DEFAULT_INTENSITY_MODEL, PeptideClient
from ensembay.proteomics.inputs.cells import parse_charge, parse_energy
from ensembay.proteomics.job import refuse_energy
from ensembay.proteomics.model_choice import choose_model, label
from ensembay.proteomics.precursors import DEFAULT_ENERGY, Precursors
from ensembay.proteomics.predictable import canonical
from ensembay.proteomics.runs import lookup
from ensembay.proteomics.runs.measured import Tolerance
from ensembay.server.target import Target

app = typer.Typer()


@app.command()
@shared.with_server_options
def plot(
    settings: BuildOptions,
    context: typer.Context,
    precursor: Annotated[str, typer.Argument(metavar="PEPTIDE/CHARGE", help="As ACM(ox)DEK/2.")],
    output: shared.Picture = Path("spectrum.png"),
    collision_energy: Annotated[str, typer.Option()] = f"{DEFAULT_ENERGY:g}",
    run: Annotated[
        Path | None,
        typer.Option(
            "--spectra", "--mgf", exists=True, help="Mirror a spectrum of this mzML or MGF file."
        ),
    ] = None,
    scan: Annotated[
        str | None,
        typer.Option(
            "--scan",
            "--title",
            help="Its scan number, title or native id.",
            show_default="the first whose SEQ is this precursor",
        ),
    ] = None,
    tolerance: shared.ToleranceText = "20ppm",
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
    if scan and not run:
        raise InputError("--scan chooses a spectrum of the file that --spectra names")
    if options.was_given(context, "tolerance") and not run:
        raise InputError("--tolerance is for the measured peaks of the file that --spectra names")
    fixed = FixedModifications(fixed_mod or (), carbamidomethyl)
    peptide, charge = canonical(spelling, fixed, approximate), parse_charge(charge_text)
    energy, within = parse_energy(collision_energy), Tolerance.parse(tolerance)
    observed, wanted = None, (peptide, charge)
    if run:
        observed = (
            lookup.by_scan(run, scan, wanted) if scan else lookup.by_peptide(run, wanted, fixed)
        )
        if not lookup.may_be(observed, wanted):
            mz = f"m/z {observed.precursor_mz:.3f}"
            terminal.warn(f"{observed.title} was taken at {mz}, which is not {peptide}/{charge}")

    name, notice = choose_model(target, model, DEFAULT_INTENSITY_MODEL)
    if notice:
        terminal.note(notice)
    with target.serving([name], is_small=True) as address, PeptideClient(address) as client:
        if not client.takes_energy(name):
            refuse_energy(shared.energy_option(context), name)
        one = Precursors.of([peptide], [charge])
        spectra = client.spectra(one.stand_ins, charge, energy, model=name)
        subtitle = label(name) + f", collision energy {energy:g}" * client.takes_energy(name)
    if one.approximate[0]:
        subtitle += f"; approximate: intensities of {one.stand_ins[0]}"

    from ensembay.proteomics.plots import draw_spectrum, mirror_figure

    predicted = peptide, charge, one.fragment_mz[0], spectra.intensities[0], subtitle
    if observed:
        figure, angle = mirror_figure(*predicted, observed, within)
        save_picture(figure, output)
        terminal.out.print(f"Spectral angle to {observed.title}: {angle:.3f}")
    else:
        draw_spectrum(output, *predicted)
    terminal.out.print(f"Saved {output}")
