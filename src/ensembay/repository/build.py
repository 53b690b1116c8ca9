"""Turn model folders and weights into a repository that stock Triton loads."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from ensembay import images, terminal
from ensembay.errors import BuildError, InputError, WeightsUnavailableError
from ensembay.files import cache_home
from ensembay.repository import constants, weights
from ensembay.repository.check.report import check
from ensembay.repository.config import (
    CONFIG_FILE,
    WEIGHTS_FILE,
    Model,
    Repository,
    config_text,
    pipelines,
    read_repository,
    with_needs,
)
from ensembay.repository.devices import fit_to_machine
from ensembay.repository.machine import available_cores
from ensembay.repository.options import BuildOptions, Precision
from ensembay.repository.shapes import follow_network

# Marks a folder as ours, so that a later build may replace it. Triton ignores plain files.
_MARKER = ".built-by-ensembay"


@dataclass(frozen=True)
class Built:
    path: Path
    pipelines: list[str]  # the models that users call
    left_out: list[str]  # one line for each network that could not be had


def build(output: Path, options: BuildOptions, names: Sequence[str] = ()) -> Built:
    """Build the named models and what they need. With no names, build all that can be had."""
    if problems := check(options.source, images.chosen_tag(), options.constants, building=True):
        raise BuildError("\n".join([f"{options.source} has mistakes:", *map(str, problems)]))
    models = read_repository(options.source)
    constants.override(models, options.constants)
    with _replacing(output, options.source) as folder:
        wanted = list(names or pipelines(models))
        located, missing = _locate_weights(models, wanted, options)
        if names and missing:
            raise WeightsUnavailableError("\n".join(missing))
        left_out = [f"left out {', '.join(lost)}: {reason}" for reason, lost in missing.items()]
        wanted = [name for name in wanted if not any(name in lost for lost in missing.values())]
        if not wanted:
            raise WeightsUnavailableError("\n".join(left_out))

        chosen: Repository = {name: models[name] for name in with_needs(models, wanted)}
        served = sorted({*wanted, *pipelines(chosen)})
        precisions: dict[str, Precision] = {}
        for name, model in chosen.items():
            _copy_files(model, folder / name)
            if model.has_weights_file:
                network = weights.make_network(model, located[weights.origin(model)], options)
                follow_network(chosen, name, network)
                network, precisions[name] = _at_precision(model, network, options.precision)
                (folder / name / "1").mkdir(exist_ok=True)
                onnx.save(network, folder / name / "1" / "model.onnx")
        cores = available_cores()
        for name, model in (chosen | constants.compile_constants(chosen, folder)).items():
            if model.config.ByteSize():
                own = replace(options, precision=precisions.get(name, options.precision))
                fit_to_machine(model, own, cores, cache_home() / "tensorrt")
                (folder / name / CONFIG_FILE).write_text(config_text(model.config), "utf-8")
    return Built(output, served, left_out)


def why_unavailable(name: str, options: BuildOptions) -> str | None:
    """Fetch a model's weights. Returns None if they are all here, and otherwise the reason."""
    _, missing = _locate_weights(read_repository(options.source), [name], options)
    return next(iter(missing), None)


def _locate_weights(
    models: Repository, wanted: Sequence[str], options: BuildOptions
) -> tuple[dict[Path, Path], dict[str, list[str]]]:
    """The weights of each origin, and for each reason why some are missing, the models it costs."""
    located: dict[Path, Path] = {}
    reasons: dict[Path, str] = {}
    missing: dict[str, list[str]] = {}
    for name in wanted:
        needed = [models[need] for need in with_needs(models, [name])]
        for origin, model in {weights.origin(m): m for m in needed if m.has_weights_file}.items():
            if origin not in located and origin not in reasons:
                try:
                    located[origin] = weights.locate(model, options)
                except WeightsUnavailableError as error:
                    reasons[origin] = str(error)
            if origin in reasons:
                missing.setdefault(reasons[origin], []).append(name)
    return located, missing


def _at_precision(
    model: Model, network: onnx.ModelProto, wanted: Precision
) -> tuple[onnx.ModelProto, Precision]:
    """The graph to serve, and the precision that it really has."""
    if wanted == Precision.FP16:
        try:
            return weights.halve(model, network), wanted
        except BuildError as error:
            terminal.warn(f"{model.name} stays in FP32, because in FP16 {error}")
    return network, Precision.FP32


def _copy_files(model: Model, target: Path) -> None:
    """Copy all but what the build rewrites. Contents only: the source may be read-only."""
    ignored = shutil.ignore_patterns("__pycache__", WEIGHTS_FILE)
    shutil.copytree(model.folder, target, ignore=ignored, copy_function=shutil.copyfile)
    for folder in (target, *(path for path in target.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    if model.is_ensemble and not model.versions:
        (target / "1").mkdir()  # Triton needs it, and git cannot hold an empty folder


@contextmanager
def _replacing(output: Path, source: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `output` if the block succeeds."""
    output, source = output.resolve(), source.resolve()
    if output.is_relative_to(source) or source.is_relative_to(output):
        raise InputError(f"the output {output} overlaps the source {source}; choose another")
    if output.is_file() or (any(output.glob("*")) and not (output / _MARKER).exists()):
        raise InputError(f"{output} exists and was not built by ensembay; choose a new folder")

    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        (new / _MARKER).touch()
        yield new
        if output.exists():
            output.rename(Path(scratch, "old"))
        new.rename(output)
