"""Run every rule on every model, and say where each mistake stands."""

import graphlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ensembay.errors import BuildError
from ensembay.repository import constants
from ensembay.repository.check.ensemble_rules import Models, ensemble_mistakes
from ensembay.repository.check.lines import line_of
from ensembay.repository.check.model_rules import model_mistakes
from ensembay.repository.config import (
    CONFIG_FILE,
    Model,
    config_source,
    model_folders,
    read_model,
    suggestion,
)
from ensembay.repository.mistake import Mistake


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    column: int | None  # known only for a config that does not parse
    model: str
    message: str
    fix: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return f"{place}: {self.message}\n  fix: {self.fix}"


def check(
    repository: Path, tag: str, overrides: Sequence[str] = (), building: bool = False
) -> list[Problem]:
    """All problems, by file and line. When `building`, not those that a build mends."""
    models: dict[str, Model | None] = {}
    problems = []
    for folder in model_folders(repository):
        try:
            models[folder.name] = read_model(folder)
        except BuildError as error:
            models[folder.name] = None
            problems.append(_parse_problem(folder, error))
    readable = {name: model for name, model in models.items() if model}
    constants.override(readable, () if problems else overrides)

    for model in readable.values():
        mistakes = [*model_mistakes(model, tag), *_need_mistakes(model, models)]
        if model.config.ensemble_scheduling.step:
            mistakes += ensemble_mistakes(model, models)
        problems += [_located(model, m) for m in mistakes if not (building and m.build_mends)]
    return sorted(problems, key=lambda problem: (problem.file, problem.line, problem.message))


def check_model(model: Model, tag: str) -> list[Problem]:
    """The problems that show without the rest of the repository."""
    return [_located(model, mistake) for mistake in model_mistakes(model, tag)]


def _need_mistakes(model: Model, models: Models) -> Iterator[Mistake]:
    steps = {step.model_name for step in model.config.ensemble_scheduling.step}
    for name in sorted({*model.needs} - steps - models.keys()):
        message = f"it calls {name!r}, which is not in the repository"
        yield Mistake(("parameters", "calls"), message, suggestion(name, models))
    try:
        nested = {name: m.needs for name, m in models.items() if m and m.is_ensemble}
        graphlib.TopologicalSorter(nested).prepare()
    except graphlib.CycleError as error:
        if model.name == min(cycle := error.args[1]):
            message = f"the ensembles form a cycle: {' -> '.join(cycle)}"
            yield Mistake(("ensemble_scheduling",), message, "an ensemble cannot contain itself")


def _located(model: Model, mistake: Mistake) -> Problem:
    path = model.folder / CONFIG_FILE
    line = line_of(config_source(model.folder), mistake.field)
    file = str(path if path.exists() else model.folder)
    return Problem(file, line, None, model.name, mistake.message, mistake.fix)


def _parse_problem(folder: Path, error: BuildError) -> Problem:
    cause = str(error.__cause__)
    place = re.match(r"(\d+):(\d+) : (.*)", cause, re.DOTALL)
    line, column, message = (int(place[1]), int(place[2]), place[3]) if place else (1, 1, cause)
    if "no field named" in message:
        fix = "correct the field's name, or move it into the block that it belongs to"
    else:
        fix = "check the brackets: a list holds only { } blocks, with commas between them"
    return Problem(str(folder / CONFIG_FILE), line, column, folder.name, message, fix)
