"""The `ensembay` command."""

import signal
import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from ensembay import options, terminal
from ensembay.arguments import refuse_repeats, spread_models
from ensembay.errors import EnsembayError
from ensembay.pipelines import PIPELINES
from ensembay.repository.options import BuildOptions
from ensembay.target import Target

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for package in ("ensembay.server", "ensembay.repository", *PIPELINES, "ensembay.bench"):
    app.add_typer(import_module(f"{package}.commands").app)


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


@app.command()
@options.with_build_options("weights", "yolo", "device")
def demo(
    settings: BuildOptions,
    output: Annotated[
        Path, typer.Option("--output", "-o", file_okay=False, help="The folder for the pictures.")
    ] = Path("ensembay-demo"),
    url: options.Url = None,
) -> None:
    """Run each pipeline on a sample, print the results and save pictures."""
    Target(url, settings)  # refuses what a running server cannot be told
    target = Target(url, replace(settings, given=frozenset()))  # each option serves one part
    for package in PIPELINES:
        import_module(f"{package}.demo").demo(target, output)


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)  # unwinds, so that servers stop and partial files are removed


def run(arguments: list[str]) -> None:
    """Run a command line. It ends in SystemExit."""
    terminal.show_log()
    command, arguments = typer.main.get_command(app), spread_models(arguments)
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
