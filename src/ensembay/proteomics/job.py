"""Run a library job: choose its models, predict its precursors and write its file."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from ensembay.base import inputs
from ensembay.base.files import atomic_file
from ensembay.base.parts.folder import Parts, Work, replacing_parts
from ensembay.base.parts.spans import Layout, Position, Share, Span
from ensembay.base.words import pluralize
from ensembay.client.identity import identity_of
from ensembay.client.in_process import Address
from ensembay.errors import InputError
from ensembay.proteomics import formats
from ensembay.proteomics.calibration.fits import Calibration, Fits
from ensembay.proteomics.calibration.wording import TITLES
from ensembay.proteomics.client import PeptideClient
from ensembay.proteomics.formats.provenance import Provenance
from ensembay.proteomics.formats.text import on_several_cores
from ensembay.proteomics.library import (
    IonTest,
    LibraryBatch,
    OnRefusal,
    PeakFilter,
    any_ion,
    predict_span,
    regrouped,
    reporting_refusals,
)
from ensembay.proteomics.model_choice import ModelChoice, Models
from ensembay.proteomics.precursors import PrecursorSource
from ensembay.proteomics.predictor import Predictor
from ensembay.proteomics.resuming import BATCHES_PER_PART, kept_or_predicted

_log = logging.getLogger(__name__)

_FEW = 500  # precursors, for which a second instance would take longer to start than it saves
_PROBE_PRECURSORS = 16


@dataclass(kw_only=True)
class LibraryJob:
    """The options of `library` and `predict` that do not concern the input."""

    choice: ModelChoice
    peaks: PeakFilter = field(default_factory=PeakFilter)
    mobility: bool = False
    energy_option: str = ""  # how the user asked for a collision energy, if they did
    calibration: Calibration | None = None
    connect: Callable[[Address], PeptideClient] = PeptideClient

    def __post_init__(self) -> None:
        if self.energy_option and self._fits.collision_energy:
            reason = f"{self.energy_option} and --calibration both give the collision energy"
            raise InputError(reason, fix="give one")
        if self.calibration:
            self.choice = self.choice.with_acquisition_of(self.calibration.models)

    @property
    def _fits(self) -> Fits:
        return self.calibration.overall if self.calibration else Fits()

    @property
    def calibrated_energy(self) -> float | None:
        return fit.value if (fit := self._fits.collision_energy) else None

    @property
    def gives_minutes(self) -> bool:
        return bool(self._fits.retention_time)

    def models_for(self, precursors: PrecursorSource) -> Models:
        """Choose the models, which may take a download."""
        mobility = self.mobility or bool(self._fits.mobility)
        models = self.choice.models(precursors.peptides, mobility=mobility)
        if self.calibration:
            self.calibration.require_models(models)
        return models

    def warnings(self, rows_with_energy: int = 0) -> list[str]:
        """List the ways in which a calibrated library still differs from the lab's own runs."""
        if not self.calibration:
            return []
        wanted = ["collision_energy", "retention_time", *["mobility"] * self.mobility]
        warnings = [
            f"{TITLES[name].lower()} is not calibrated, as {reason}"
            for name, reason in self.calibration.left_out.items()
            if name in wanted
        ]
        if rows_with_energy and self.calibrated_energy:
            rows = pluralize(rows_with_energy, "row")
            warnings.append(f"the calibrated energy is not used for {rows} that give their own")
        if runs := self.calibration.runs:
            warnings.append(
                f"the calibration's runs differ, as {next(iter(runs))} does, and the library gets "
                "the fits over all of them; for one run's own, calibrate with its spectra alone"
            )
        return warnings

    @contextmanager
    def predicting(
        self, models: Models, precursors: PrecursorSource, on_refusal: OnRefusal
    ) -> Iterator[Iterator[LibraryBatch]]:
        """Yield an iterator of the batches, and keep their models loaded meanwhile."""
        with self._at_once(models, precursors, any_ion) as batches:
            yield _in_final_order(reporting_refusals(batches, on_refusal))

    @contextmanager
    def _at_once(
        self, models: Models, precursors: PrecursorSource, can_express: IonTest
    ) -> Iterator[Iterator[LibraryBatch]]:
        with self._predictor(models, precursors) as predictor:
            found = self._predict(predictor, precursors, can_express, _layout(precursors).whole)
            yield (batch for _, batch in found)

    @contextmanager
    def _predictor(self, models: Models, precursors: PrecursorSource) -> Iterator[Predictor]:
        serving = self.choice.target.serving(models.names, is_small=len(precursors) <= _FEW)
        with serving as address, self.connect(address) as client:
            client.least_rows = min(len(precursors), 2)
            predictor = Predictor(client, models, self.choice.approximate)
            if not predictor.takes_energy:
                refuse_energy(self.energy_option, models.intensity)
                _log.info("%s has one fixed collision energy.", models.intensity)
                precursors.forget_energies()
            yield predictor

    def _predict(
        self, predictor: Predictor, precursors: PrecursorSource, can_express: IonTest, span: Span
    ) -> Iterator[tuple[Position, LibraryBatch]]:
        for position, batch in predict_span(predictor, precursors, span, self.peaks, can_express):
            yield position, self._calibrated(batch)

    @contextmanager
    def _in_parts(
        self, models: Models, precursors: PrecursorSource, output: Path, share: Share | None
    ) -> Iterator[tuple[Parts, Iterator[LibraryBatch]]]:
        """Yield the parts beside `output`, and the batches, which are read from them or added."""
        can_express = formats.format_for(output).can_express
        with self._predictor(models, precursors) as predictor:

            def identity() -> object:
                asked = models.names, models.instrument, models.fragmentation
                options = repr((asked, self.choice.approximate, self.peaks, self._fits))
                weights = identity_of(
                    predictor.client, models.names, lambda: _probe(predictor, precursors)
                )
                return [precursors.identity(), options, weights]

            parts = Parts(output, Work(_layout(precursors), identity, BATCHES_PER_PART), share)
            predict = functools.partial(self._predict, predictor, precursors, can_express)
            yield parts, kept_or_predicted(parts, predict)

    def _calibrated(self, batch: LibraryBatch) -> LibraryBatch:
        if fit := self._fits.retention_time:
            batch = replace(batch, irt=fit.value(batch.irt).astype(batch.irt.dtype))
        if fit := self._fits.mobility:
            batch = replace(batch, mobility=fit.value(batch.mobility))
        return batch

    def predict_share(
        self,
        models: Models,
        precursors: PrecursorSource,
        output: Path,
        share: Share,
        on_refusal: OnRefusal,
        on_progress: Callable[[int, int], None],
    ) -> int:
        """Keep a share's predictions beside `output`, and return about how many it has.

        `on_progress` gets the precursors that are done, and the share's total.
        """
        inputs.finish_reading()
        with self._in_parts(models, precursors, output, share) as (parts, batches):
            done, total = parts.done, _layout(precursors).items(parts.span)
            for batch in reporting_refusals(batches, on_refusal, needs_one=False):
                done += len(batch.precursors)
                on_progress(done, total)
        return total

    def write(
        self,
        models: Models,
        precursors: PrecursorSource,
        output: Path,
        origin: Mapping[str, object],
        on_refusal: OnRefusal,
        on_batch: Callable[[LibraryBatch], None],
        *,
        keeps_parts: bool = False,
    ) -> Provenance:
        """Write the library. `origin` is what it records of where its precursors came from.

        With `keeps_parts`, the job can be resumed, and the caller removes the parts at its end.
        """
        inputs.finish_reading()
        target, library_format = self.choice.target, formats.format_for(output)
        precision = None if target.url else target.options.precision.value
        recorded = {**origin, **asdict(self.peaks), "precision": precision}
        fitted = (TITLES[name].lower() for name, fit in vars(self._fits).items() if fit)
        recorded["calibrated"] = ", ".join(fitted) or None
        provenance = Provenance(output.name, models, recorded, minutes=self.gives_minutes)
        inexpressible: Counter[str] = Counter()

        def watched(batches: Iterator[LibraryBatch]) -> Iterator[LibraryBatch]:
            for batch in batches:
                yield batch
                inexpressible.update(batch.inexpressible)
                on_batch(batch)

        with atomic_file(output) as partial, ExitStack() as stack:
            if keeps_parts:
                _, found = stack.enter_context(self._in_parts(models, precursors, output, None))
            else:
                can_express = library_format.can_express
                found = stack.enter_context(self._at_once(models, precursors, can_express))
            batches = _in_final_order(watched(reporting_refusals(found, on_refusal)))
            with replacing_parts(partial, output), partial.open("wb") as file:
                library_format.write(file, batches, provenance)
        if inexpressible:
            kinds = ", ".join(f"{kind} ({n:,})" for kind, n in inexpressible.most_common(6))
            _log.warning(
                "left out %s that this format cannot express: %s%s",
                pluralize(inexpressible.total(), "peak"),
                kinds,
                " and others" * (len(inexpressible) > 6),
            )
        return provenance


def _in_final_order(batches: Iterable[LibraryBatch]) -> Iterator[LibraryBatch]:
    return on_several_cores(LibraryBatch.by_mz, regrouped(batches))


def _layout(precursors: PrecursorSource) -> Layout:
    counts = precursors.counts
    return Layout(len(counts), counts.__getitem__, "precursors")


def _probe(predictor: Predictor, precursors: PrecursorSource) -> Iterable[np.ndarray]:
    first = next(precursors.batches(_PROBE_PRECURSORS))
    spectra, coordinates = predictor.spectra(first).spectra, predictor.coordinates(first)
    return spectra.intensities, spectra.mz, coordinates.irt, coordinates.mobility


def refuse_energy(option: str, model: str) -> None:
    if option:
        reason = f"{option} would change nothing: {model} has one fixed collision energy"
        raise InputError(reason, fix="leave it out, or choose another --model")
