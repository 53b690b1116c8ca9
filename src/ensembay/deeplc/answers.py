"""Refuse what a network answers when a peptide is unlike any that it learned from."""

import functools
from pathlib import Path

import numpy as np

from ensembay.errors import InputError

IRT_RANGE = (-75, 155)  # ordinary peptides lie between -65 and 145
CCS_RANGE = (150, 1600)  # square angstroms
UNSOUND_FILE = Path(__file__).with_name("unsound.tsv")  # scripts/sweep_unimod.py writes it


@functools.cache
def unsound_sites() -> frozenset[tuple[int, str]]:
    """The Unimod numbers and sites that derail DeepLC, at times without leaving its range."""
    rows = (line.split("\t") for line in UNSOUND_FILE.read_text("utf-8").splitlines()[1:])
    return frozenset((int(number), site) for number, site, _ in rows)


def within(answers: np.ndarray, bounds: tuple[int, int]) -> np.ndarray:
    """`answers`, [N, 1], if all are within the bounds. NaN is not."""
    low, high = bounds
    for row in np.flatnonzero(~((answers >= low) & (answers <= high)))[:1]:
        reason = f"the answer is outside the network's range of {low} to {high}, so it is unsound"
        raise InputError(reason, row=int(row))
    return answers
