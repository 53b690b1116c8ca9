"""The 174 fragment slots of a Prosit spectrum: their names, masses and intensities.

Slots run y1+1 y1+2 y1+3 b1+1 b1+2 b1+3 y2+1 ... b29+3. An ion is impossible, and holds -1, if
its number reaches the peptide's length or its charge exceeds the precursor's.
"""

import numpy as np

from ensembay.chemistry.masses import AMINO_ACID_DA, PROTON_DA, WATER_DA
from ensembay.prosit.peptides import MAX_LENGTH, RESIDUES

IMPOSSIBLE = -1.0

_SLOTS = [(ion, n, z) for n in range(1, MAX_LENGTH) for ion in "yb" for z in (1, 2, 3)]
ION_TYPES, ION_NUMBERS, ION_CHARGES = map(np.array, zip(*_SLOTS, strict=True))
ANNOTATIONS = np.array([f"{ion}{n}+{z}" for ion, n, z in _SLOTS])
SLOT_COUNT = len(_SLOTS)

# Of the four that the ensembles take. A step need not read all of Unimod for them.
_MODIFICATION_DA = {"4": 57.021464, "35": 15.994915, "259": 8.014199, "267": 10.008269}
_RESIDUE_DA = np.array(
    [
        AMINO_ACID_DA.get(name[:1], 0) + _MODIFICATION_DA.get(name.partition(":")[2][:-1], 0)
        for name in RESIDUES
    ]
)

# Indexed by [peptide length, precursor charge, slot]; charges above 3 allow the same ions as 3.
_POSSIBLE = (np.arange(MAX_LENGTH + 1)[:, None, None] > ION_NUMBERS) & (
    np.arange(4)[:, None] >= ION_CHARGES
)


def possible_ions(residues: np.ndarray, charges: np.ndarray) -> np.ndarray:
    """Which slots can hold an ion: bool [N, 174], from 0-padded residues [N, 30] and charges."""
    return _POSSIBLE[np.count_nonzero(residues, axis=1), np.minimum(charges, 3)]


def neutral_mass(residues: np.ndarray) -> np.ndarray:
    """The peptides' masses in daltons: float64 [N]."""
    return _RESIDUE_DA[residues].sum(axis=-1) + WATER_DA


def precursor_mz(residues: np.ndarray, charges: np.ndarray) -> np.ndarray:
    """The precursors' m/z: float64 [N]."""
    return neutral_mass(residues) / charges + PROTON_DA


def fragment_mz(residues: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Each slot's m/z: float32 [N, 174]."""
    return slot_mz(_RESIDUE_DA[residues], possible, np.float32)


def slot_mz(masses: np.ndarray, possible: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Each slot's m/z [N, 174], from the masses [N, 30] of any residues, padded with 0."""
    lengths = np.count_nonzero(masses, axis=1)
    backwards = (lengths[:, None] - np.arange(1, MAX_LENGTH)) % MAX_LENGTH
    y = np.take_along_axis(masses, backwards, axis=1).cumsum(axis=1) + WATER_DA
    b = masses[:, :-1].cumsum(axis=1)

    neutral = np.stack([y, b], axis=2)
    mz: np.ndarray = np.empty((*neutral.shape, 3), dtype)
    for charge in (1, 2, 3):
        mz[..., charge - 1] = neutral / charge + PROTON_DA
    return mask_impossible(mz.reshape(-1, SLOT_COUNT), possible)


def mask_impossible(values: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Put -1 in the impossible slots of [N, 174]."""
    return np.where(possible, values, np.float32(IMPOSSIBLE))


def relative_intensities(peaks: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Clip a network's raw output [N, 174] at 0 and scale each row to a base peak of 1."""
    peaks = np.maximum(peaks, 0) * possible
    base_peak = peaks.max(axis=1, keepdims=True)
    return mask_impossible(peaks / np.where(base_peak > 0, base_peak, 1), possible)


def spectral_angle(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Normalised spectral angle along the last axis: 1 for alike, 0 for nothing in common.

    A slot that is negative in either spectrum is left out.
    """
    used = (first >= 0) & (second >= 0)
    a, b = (np.where(used, spectrum, 0).astype(np.float64) for spectrum in (first, second))
    norms = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    cosine = (a * b).sum(axis=-1) / np.where(norms > 0, norms, 1)
    return 1 - 2 * np.arccos(np.minimum(cosine, 1)) / np.pi
