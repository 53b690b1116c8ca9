"""The `ensembay` command."""

import itertools
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from ensembay import options, terminal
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
    target = Target(url, settings)
    for package in PIPELINES:
        import_module(f"{package}.demo").demo(target, output)


def spread_models(arguments: list[str]) -> list[str]:
    """Rewrite `--models A B` and `--models A,B` as `--models A --models B`, which Typer reads."""
    if "--models" not in arguments:
        return arguments
    at = arguments.index("--models")
    words = list(itertools.takewhile(lambda w: w[:1] != "-" and "/" not in w, arguments[at + 1 :]))
    spread = [part for name in ",".join(words).split(",") if name for part in ("--models", name)]
    rest = spread_models(arguments[at + 1 + len(words) :])
    return [*arguments[:at], *(spread or ["--models"]), *rest]


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)  # unwinds, so that servers stop and partial files are removed


def main() -> None:
    signal.signal(signal.SIGINT, _exit_on_signal)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    terminal.show_log()
    try:
        app(spread_models(sys.argv[1:]), prog_name="ensembay")
    except (EnsembayError, OSError) as error:
        terminal.err.print(f"error: {error}", style="red")
        sys.exit(1)
