"""The `ensembay` command."""

import signal
import sys
from importlib.metadata import version
from types import FrameType
from typing import Annotated

import typer

from ensembay.cli import (
    bench,
    demo,
    detect,
    evaluate,
    peptides,
    repositories,
    servers,
    terminal,
    tracing,
    web,
)
from ensembay.cli.arguments import refuse_repeats, spread_models, spread_spectra
from ensembay.errors import EnsembayError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group in (demo, servers, web, repositories, tracing, peptides, detect, evaluate, bench):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        terminal.out.print(f"ensembay {version('ensembay')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Prosit and YOLOv5 ensembles on NVIDIA Triton Inference Server."""


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)  # unwinds, so that servers stop and partial files are removed


def run(arguments: list[str]) -> None:
    """Run a command line. It ends in SystemExit."""
    terminal.show_log()
    command, arguments = typer.main.get_command(app), spread_spectra(spread_models(arguments))
    try:
        refuse_repeats(command, arguments)
        command(arguments, prog_name="ensembay")
    except (EnsembayError, OSError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.strerror:
            text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        terminal.err.print(f"error: {text}", style="red")
        sys.exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, _exit_on_signal)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    run(sys.argv[1:])
