"""Read the numbers and names in a table's cells, as people type them."""

import functools
from collections.abc import Callable

import numpy as np

from ensembay.errors import InputError
from ensembay.prosit import peptides


@functools.lru_cache(maxsize=4096)
def parse_names(cell: str) -> str:
    """Tidy a list of names, and undo the apostrophe that keeps a cell from being a formula."""
    if cell.startswith(("'=", "'+", "'-", "'@")):
        cell = cell[1:]
    return ";".join(dict.fromkeys(filter(None, (" ".join(n.split()) for n in cell.split(";")))))


@functools.lru_cache(maxsize=256)
def parse_charge(text: str) -> int:
    """Read 2, 2+, +2 or 2.0."""
    charge = _number("charge", text.strip().removesuffix("+"))
    _check(peptides.one_hot_charges, charge)
    return int(charge)


@functools.lru_cache(maxsize=4096)
def parse_energy(text: str) -> float:
    """Read 27.5, 27,5 or 27.5%."""
    energy = _number("collision energy", text.strip().removesuffix("%"))
    _check(peptides.energies_from_percent, energy)
    return energy


def _number(name: str, text: str) -> float:
    # Neither number can reach a thousand, so a comma is always a decimal mark.
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{name} {text!r} is not a number") from None


def _check(rule: Callable[[np.ndarray], np.ndarray], value: float) -> None:
    """Apply the server's own rule to one value."""
    try:
        rule(np.array([value]))
    except InputError as error:
        raise InputError(error.reason, fix=error.fix) from None
