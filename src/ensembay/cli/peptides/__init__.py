"""The peptide commands."""

import typer

from ensembay.cli.peptides import libraries, spectra

app = typer.Typer()
app.add_typer(libraries.app)
app.add_typer(spectra.app)
