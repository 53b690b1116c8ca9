"""What Typer leaves undone in a command line: lists after one flag, and flags that repeat."""

import copy
import itertools
from typing import Any

import typer

from ensembay.errors import InputError


def spread_models(arguments: list[str]) -> list[str]:
    """Rewrite `--models A B` and `--models A,B` as `--models A --models B`, which Typer reads."""
    if "--models" not in arguments:
        return arguments
    at = arguments.index("--models")
    words = list(itertools.takewhile(lambda w: w[:1] != "-" and "/" not in w, arguments[at + 1 :]))
    spread = [part for name in ",".join(words).split(",") if name for part in ("--models", name)]
    rest = spread_models(arguments[at + 1 + len(words) :])
    return [*arguments[:at], *(spread or ["--models"]), *rest]


def spread_spectra(arguments: list[str]) -> list[str]:
    """The same for the files after `--spectra`, in the commands that take several."""
    if arguments[:1] not in (["calibrate"], ["rescore"]):
        return arguments
    spread: list[str] = []
    for word in arguments:
        spread += ["--spectra"] * (spread[-2:-1] == ["--spectra"] and word[:1] != "-") + [word]
    return spread


def refuse_repeats(command: Any, arguments: list[str]) -> None:
    """Refuse two values for an option that takes one. Typer would keep the last."""
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    single = [p for p in command.params if p.param_type_name == "option" and not p.multiple]
    collecting = copy.copy(command)
    collecting.params = [copy.copy(parameter) for parameter in command.params]
    for parameter in collecting.params:
        parameter.multiple = parameter.param_type_name == "option"
    context = typer.Context(collecting, resilient_parsing=True)  # other mistakes are Typer's
    values = collecting.make_parser(context).parse_args(list(arguments))[0]
    for option in single:
        if len(distinct := list(dict.fromkeys(values.get(option.name) or ()))) < 2:
            continue
        if option.secondary_opts:
            both = f"{option.opts[0]} and {option.secondary_opts[0]}"
            raise InputError(f"{both} contradict each other", fix="give one")
        raise InputError(
            f"{option.opts[0]} takes one value, but got {' and '.join(distinct)}", fix="give one"
        )
