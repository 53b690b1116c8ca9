"""Serve the routes that describe, monitor and call any model."""

import json
import math
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, get_args

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydantic import Field
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig

from ensembay.base.words import did_you_mean
from ensembay.contracts.kinds import Kind, kind_of
from ensembay.contracts.peptides import AcceptedInputs
from ensembay.errors import InputError
from ensembay.proteomics.model_choice import is_starter
from ensembay.triton.config import needs, numpy_type
from ensembay.triton.constant_values import parse_constant
from ensembay.web import limits
from ensembay.web.api.examples import examples
from ensembay.web.api.library import FORMATS
from ensembay.web.api.requests import JsonRoute, Options, Server

router = APIRouter()
inference = APIRouter(route_class=JsonRoute)


class Inference(Options):
    inputs: dict[str, Any] = Field(
        description='One row of each input: a value, nested lists, or `{"fill": VALUE}`.'
    )


@router.get("/models")
def models(request: Request, served: Server) -> dict[str, Any]:
    """List the models with their tensors and steps, and those of each kind, the default first."""
    configs = {name: served.config(name) for name in sorted(served.models())}
    steps = {step for config in configs.values() for step in needs(config)}
    is_tls = request.headers.get("x-forwarded-proto") == "https"
    origin = f"http{'s' * is_tls}://{request.headers['host']}"
    described = {name: _described(config) for name, config in configs.items()}
    for name, config in configs.items():
        entry = described[name]
        if entry["kind"] or config.HasField("ensemble_scheduling") or name not in steps:
            calls = examples(
                config, origin, "authorization" in request.headers, served.is_streaming(name)
            )
            entry |= {"is_pipeline": True, "examples": calls}
        if entry["kind"] == "spectrum":
            accepted = AcceptedInputs.of(config)
            known = accepted.modifications
            entry["accepts"] = asdict(accepted) | {
                "modifications": "any" if known is None else sorted(known)
            }
        if entry["kind"] == "detector":
            entry["tiled"] = served.tiled_form(name)
    return {
        "version": version("ensembay"),
        "kinds": {kind: served.of_kind(kind) for kind in get_args(Kind)},
        "advice": {kind: served.startup.how_to_get(kind) for kind in get_args(Kind)},
        "models": list(described.values()),
        "formats": FORMATS,
        "limits": {
            "image_bytes": limits.IMAGE_BYTES,
            "table_bytes": limits.TABLE_BYTES,
            "listed": limits.MOST_LISTED,
        },
    }


@router.get("/activity")
def activity(served: Server) -> list[dict[str, Any]]:
    """List each model's health, what this API has `sent` to it, and Triton's counts and times.

    Triton counts since its start, for all callers and health probes, and a refusal twice.
    """
    health = served.probes.health({name: served.config(name) for name in served.models()})
    entries = []
    for name, model in served.statistics().items():
        if name in health:
            times = model.inference_stats
            computing = times.compute_input.ns + times.compute_infer.ns + times.compute_output.ns
            counts = {"requests": times.success.count, "failures": times.fail.count}
            seconds = {
                "total_s": times.success.ns,
                "queue_s": times.queue.ns,
                "compute_s": computing,
            }
            entries.append(
                {"name": name, **health[name], **counts, "rows": model.inference_count}
                | {"sent": served.counts.of(name)}
                | {key: nanoseconds / 1e9 for key, nanoseconds in seconds.items()}
            )
    return entries


@inference.post("/models/{name}/infer")
def infer(name: str, asked: Inference, served: Server) -> JSONResponse:
    """Send one row to any model. The answer's `outputs` maps names to nested lists."""
    config = served.config(name)
    if served.is_streaming(name):
        raise InputError(f"{name} streams its answers", fix=f"post to /api/models/{name}/stream")
    answer = served.infer(name, request_tensors(config, asked))
    return JSONResponse({"model": name, "outputs": plain_outputs(config, answer)})


def request_tensors(config: ModelConfig, asked: Inference) -> dict[str, np.ndarray]:
    """Convert the JSON of one row to the model's inputs."""
    name = config.name
    declared, inputs = {tensor.name: tensor for tensor in config.input}, {}
    for key, value in asked.inputs.items():
        if key not in declared:
            raise InputError(f"{name} has no input {key!r}", fix=did_you_mean(key, declared))
        try:
            row = _row(value, declared[key])
        except InputError as error:
            raise InputError(f"{key}: {error.reason}") from error
        inputs[key] = row[None] if config.max_batch_size else row
    if missing := [key for key in declared if key not in inputs and not declared[key].optional]:
        raise InputError(f"{name} also needs the input {missing[0]!r}")
    return inputs


def plain_outputs(config: ModelConfig, answer: dict[str, np.ndarray]) -> dict[str, Any]:
    """Convert an answer of one row for JSON, with its outputs in the config's order."""
    return {
        key: _plain(answer[key][0] if config.max_batch_size else answer[key])
        for key in (tensor.name for tensor in config.output if tensor.name in answer)
    }


def _described(config: ModelConfig) -> dict[str, Any]:
    def tensor(each: Any) -> dict[str, Any]:
        kind = DataType.Name(each.data_type).removeprefix("TYPE_")
        optional = getattr(each, "optional", False)
        return {"name": each.name, "type": kind, "dims": list(each.dims), "optional": optional}

    return {
        "name": config.name,
        "kind": kind_of(config),
        "is_pipeline": False,
        "is_starter": is_starter(config.name),
        "backend": config.backend or config.platform,
        "max_batch_size": config.max_batch_size,
        "inputs": list(map(tensor, config.input)),
        "outputs": list(map(tensor, config.output)),
        "steps": [
            {
                "model": step.model_name,
                "inputs": dict(sorted(step.input_map.items())),
                "outputs": dict(sorted(step.output_map.items())),
            }
            for step in config.ensemble_scheduling.step
        ],
        "needs": list(dict.fromkeys(needs(config))),
    }


def _row(value: Any, tensor: Any) -> np.ndarray:
    dtype = numpy_type(tensor.data_type)
    if isinstance(value, dict) and value.keys() == {"fill"}:
        shape = [abs(dim) for dim in tensor.dims]
        if math.prod(shape) > limits.FILLED_VALUES:
            raise InputError(
                f"it has more than the {limits.FILLED_VALUES:,} values that `fill` fills"
            )
        return np.full(shape, parse_constant(json.dumps([value["fill"]]), dtype, [1])[0], dtype)
    listed = value if isinstance(value, list) else [value]
    return parse_constant(json.dumps(listed), dtype, tensor.dims)


def _plain(array: np.ndarray) -> Any:
    """Convert an array for JSON, which has neither bytes nor NaN."""
    if array.dtype.kind == "O":
        text = np.frompyfunc(lambda each: each.decode(errors="backslashreplace"), 1, 1)
        return np.asarray(text(array)).tolist()
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]
