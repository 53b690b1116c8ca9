"""The peptide commands."""

import typer

from ensembay.cli.peptides import calibrate, library, plot, predict, rescore

app = typer.Typer()
app.add_typer(predict.app)
app.add_typer(library.app)
app.add_typer(calibrate.app)
app.add_typer(rescore.app)
app.add_typer(plot.app)
