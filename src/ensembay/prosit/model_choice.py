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


def choose_models(target: Target, intensity: str | None, irt: str | None) -> Models:
    """A model that was named never falls back."""
    chosen, warnings = [], []
    for named, (default, starter) in zip((intensity, irt), STARTERS.items(), strict=True):
        if named is None and (reason := target.why_unavailable(default)):
            if target.why_unavailable(starter):
                raise WeightsUnavailableError(f"{reason}, nor {starter}; name a model")
            warnings.append(f"Using {starter} in place of {default}: {reason}.")
            chosen.append(starter)
        else:
            chosen.append(named or default)
    if warnings:
        warnings.append("The starter networks are not Prosit, and are less accurate.")
    return Models(chosen[0], chosen[1], "\n\n".join(warnings))


def label(model: str) -> str:
    """A model's name as outputs give it, so that no one takes a starter's for Prosit's."""
    return f"{model} (not Prosit)" if model.startswith("starter_") else model
