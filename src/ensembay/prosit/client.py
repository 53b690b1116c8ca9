"""A typed client for the Koina-compatible peptide models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ensembay.client import Connection
from ensembay.concurrency import in_order
from ensembay.errors import InputError
from ensembay.prosit import fragments, peptides

DEFAULT_INTENSITY_MODEL = "Prosit_2020_intensity_HCD"
DEFAULT_IRT_MODEL = "Prosit_2019_irt"

_SEQUENCES, _CHARGES, _ENERGIES = "peptide_sequences", "precursor_charges", "collision_energies"


@dataclass(frozen=True)
class Spectra:
    """One row for each precursor and one column for each ion. Impossible ions are -1."""

    intensities: np.ndarray  # float32 [N, 174], base peak 1
    mz: np.ndarray  # float32 [N, 174]
    annotation: ClassVar[np.ndarray] = fragments.ANNOTATIONS  # [174]: y1+1 ... b29+3


class PeptideClient(Connection):
    """Predicts for any number of peptides, in batches, and keeps their order.

    Sequences are spelled as the server takes them, so a bare C is a free cysteine.
    """

    def spectra(
        self,
        sequences: Sequence[str],
        charges: ArrayLike,
        collision_energies: ArrayLike | None = None,
        *,
        model: str = DEFAULT_INTENSITY_MODEL,
    ) -> Spectra:
        """Charges and energies (25, not 0.25) are one for each sequence, or one for all."""
        inputs = {_SEQUENCES: _sequence_column(sequences)}
        charge_column = _column("charges", charges, len(sequences))
        peptides.one_hot_charges(charge_column[:, 0])
        inputs[_CHARGES] = charge_column.astype(np.int32)
        if self.takes_energy(model):
            if collision_energies is None:
                raise InputError(f"{model} needs collision energies, such as 30")
            energies = _column("collision energies", collision_energies, len(sequences))
            peptides.energies_from_percent(energies[:, 0])
            inputs[_ENERGIES] = energies.astype(np.float32)
        widths = dict.fromkeys(["intensities", "mz"], fragments.SLOT_COUNT)
        return Spectra(**self._predict(model, inputs, widths))

    def irt(self, sequences: Sequence[str], *, model: str = DEFAULT_IRT_MODEL) -> np.ndarray:
        """Indexed retention times: float32 [N]."""
        inputs = {_SEQUENCES: _sequence_column(sequences)}
        return self._predict(model, inputs, {"irt": 1})["irt"][:, 0]

    def takes_energy(self, model: str) -> bool:
        """False for a model with a fixed collision energy, such as the CID one."""
        return any(tensor.name == _ENERGIES for tensor in self.config(model).input)

    def _predict(
        self, model: str, inputs: dict[str, np.ndarray], widths: dict[str, int]
    ) -> dict[str, np.ndarray]:
        self.require_contract(model, inputs, widths)
        count = len(inputs[_SEQUENCES])
        outputs = {name: np.empty((count, width), np.float32) for name, width in widths.items()}

        def send(rows: slice) -> tuple[slice, dict[str, np.ndarray]]:
            return rows, self.infer(model, {n: x[rows] for n, x in inputs.items()}, list(widths))

        batches = (slice(start, start + 250) for start in range(0, count, 250))
        for rows, answer in in_order(send, batches, 4):
            for name, values in answer.items():
                outputs[name][rows] = values
        return outputs


# The two helpers below check the whole input first, so that an error counts the caller's rows
# and not a batch's.


def _sequence_column(sequences: Sequence[str]) -> np.ndarray:
    if isinstance(sequences, str):
        raise InputError(f"pass a list of sequences, such as [{sequences!r}]")
    for row, sequence in enumerate(sequences):
        if not isinstance(sequence, str):
            raise InputError(f"row {row}: the peptide is {sequence!r}, not text")
    encoded = [sequence.encode() for sequence in sequences]
    peptides.encode_residues(encoded)
    return np.array(encoded, object)[:, None]


def _column(name: str, values: ArrayLike, count: int) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(values, float).ravel(), count)[:, None]
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} must be one number or {count} of them") from error
