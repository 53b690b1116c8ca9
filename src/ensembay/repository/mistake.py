"""One thing that is wrong with a model."""

from typing import NamedTuple

# Where in a config, such as ("input", 0, "dims").
FieldPath = tuple[str | int, ...]


class Mistake(NamedTuple):
    field: FieldPath
    message: str
    fix: str
    build_mends: bool = False
