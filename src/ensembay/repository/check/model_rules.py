"""The mistakes that show in one model's folder."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict

from ensembay.errors import BuildError
from ensembay.repository.config import Model
from ensembay.repository.mistake import Mistake
from ensembay.repository.onnx_rules import config_problems, read_signature, version_problems


def model_mistakes(model: Model, tag: str) -> Iterator[Mistake]:
    config = model.config
    if config.name not in ("", model.name):
        message = f"the name is {config.name!r}, but the folder is {model.name!r}"
        yield Mistake(("name",), message, "make them the same")
    if config.max_batch_size < 0:
        yield Mistake(("max_batch_size",), "max_batch_size is negative", "write 0 for no batching")
    preferred = max(config.dynamic_batching.preferred_batch_size, default=0)
    if preferred > config.max_batch_size > 0:
        message = f"preferred_batch_size {preferred} exceeds max_batch_size {config.max_batch_size}"
        yield Mistake(("dynamic_batching", "preferred_batch_size"), message, "lower it")
    for side in ("input", "output"):
        for index, tensor in enumerate(getattr(config, side)):
            for field, message, fix in _tensor_mistakes(model, tensor):
                yield Mistake((side, index, field), f"{side} {tensor.name!r} {message}", fix)
    if model.is_ensemble or config.platform == "ensemble":
        yield from _ensemble_field_mistakes(model, tag)
    if not model.has_weights_file:
        yield from _file_mistakes(model, tag)


def _tensor_mistakes(model: Model, tensor: Any) -> Iterator[tuple[str, str, str]]:
    dims = list(tensor.dims)
    if not model.may_auto_complete:
        if not tensor.data_type:
            yield "data_type", "has no data_type", "add one, such as TYPE_FP32"
        if not dims:
            yield "dims", "has no dims", "write dims: [1] for one value a row"
    if any(dim == 0 or dim < -1 for dim in dims):
        yield "dims", f"has dims {dims}", "write sizes above 0, or -1 for any size"
    elif dims and tensor.HasField("reshape"):
        shape = list(tensor.reshape.shape)
        if _fixed_runs(dims) != _fixed_runs(shape):
            message = f"has dims {dims} and reshape {shape}, which differ in their element count"
            yield "reshape", message, "make the reshape hold the same number of elements"


def _fixed_runs(dims: list[int]) -> list[int]:
    """The element count of each stretch between two variable dimensions."""
    cuts = [-1, *(index for index, dim in enumerate(dims) if dim == -1), len(dims)]
    return [math.prod(dims[start + 1 : end]) for start, end in itertools.pairwise(cuts)]


def _ensemble_field_mistakes(model: Model, tag: str) -> Iterator[Mistake]:
    config = model.config
    if config.platform != "ensemble":
        yield Mistake(("platform",), "an ensemble needs its platform", 'write platform: "ensemble"')
    if not config.ensemble_scheduling.step:
        yield Mistake(("platform",), "the ensemble has no steps", "add ensemble_scheduling")
    for field in ("model_warmup", "instance_group", "optimization"):
        if any(descriptor.name == field for descriptor, _ in config.ListFields()):
            yield Mistake((field,), f"an ensemble cannot have {field}", "move it to the steps")
    if getattr(config.ensemble_scheduling, "max_inflight_requests", 0) and tag < "25.11":
        message = f"image {tag} cannot parse max_inflight_requests"
        fix = "remove it, or use image 25.11 or later"
        yield Mistake(("ensemble_scheduling", "max_inflight_requests"), message, fix)


def _file_mistakes(model: Model, tag: str) -> Iterator[Mistake]:
    if not model.versions:
        if model.is_ensemble:
            fix = f"create the empty folder {model.name}/1, as `ensembay build` does"
        else:
            fix = f"put the model's file in {model.name}/1, or move the folder if it is no model"
        yield Mistake((), "there is no version folder", fix, build_mends=model.is_ensemble)
    for version in model.served_versions if model.versions else ():
        if version not in model.versions:
            message = f"version_policy names version {version}, which has no folder"
            yield Mistake(("version_policy",), message, f"choose from {model.versions}")
        elif (path := model.file(version)) and not path.exists():
            message = f"{path.relative_to(model.folder)} is missing"
            yield Mistake((), message, "put the model there, or set default_model_filename")
        elif path and model.is_onnx:
            yield from _onnx_mistakes(model, path, tag)


def _onnx_mistakes(model: Model, path: Path, tag: str) -> Iterator[Mistake]:
    try:
        graph = read_signature(path / "model.onnx" if path.is_dir() else path)
    except BuildError as error:
        yield Mistake((), str(error), "export it again; with Git LFS, run `git lfs pull`")
        return
    yield from version_problems(graph, tag)
    config = MessageToDict(model.config, preserving_proto_field_name=True)
    yield from config_problems(config, graph)
