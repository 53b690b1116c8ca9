"""Rewrite any YOLOv5 ONNX export to FP32 `images` and `output`, with a free batch."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from ensembay.build.graphs import BATCH, describe, prune, rename
from ensembay.build.weights import Session
from ensembay.errors import BuildError
from ensembay.triton.onnx_rules import signature_of
from ensembay.yolo.network import IMAGES, OUTPUT
from ensembay.yolo.signs import expected_output, why_not_yolov5

DEFAULT_SIZE = 640


def read_export(path: Path, size: int | None) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise BuildError(f"it is not a whole ONNX file ({error})") from error
    graph, signature = model.graph, signature_of(model)
    inputs = {
        name: x.shape for name, x in signature.inputs.items() if name not in signature.weights
    }
    shapes = list(inputs.values())
    if [len(shape) for shape in shapes] != [4] or shapes[0][1] not in (3, -1) or not graph.output:
        found = " and ".join(map(_shown, shapes)) or "none"
        raise BuildError(f"a YOLOv5 export has one input [N, 3, H, W], and this has {found}")

    ((name, (batch, _, *sides)),) = inputs.items()
    if size and any(side not in (-1, size) for side in sides):
        raise BuildError(
            f"it was exported for {sides}", fix=f"export it again for --image-size {size}"
        )
    if size and size % 32:
        raise BuildError(f"--image-size must be a multiple of 32, and {size} is not")
    height, width = (side if side > 0 else size or DEFAULT_SIZE for side in sides)
    if any(len(output.shape) == 4 for output in signature.outputs.values()):
        shapes = [output.shape for output in signature.outputs.values()]
        raise _not_yolov5("it has a mask or feature output", shapes, height, width)

    # Release 6.1 exports the three undecoded heads as well, after the output that we want.
    rename(graph, {name: IMAGES, graph.output[0].name: OUTPUT})
    for declarations in (graph.input, graph.output, graph.value_info):
        del declarations[:]
    model.ir_version = max(model.ir_version, 4)  # from which weights need not be inputs
    graph.input.append(describe(IMAGES, [BATCH, 3, height, width]))
    graph.output.append(describe(OUTPUT, None))
    prune(graph)
    _to_float32(graph)
    _free_batch(graph, batch)
    graph.output[0].CopyFrom(describe(OUTPUT, [BATCH, *_output_shape(model, height, width)]))
    return model


def _constants(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    """The initializers, and the values of Constant and ConstantOfShape nodes."""
    values = {n.output[0]: a.t for n in graph.node for a in n.attribute if a.HasField("t")}
    return {tensor.name: tensor for tensor in graph.initializer} | values


def _to_float32(graph: onnx.GraphProto) -> None:
    for tensor in _constants(graph).values():
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in (a for node in graph.node if node.op_type == "Cast" for a in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT


def _free_batch(graph: onnx.GraphProto, batch: int) -> None:
    """A static export writes its batch into each Reshape. A 0 there means "as in the input"."""
    constants = _constants(graph)
    for node in graph.node:
        if batch > 0 and node.op_type == "Reshape" and node.input[1] in constants:
            tensor = constants[node.input[1]]
            shape = numpy_helper.to_array(tensor).copy()
            if shape[0] == batch and node.input[0] not in constants:
                shape[0] = 0
                tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))


def _output_shape(model: onnx.ModelProto, height: int, width: int) -> list[int]:
    """Dynamic exports do not declare it, so the graph is asked."""
    noise = np.random.default_rng(0).random((1, 3, height, width), np.float32)
    output = np.asarray(Session(model)({IMAGES: noise}))
    if reason := why_not_yolov5(output, height, width):
        raise _not_yolov5(reason, [[-1, *output.shape[1:]]], height, width)
    return list(output.shape[1:])


def _not_yolov5(reason: str, shapes: list[list[int]], height: int, width: int) -> BuildError:
    return BuildError(
        f"its output is {' and '.join(map(_shown, shapes))}, and a YOLOv5 detector's for "
        f"{width} x {height} pixels is {expected_output(height, width)}: {reason}"
    )


def _shown(shape: list[int]) -> str:
    sizes = [str(size) if size >= 0 else "?" if axis else "N" for axis, size in enumerate(shape)]
    return f"[{', '.join(sizes)}]"
