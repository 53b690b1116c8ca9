"""Choose the peptide models: the ones the user named, else Prosit, else the starter networks."""

from collections.abc import Mapping
from dataclasses import dataclass

from ensembay.errors import EnsembayError, WeightsUnavailableError
from ensembay.proteomics.client import (
    DEFAULT_CCS_MODEL,
    DEFAULT_INTENSITY_MODEL,
    DEFAULT_IRT_MODEL,
    MODIFIED_IRT_MODEL,
)
from ensembay.server.target import Target

STARTERS = {DEFAULT_INTENSITY_MODEL: "starter_intensity", DEFAULT_IRT_MODEL: "starter_irt"}


@dataclass(frozen=True)
class Models:
    intensity: str
    irt: str
    notice: str = ""  # set if another network stands in for a default
    mobility: str | None = None

    @property
    def names(self) -> list[str]:
        return [self.intensity, self.irt, *filter(None, [self.mobility])]


def choose_model(target: Target, named: str | None, default: str) -> tuple[str, str]:
    """The model, and a notice if it is a starter. A model that was named never falls back."""
    (name,), notice = _choose(target, {default: named})
    return name, notice


def choose_models(
    target: Target,
    intensity: str | None = None,
    irt: str | None = None,
    *,
    modified: bool = False,
    mobility: bool = False,
) -> Models:
    """For `modified` peptides, the default retention model is one that sees modifications."""
    if mobility and (reason := target.why_unavailable(DEFAULT_CCS_MODEL)):
        raise WeightsUnavailableError(f"--mobility needs {DEFAULT_CCS_MODEL}: {reason}")
    blind = ""
    if modified and not irt:
        if reason := target.why_unavailable(MODIFIED_IRT_MODEL):
            blind = f"Retention times ignore modifications without {MODIFIED_IRT_MODEL}: {reason}"
        else:
            irt = MODIFIED_IRT_MODEL
    (intensity, irt), notice = _choose(
        target, {DEFAULT_INTENSITY_MODEL: intensity, DEFAULT_IRT_MODEL: irt}
    )
    notice = "\n".join(filter(None, (notice, blind)))
    return Models(intensity, irt, notice, DEFAULT_CCS_MODEL if mobility else None)


def is_starter(model: str) -> bool:
    return model.startswith("starter_")


def label(model: str) -> str:
    """A model's name as outputs give it, so that no one takes a starter's for Prosit's."""
    return f"{model} (not Prosit)" if is_starter(model) else model


def _choose(target: Target, named: Mapping[str, str | None]) -> tuple[list[str], str]:
    """`named` maps each default to the user's own choice."""
    chosen, reasons = [], {}
    for default, name in named.items():
        if not name and (reason := target.why_unavailable(default)):
            name = STARTERS[default]
            if target.why_unavailable(name):
                raise WeightsUnavailableError(f"{reason.reason}, nor {name}", fix="name a model")
            reasons[name] = reason
        chosen.append(name or default)
    return chosen, _notice(target, reasons) if reasons else ""


def _notice(target: Target, reasons: Mapping[str, EnsembayError]) -> str:
    """One line on what stands in, and one on how to get Prosit."""
    failed = [error for error in reasons.values() if isinstance(error, WeightsUnavailableError)]
    if failed:
        pages = " and ".join(error.url.partition("/files/")[0] for error in failed)
        how = f"Prosit could not be downloaded ({failed[0].cause}). To get it, fetch {pages}"
        how += " and pass --weights; `ensembay doctor` says where each file goes."
    else:
        how = f"To get Prosit, start the server at {target.url} with internet access or --weights."
    return f"Using the built-in {' and '.join(reasons)}: less accurate, and not Prosit.\n{how}"
