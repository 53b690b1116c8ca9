"""Serve POST /api/library, which gives the file that `ensembay predict` writes for a table."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import anyio.to_thread
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from ensembay.base.cancellation import stop_if_cancelled
from ensembay.base.scratch import open_and_remove, temporary_folder
from ensembay.base.words import pluralize
from ensembay.errors import InputError
from ensembay.proteomics import formats
from ensembay.proteomics.job import LibraryJob
from ensembay.proteomics.library import LibraryBatch
from ensembay.proteomics.model_choice import ModelChoice
from ensembay.proteomics.precursors import DEFAULT_ENERGY
from ensembay.server.target import Target
from ensembay.web import limits
from ensembay.web.api.peptide_options import Prediction
from ensembay.web.api.requests import Server, Upload, read_upload, upload_description
from ensembay.web.api.spectra import starter_notes
from ensembay.web.api.table_precursors import TableOptions, read_precursors
from ensembay.web.counting_client import CountingClient
from ensembay.web.failures import flags_as_api_options
from ensembay.web.notes import logged_notes
from ensembay.web.served import Served

router = APIRouter()

FORMATS = [ending[1:] for ending in formats.FORMATS]

_NOTES_IN_HEADER, _NOTE_CHARACTERS = 12, 400  # a proxy bounds the size of headers


class LibraryOptions(TableOptions, Prediction):
    format: str = Field(FORMATS[0], description=f"One of {', '.join(FORMATS)}.")
    mobility: bool = Field(False, description="Predict 1/K0, for a timsTOF.")
    skip: bool = Field(False, description="Leave out rows that cannot be predicted; else fail.")


@router.post(
    "/library",
    response_class=StreamingResponse,
    openapi_extra=upload_description("table", LibraryOptions),
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def library(request: Request, served: Server) -> StreamingResponse:
    """Predict a spectral library. The header `Ensembay-Notes` lists, as JSON, what was left out."""
    upload = await read_upload(request, "table", LibraryOptions)
    file, notes = await anyio.to_thread.run_sync(
        _library, served, upload, limiter=request.app.state.libraries
    )
    headers = {
        "Content-Disposition": f'attachment; filename="library.{upload.options.format}"',
        "Ensembay-Notes": json.dumps([n[:_NOTE_CHARACTERS] for n in notes[:_NOTES_IN_HEADER]]),
    }
    return StreamingResponse(_chunks(file), headers=headers, media_type="application/octet-stream")


def _library(served: Served, upload: Upload[LibraryOptions]) -> tuple[BinaryIO, list[str]]:
    """Return the library and its notes. The file has no name, so a hang-up leaves nothing."""
    stop_if_cancelled()  # while it waited for its turn
    asked = upload.options
    left_out: list[str] = []
    if asked.format not in FORMATS:
        fix = f"choose from {', '.join(FORMATS)}"
        raise InputError(f"there is no format {asked.format!r}", fix=fix)
    peaks, model = asked.peaks, asked.intensity_model(served, bool(asked.energy_column))
    has_mobility = asked.mobility and bool(served.choose("mobility", None))

    def leave_out(what: str, reason: str, line: int | None = None) -> None:
        if not asked.skip:
            raise InputError(f"{what[:200]}: {reason}", fix="`skip` leaves such rows out", row=line)
        left_out.append(left_out[0] if left_out else f"{what[:200]}: {reason}")

    energy = asked.collision_energy or DEFAULT_ENERGY
    found, _, notes = read_precursors(
        upload,
        asked.accepted(served),
        asked.alternatives(served, for_library=True),
        energy,
        lambda row, why: leave_out(row.peptide, why, row.line),
    )
    if not found:
        raise InputError("; ".join(["there is no peptide that can be predicted", *left_out[:1]]))
    if len(found) > limits.LIBRARY_PRECURSORS:
        reason = (
            f"there are {len(found):,} precursors, and the limit is {limits.LIBRARY_PRECURSORS:,}"
        )
        raise limits.TooLargeError(reason, fix="use `ensembay predict`, which has no limit")
    notes[:0] = _summary(left_out, "row")
    retention = served.choose("retention", asked.retention_model(served, found.peptides))
    choice = ModelChoice(
        Target(served.url),
        model,
        retention,
        asked.approximate,
        asked.instrument,
        asked.fragmentation,
    )
    connect = functools.partial(CountingClient, counts=served.counts)
    job = LibraryJob(choice=choice, peaks=peaks, mobility=has_mobility, connect=connect)
    models, approximate = job.models_for(found), 0

    def count(batch: LibraryBatch) -> None:
        nonlocal approximate
        approximate += int(batch.approximate.sum())

    origin: dict[str, object] = {
        "source": upload.name or None,
        "carbamidomethyl": asked.carbamidomethyl,
    }
    origin |= {"fixed_mods": asked.fixed, "max_q": asked.max_q, "max_pep": asked.max_pep}
    with temporary_folder() as folder, logged_notes() as said:
        path = Path(folder, f"library.{asked.format}")
        job.write(models, found, path, origin, lambda p, z, why: leave_out(f"{p}/{z}", why), count)
        if approximate:
            notes.append(f"Marked {pluralize(approximate, 'precursor')} as approximate.")
        notes = [
            *_summary(left_out, "precursor"),
            *notes,
            *starter_notes(served, models),
            *said,
        ]
        return open_and_remove(path), notes


def _summary(left_out: list[str], unit: str) -> list[str]:
    """Describe what was left out, and empty the list."""
    count, first = pluralize(len(left_out), unit), left_out[:1]
    left_out.clear()
    return [flags_as_api_options(f"Skipped {count}. The first is {reason}") for reason in first]


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(1 << 20), b"")
