"""Refuse what a network answers when a peptide is unlike any that it learned from."""

import numpy as np

from ensembay.errors import InputError

IRT_RANGE = (-75, 155)  # ordinary peptides lie between -65 and 145
CCS_RANGE = (150, 1600)  # square angstroms


def within(answers: np.ndarray, bounds: tuple[int, int]) -> np.ndarray:
    """`answers`, [N, 1], if all are within the bounds. NaN is not."""
    low, high = bounds
    for row in np.flatnonzero(~((answers >= low) & (answers <= high)))[:1]:
        reason = f"the answer is outside the network's range of {low} to {high}, so it is unsound"
        raise InputError(reason, row=int(row))
    return answers
