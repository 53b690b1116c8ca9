"""The peptide commands."""

import typer

from ensembay.cli.peptides import library, predict, spectra

app = typer.Typer()
app.add_typer(predict.app)
app.add_typer(library.app)
app.add_typer(spectra.app)
