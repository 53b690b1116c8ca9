"""A library job: what was asked for, and the path from its precursors to its file."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ensembay.base.files import whole_file
from ensembay.errors import InputError
from ensembay.proteomics import formats
from ensembay.proteomics.client import PeptideClient
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.library import LibraryBatch, OnRefusal, PeakFilter, predict_batches
from ensembay.proteomics.model_choice import Models, choose_models
from ensembay.proteomics.precursors import PrecursorSet
from ensembay.server.target import Target

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LibraryJob:
    target: Target
    model: str | None = None
    irt_model: str | None = None
    peaks: PeakFilter = field(default_factory=PeakFilter)
    approximate: bool = False
    mobility: bool = False
    energy_option: str = ""  # how the user asked for a collision energy, if they did

    @functools.cached_property
    def models(self) -> Models:
        """Choosing them may take a download."""
        wishes = {"modified": self.approximate, "mobility": self.mobility}
        return choose_models(self.target, self.model, self.irt_model, **wishes)

    @contextmanager
    def predicting(
        self, precursors: PrecursorSet, on_refusal: OnRefusal
    ) -> Iterator[Iterator[LibraryBatch]]:
        """Yields the batches, for as long as their server runs."""
        with self.target.serving(self.models.names) as address, PeptideClient(address) as client:
            if not client.takes_energy(self.models.intensity):
                refuse_energy(self.energy_option, self.models.intensity)
                _log.info("%s has one fixed collision energy.", self.models.intensity)
                precursors.forget_energies()
            yield predict_batches(client, self.models, precursors, self.peaks, on_refusal)

    def write(
        self,
        precursors: PrecursorSet,
        output: Path,
        origin: Mapping[str, object],
        on_refusal: OnRefusal,
        on_batch: Callable[[LibraryBatch], None],
    ) -> Provenance:
        """`origin` is what the file records of where its precursors came from."""
        precision = None if self.target.url else self.target.options.precision.value
        recorded = {**origin, **asdict(self.peaks), "precision": precision}
        provenance = Provenance(output.name, self.models, recorded)

        def watched(batches: Iterator[LibraryBatch]) -> Iterator[LibraryBatch]:
            for batch in batches:
                yield batch
                on_batch(batch)

        with (
            whole_file(output) as partial,
            partial.open("wb") as file,
            self.predicting(precursors, on_refusal) as batches,
        ):
            formats.writer_for(output)(file, watched(batches), provenance)
        return provenance


def refuse_energy(option: str, model: str) -> None:
    if option:
        reason = f"{option} would change nothing: {model} has one fixed collision energy"
        raise InputError(reason, fix="leave it out, or choose another --model")
