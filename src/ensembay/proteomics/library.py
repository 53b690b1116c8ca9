"""Predict a set of precursors batch by batch, and keep the peaks that a library lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ensembay.base.concurrency import in_order
from ensembay.errors import InputError
from ensembay.proteomics.client import PeptideClient
from ensembay.proteomics.coordinates import Coordinates, predict_coordinates
from ensembay.proteomics.model_choice import Models
from ensembay.proteomics.precursors import Precursors, PrecursorSet

DEFAULT_MIN_INTENSITY = 0.001

_BATCH_PRECURSORS = 2000

OnRefusal = Callable[[str, int, str], None]  # gets a peptide, its charge and the reason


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
    irt: np.ndarray
    mobility: np.ndarray  # 1/K0, or NaN
    owner: np.ndarray  # for each peak, its precursor's row
    slot: np.ndarray  # for each peak, its index among the 174 ions
    mz: np.ndarray
    intensity: np.ndarray

    @classmethod
    def from_spectra(
        cls,
        precursors: Precursors,
        intensities: np.ndarray,
        coordinates: Coordinates,
        peaks: PeakFilter,
    ) -> "LibraryBatch":
        """The m/z are the precursors' own, whichever peptide the intensities are from."""
        irt, mobility = coordinates.irt, coordinates.mobility
        if coordinates.refusals:
            kept = np.delete(np.arange(len(precursors)), list(coordinates.refusals))
            precursors, intensities = precursors.take(kept), intensities[kept]
            irt, mobility = irt[kept], mobility[kept]
        owner, slot = np.nonzero(peaks.keeps(intensities))
        mz = precursors.fragment_mz[owner, slot]
        order = np.argsort(owner * (mz.max(initial=0) + 1) + mz, kind="stable")  # one key is faster
        slot = slot[order]
        return cls(precursors, irt, mobility, owner, slot, mz[order], intensities[owner, slot])

    @property
    def precursor_mz(self) -> np.ndarray:
        return self.precursors.mz

    @property
    def peak_counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.precursors))


def predict_batches(
    client: PeptideClient,
    models: Models,
    precursors: PrecursorSet,
    peaks: PeakFilter,
    on_refusal: OnRefusal,
) -> Iterator[LibraryBatch]:
    """Yield batches in order, none empty. The next are predicted while the caller writes one."""

    def predict(batch: Precursors) -> tuple[Precursors, Coordinates, LibraryBatch]:
        model = models.intensity
        spectra = client.spectra(batch.stand_ins, batch.charges, batch.energies, model=model)
        found = predict_coordinates(client, models, batch)
        return batch, found, LibraryBatch.from_spectra(batch, spectra.intensities, found, peaks)

    first_refusal, count = "", 0
    for asked, found, batch in in_order(predict, precursors.batches(_BATCH_PRECURSORS), 2):
        for row, reason in found.refusals.items():
            on_refusal(asked.peptides[row], int(asked.charges[row]), reason)
            first_refusal = first_refusal or reason
        if len(batch.precursors):
            count += 1
            yield batch
    if not count:
        raise InputError(f"every precursor was refused, the first by {first_refusal}")
