"""Changes to an exported graph that keep its meaning."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ensembay.build.graphs import nodes


def constants(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    """The initializers, and the values of Constant and ConstantOfShape nodes."""
    values = {n.output[0]: a.t for n in nodes(graph) for a in n.attribute if a.HasField("t")}
    return {tensor.name: tensor for tensor in graph.initializer} | values


def to_float32(graph: onnx.GraphProto) -> None:
    for tensor in constants(graph).values():
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in (a for node in nodes(graph) if node.op_type == "Cast" for a in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
