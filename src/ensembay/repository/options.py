"""What a user can choose about a build."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ensembay.files import bundled_models


def _weights_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("ENSEMBAY_WEIGHTS")) else None


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    source: Path = field(default_factory=bundled_models)
    weights: Path | None = field(default_factory=_weights_folder)
