"""What NVIDIA's ONNX Runtime backend demands of a config, given the model's graph.

The local backend enforces these rules at load. It runs inside Triton, so the config comes as the
dictionary that Triton hands to a Python model.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from ensembay.errors import BuildError
from ensembay.triton import images
from ensembay.triton.mistake import Mistake

_TRITON_TYPES = {"FLOAT": "FP32", "FLOAT16": "FP16", "DOUBLE": "FP64", "BFLOAT16": "BF16"}


class GraphTensor(NamedTuple):
    data_type: str  # as a config writes it: TYPE_FP32
    shape: list[int]  # -1 where symbolic


class Signature(NamedTuple):
    inputs: dict[str, GraphTensor]
    outputs: dict[str, GraphTensor]
    weights: set[str]  # inputs that have a stored value, which a config may leave out
    ir_version: int
    opset: int


def read_signature(path: Path) -> Signature:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise BuildError(f"{path} cannot be read as an ONNX model: {error}") from error
    return signature_of(model)


def signature_of(model: onnx.ModelProto) -> Signature:
    def describe(value: onnx.ValueInfoProto) -> GraphTensor:
        tensor = value.type.tensor_type
        name = onnx.TensorProto.DataType.Name(tensor.elem_type)
        shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
        return GraphTensor(f"TYPE_{_TRITON_TYPES.get(name, name)}", shape)

    inputs = {value.name: describe(value) for value in model.graph.input}
    opsets = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    return Signature(
        inputs,
        {value.name: describe(value) for value in model.graph.output},
        inputs.keys() & {tensor.name for tensor in model.graph.initializer},
        model.ir_version,
        max(opsets, default=0),
    )


def version_problems(graph: Signature, tag: str) -> list[Mistake]:
    image = images.image(tag)
    return [
        Mistake(
            (),
            f"the graph has {name} {value}, but image {tag} loads at most {limit}",
            f"export it with {name} {limit} or lower, or use a newer image",
        )
        for name, value, limit in (
            ("IR version", graph.ir_version, image.max_ir_version),
            ("opset", graph.opset, image.max_opset),
        )
        if value > limit
    ]


def config_problems(config: dict[str, Any], graph: Signature) -> list[Mistake]:
    """Every reason for which the native backend would refuse to load this model."""
    batches = int(config.get("max_batch_size", 0)) > 0
    problems = []
    if listed := {tensor.get("name") for tensor in config.get("input", [])}:
        problems += [
            Mistake(("input",), f"the graph's input '{name}' is not in the config", "list it")
            for name in graph.inputs
            if name not in listed | graph.weights
        ]
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for index, tensor in enumerate(config.get(side, [])):
            for field, message, fix in _tensor_problems(side, tensor, tensors, batches):
                problems.append(Mistake((side, index, field), message, fix))
    return problems


def _tensor_problems(
    side: str, tensor: dict[str, Any], graph: dict[str, GraphTensor], batches: bool
) -> Iterator[tuple[str, str, str]]:
    name = tensor.get("name", "")
    label = f"{side} '{name}'"
    if name not in graph:
        yield "name", f"{label} is not in the graph, which has {list(graph)}", "use a graph's name"
        return

    data_type, shape = graph[name]
    if tensor.get("data_type", data_type) != data_type:
        message = f"{label} is {tensor['data_type']} in the config and {data_type} in the graph"
        yield "data_type", message, f"write data_type: {data_type}"
    if tensor.get("optional") and batches:
        message = f"{label} is optional, which ONNX Runtime's backend cannot batch"
        yield "optional", message, "remove optional, or set max_batch_size: 0"
    # The backend compares no shape for a ragged input, or for a scalar or undeclared one.
    if tensor.get("allow_ragged_batch") or not shape:
        return

    if batches and shape[0] != -1:
        message = f"max_batch_size is above 0, but the graph fixes the batch of {label}: {shape}"
        yield "dims", message, "export the graph with a dynamic batch, or set max_batch_size: 0"
        return
    field = "reshape" if "reshape" in tensor else "dims"
    written = tensor["reshape"].get("shape", []) if field == "reshape" else tensor.get("dims")
    if written is None:  # left to auto-complete
        return
    dims, wanted = [int(dim) for dim in written], shape[batches:]
    # A config may fix a symbolic dimension of an input, but not of an output.
    if len(dims) != len(wanted) or any(
        have != want and (side == "output" or want != -1)
        for have, want in zip(dims, wanted, strict=True)
    ):
        message = f"{label} has {field} {dims} in the config and shape {shape} in the graph"
        if batches and len(dims) == len(shape) and dims[0] in (1, -1):
            message = f"the batch dimension is written twice: {message}"
        yield field, message, f"write {wanted}" + (", without the batch" if batches else "")
