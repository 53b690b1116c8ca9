"""Choose the peptide models: the ones the user named, else Prosit, else the starter networks."""

from dataclasses import dataclass

from ensembay.errors import WeightsUnavailableError
from ensembay.prosit.client import DEFAULT_INTENSITY_MODEL, DEFAULT_IRT_MODEL
from ensembay.target import Target

STARTERS = {DEFAULT_INTENSITY_MODEL: "starter_intensity", DEFAULT_IRT_MODEL: "starter_irt"}


@dataclass(frozen=True)
class Models:
    intensity: str
    irt: str
    fallback_warning: str = ""  # set if a starter network stands in for a default

    @property
    def names(self) -> list[str]:
        return [self.intensity, self.irt]


def choose_model(target: Target, named: str | None, default: str) -> tuple[str, str]:
    """The model, and a warning if it is a starter. A model that was named never falls back."""
    if named or not (reason := target.why_unavailable(default)):
        return named or default, ""
    starter = STARTERS[default]
    if target.why_unavailable(starter):
        raise WeightsUnavailableError(f"{reason}, nor {starter}; name a model")
    return starter, f"Using {starter}, which is not Prosit and is less accurate: {reason}."


def choose_models(target: Target, intensity: str | None, irt: str | None) -> Models:
    intensity, first_warning = choose_model(target, intensity, DEFAULT_INTENSITY_MODEL)
    irt, second_warning = choose_model(target, irt, DEFAULT_IRT_MODEL)
    return Models(intensity, irt, f"{first_warning}\n\n{second_warning}".strip())


def is_starter(model: str) -> bool:
    return model.startswith("starter_")


def label(model: str) -> str:
    """A model's name as outputs give it, so that no one takes a starter's for Prosit's."""
    return f"{model} (not Prosit)" if is_starter(model) else model
