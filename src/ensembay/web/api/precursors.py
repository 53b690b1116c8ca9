"""Serve POST /api/precursors, which lists what a library of a table would hold."""

import itertools
import json
import math
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from ensembay.contracts.peptides import AcceptedInputs
from ensembay.errors import ServerError
from ensembay.proteomics.alternatives import Alternatives
from ensembay.proteomics.client import DEFAULT_INTENSITY_MODEL, acquisition_inputs
from ensembay.proteomics.inputs.rows import Row
from ensembay.proteomics.precursors import Precursors, PrecursorSet
from ensembay.server.target import Target
from ensembay.web import limits
from ensembay.web.api.remedies import Remedy, remedies
from ensembay.web.api.requests import Server, Upload, read_upload, upload_description
from ensembay.web.api.spectra import number
from ensembay.web.api.table_precursors import TableOptions, read_precursors
from ensembay.web.failures import flags_as_api_options
from ensembay.web.served import Served

router = APIRouter()

_LISTED_AT_ONCE = 5000


class ListingOptions(TableOptions):
    limit: int = Field(
        limits.LISTED, ge=1, le=limits.MOST_LISTED, description="List this many of each kind."
    )


class Precursor(BaseModel):
    peptide: str = Field(description="ProForma with Unimod numbers, fixed modifications included.")
    charge: int
    collision_energy: float | None = Field(description="Null unless its row gives one.")
    precursor_mz: float
    proteins: str
    genes: str
    decoy: bool
    approximate: bool


class Skipped(BaseModel):
    line: int
    peptide: str
    reason: str


class Listing(BaseModel):
    count: int
    precursors: list[Precursor] = Field(description="The first `limit`.")
    skipped_count: int
    skipped: list[Skipped] = Field(description="The first `limit`.")
    notes: list[str]
    remedies: list[Remedy] = Field(description="Options that follow the advice in `notes`.")


@router.post(
    "/precursors", response_model=Listing, openapi_extra=upload_description("table", ListingOptions)
)
async def precursors(request: Request, served: Server) -> StreamingResponse:
    """List a table's distinct precursors, and the rows that cannot be predicted."""
    upload = await read_upload(request, "table", ListingOptions)
    accepted, alternatives = await run_in_threadpool(_models_for_listing, upload.options, served)
    found, summary = await run_in_threadpool(_listing, upload, accepted, alternatives)
    parts = _listing_json(found, summary, upload.options.limit, accepted)
    return StreamingResponse(parts, media_type="application/json")


def _models_for_listing(
    asked: ListingOptions, served: Served
) -> tuple[AcceptedInputs, Alternatives]:
    """Return what the intensity model and others take. A table can be listed with none served."""
    try:
        if asked.instrument or asked.fragmentation:
            config = served.config(served.choose("spectrum", asked.model))
            acquisition_inputs(config, asked.instrument, asked.fragmentation)
        return asked.accepted(served), asked.alternatives(served)
    except ServerError:
        if asked.model:
            raise
        return AcceptedInputs.of(Target().config(DEFAULT_INTENSITY_MODEL)), Alternatives()


def _listing(
    upload: Upload[ListingOptions], accepted: AcceptedInputs, alternatives: Alternatives
) -> tuple[PrecursorSet, dict[str, Any]]:
    """Return the precursors, and all else that a `Listing` holds."""
    skipped: list[dict[str, Any]] = []
    skipped_count = 0

    def skip(row: Row, reason: str) -> None:
        nonlocal skipped_count
        skipped_count += 1
        if skipped_count <= upload.options.limit:
            entry = {
                "line": row.line,
                "peptide": row.peptide[:200],
                "reason": flags_as_api_options(reason),
            }
            skipped.append(entry)

    found, reading, notes = read_precursors(upload, accepted, alternatives, math.nan, skip)
    return found, {
        "count": len(found),
        "skipped_count": skipped_count,
        "skipped": skipped,
        "notes": notes,
        "remedies": [each.model_dump() for each in remedies(reading, upload.options.fixed_mod)],
    }


def _listing_json(
    found: PrecursorSet, summary: dict[str, Any], limit: int, accepted: AcceptedInputs
) -> Iterator[str]:
    """Write the precursors batch by batch, as a million of them would take a gigabyte at once."""
    yield json.dumps(summary).removesuffix("}") + ', "precursors": ['
    batches = found.batches(min(limit, _LISTED_AT_ONCE))
    entries = itertools.islice(
        (each for batch in batches for each in _entries(batch, accepted)), limit
    )
    separator = ""
    while some := list(itertools.islice(entries, _LISTED_AT_ONCE)):
        yield separator + json.dumps(some, separators=(",", ":"))[1:-1]
        separator = ","
    yield "]}"


def _entries(batch: Precursors, accepted: AcceptedInputs) -> Iterator[dict[str, Any]]:
    for row, mz in enumerate(batch.mz):
        yield {
            "peptide": batch.peptides[row],
            "charge": int(batch.charges[row]),
            "collision_energy": number(batch.energies[row]),
            "precursor_mz": number(mz),
            "proteins": batch.proteins[row],
            "genes": batch.genes[row],
            "decoy": bool(batch.decoys[row]),
            "approximate": accepted.stand_in(batch.peptides[row]) != batch.peptides[row],
        }
