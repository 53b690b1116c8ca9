"""Options that the peptide commands share."""

import re
from collections.abc import Sequence
from typing import Annotated

import typer

from ensembay.cli import options
from ensembay.errors import InputError
from ensembay.proteomics.client import DEFAULT_INTENSITY_MODEL
from ensembay.proteomics.precursors import parse_charge

with_server_options = options.with_build_options("weights", "device", "precision")

Model = Annotated[
    str | None, typer.Option(help="The intensity model.", show_default=DEFAULT_INTENSITY_MODEL)
]
Carbamidomethyl = Annotated[
    bool,
    typer.Option(
        "--carbamidomethyl/--no-carbamidomethyl", help="Whether a bare C is carbamidomethylated."
    ),
]


def energy_flags(context: typer.Context) -> list[str]:
    """The options about collision energy that were typed."""
    names = ("collision_energy", "energy_column")
    return [f"--{name.replace('_', '-')}" for name in names if options.was_given(context, name)]


def refuse_energy(flags: Sequence[str], model: str) -> None:
    if flags:
        reason = f"{flags[0]} would change nothing: {model} has one fixed collision energy"
        raise InputError(reason, fix="leave it out, or choose another --model")


def parse_charges(text: str) -> tuple[int, ...]:
    """Read `2,3`, `2 3` or `2-4`."""
    charges: list[int] = []
    for part in re.split(r"[,; ]+", text.strip(",; ")):
        first, _, last = part.partition("-") if part[:1] != "-" else (part, "", "")
        low, high = sorted((parse_charge(first), parse_charge(last or first)))
        charges += range(low, high + 1)
    return tuple(dict.fromkeys(charges))
