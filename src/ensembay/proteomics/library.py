"""Predict a set of precursors batch by batch, and keep the peaks that a library lists."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ensembay.base.concurrency import in_order
from ensembay.errors import InputError
from ensembay.prosit.fragments import precursor_mz
from ensembay.proteomics.client import PeptideClient, Spectra
from ensembay.proteomics.model_choice import Models
from ensembay.proteomics.precursors import Precursors, PrecursorSet

DEFAULT_MIN_INTENSITY = 0.001

_BATCH_PRECURSORS = 2000


@dataclass(frozen=True)
class PeakFilter:
    top: int | None = None
    min_intensity: float = DEFAULT_MIN_INTENSITY  # of a base peak of 1

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise InputError(f"top is {self.top}; keep at least 1 peak")
        if not 0 <= self.min_intensity <= 1:
            raise InputError(f"the minimum intensity {self.min_intensity} is outside 0-1")

    def keeps(self, intensities: np.ndarray) -> np.ndarray:
        """bool [N, 174]. Peaks of intensity 0 and impossible ions are never kept."""
        kept = (intensities > 0) & (intensities >= self.min_intensity)
        if self.top is not None and self.top < intensities.shape[1]:
            weakest = np.argpartition(-intensities, self.top - 1, axis=1)[:, self.top :]
            np.put_along_axis(kept, weakest, False, axis=1)
        return kept


@dataclass(frozen=True)
class LibraryBatch:
    """Precursors and their peaks. Peaks run by precursor, and by m/z within one."""

    precursors: Precursors
    precursor_mz: np.ndarray
    irt: np.ndarray
    owner: np.ndarray  # for each peak, its precursor's row
    slot: np.ndarray  # for each peak, its index among the 174 ions
    mz: np.ndarray
    intensity: np.ndarray

    @classmethod
    def from_spectra(
        cls, precursors: Precursors, spectra: Spectra, irt: np.ndarray, peaks: PeakFilter
    ) -> "LibraryBatch":
        owner, slot = np.nonzero(peaks.keeps(spectra.intensities))
        # One key sorts faster than two, and no fragment reaches an m/z of 10,000.
        order = np.argsort(owner * 1e4 + spectra.mz[owner, slot], kind="stable")
        slot = slot[order]
        return cls(
            precursors,
            precursor_mz(precursors.residues, precursors.charges),
            irt,
            owner,
            slot,
            spectra.mz[owner, slot],
            spectra.intensities[owner, slot],
        )

    @property
    def peak_counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.precursors))


def predict_batches(
    client: PeptideClient, models: Models, precursors: PrecursorSet, peaks: PeakFilter
) -> Iterator[LibraryBatch]:
    """Yield batches in order. The next ones are predicted while the caller writes one."""

    def predict(batch: Precursors) -> LibraryBatch:
        spectra = client.spectra(
            batch.peptides, batch.charges, batch.energies, model=models.intensity
        )
        distinct, rows = np.unique(batch.peptides, return_inverse=True)
        irt = client.irt(distinct.tolist(), model=models.irt)[rows]
        return LibraryBatch.from_spectra(batch, spectra, irt, peaks)

    return in_order(predict, precursors.batches(_BATCH_PRECURSORS), in_flight=2)
