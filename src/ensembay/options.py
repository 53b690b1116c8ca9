"""Command-line options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay.repository.options import BuildOptions

_BUILD = "Models and weights"

Source = Annotated[
    Path | None,
    typer.Argument(help="A folder of model folders.", show_default="ensembay's own models"),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--models",
        metavar="NAME...",
        help="Only these models and what they need. One that cannot be had is then an error.",
        rich_help_panel=_BUILD,
    ),
]
Weights = Annotated[
    Path | None,
    typer.Option(
        envvar="ENSEMBAY_WEIGHTS",
        exists=True,
        file_okay=False,
        help="A folder that is searched for weights before any download.",
        rich_help_panel=_BUILD,
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:GRPC_PORT",
        help="A running server.",
        show_default="start a private one",
    ),
]


def build_options(**given: object) -> BuildOptions:
    """The options that were given, and the defaults for the rest."""
    chosen = {name: value for name, value in given.items() if value is not None}
    return BuildOptions(**chosen)  # type: ignore[arg-type]
