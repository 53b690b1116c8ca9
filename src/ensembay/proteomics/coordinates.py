"""Predict when precursors elute and how they drift. A row that a network refuses has no value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensembay.chemistry.mobility import inverse_mobility
from ensembay.errors import InputError
from ensembay.proteomics.client import PeptideClient
from ensembay.proteomics.model_choice import Models
from ensembay.proteomics.precursors import Precursors


@dataclass(frozen=True)
class Coordinates:
    irt: np.ndarray  # [N], on the retention model's scale. NaN without one
    mobility: np.ndarray  # [N], 1/K0. NaN without a mobility model
    refusals: dict[int, str]  # the reason for each row that lacks a value


def predict_coordinates(client: PeptideClient, models: Models, batch: Precursors) -> Coordinates:
    def peptides_for(model: str) -> list[str]:
        return batch.peptides if client.sees_modifications(model) else batch.stand_ins

    irt, refusals = np.full(len(batch), np.nan, np.float32), {}
    if models.irt:
        distinct, owners = np.unique(peptides_for(models.irt), return_inverse=True)
        values, reasons = _despite_refusals(
            lambda rows: client.irt(distinct[rows].tolist(), model=models.irt), len(distinct)
        )
        irt = values[owners]
        for row in np.flatnonzero(np.isin(owners, list(reasons))):
            refusals[int(row)] = f"{models.irt}: {reasons[owners[row]]}"
    mobility = np.full(len(batch), np.nan)
    if model := models.mobility:
        peptides = np.array(peptides_for(model))
        ccs, reasons = _despite_refusals(
            lambda rows: client.ccs(peptides[rows].tolist(), batch.charges[rows], model=model),
            len(batch),
        )
        mobility = inverse_mobility(ccs, batch.mz, batch.charges)
        refusals = {row: f"{model}: {reason}" for row, reason in reasons.items()} | refusals
    return Coordinates(irt, mobility, dict(sorted(refusals.items())))


def _despite_refusals(
    predict: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, dict[int, str]]:
    """A refusal fails its whole request and names one row, so the others are asked for again.

    They go in halves, which bounds the work where many rows are refused.
    """
    values, reasons = np.full(count, np.nan, np.float32), {}
    waiting = [np.arange(count)]
    while waiting:
        rows = waiting.pop()
        try:
            values[rows] = predict(rows)
        except InputError as error:
            if error.row is None:
                raise
            reasons[int(rows[error.row])] = error.without_row
            waiting += filter(len, np.array_split(np.delete(rows, error.row), 2))
    return values, reasons
