"""The two forms in which a YOLOv5 graph is served."""

import numpy as np
import onnx
from onnx import TensorProto

from ensembay.build.graphs import BATCH, Graph, Shape, graft, rename
from ensembay.triton.onnx_rules import signature_of
from ensembay.yolo.head import CONFIDENCE
from ensembay.yolo.network import IMAGES, OUTPUT

PIXELS, CANDIDATES = "pixels", "candidates"

_RAW = "ensembay_raw"


def raw_form(network: onnx.ModelProto) -> onnx.ModelProto:
    """YOLOv5's own contract. An image that holds a NaN gets NaN throughout.

    Left alone, runtimes clamp a NaN to a number here and there, which can become a box.
    """
    signature = signature_of(network)
    rename(network.graph, {OUTPUT: _RAW})
    before, after = Graph("ensembay_in"), Graph("ensembay_out")
    before.input([BATCH, *signature.inputs[IMAGES].shape[1:]], name=IMAGES)
    zeros = after.op("Flatten", after.op("GlobalAveragePool", after.op("Sub", IMAGES, IMAGES)))
    zero_or_nan = after.op("Reshape", after.op("MatMul", zeros, np.ones((3, 1))), [-1, 1, 1])
    shape: Shape = [BATCH, *signature.outputs[OUTPUT].shape[1:]]
    after.output(after.op("Add", _RAW, zero_or_nan), shape, name=OUTPUT)
    return graft(before, network, after)


def compact_form(network: onnx.ModelProto, has_best_class: bool) -> onnx.ModelProto:
    """Bytes in, and only each row's best class out: 1.8 MB cross to the device, not 13.5 MB.

    A graph may leave the score and class of a row at 0 if it cannot pass the confidence.
    """
    signature = signature_of(network)
    _, _, height, width = signature.inputs[IMAGES].shape
    _, rows, columns = signature.outputs[OUTPUT].shape
    before, after = Graph("ensembay_in"), Graph("ensembay_out")
    pixels = before.input([BATCH, height, width, 3], np.uint8, PIXELS)
    before.input([BATCH, 1], name=CONFIDENCE)
    values = before.op("Cast", pixels, to=TensorProto.FLOAT)
    planes = before.op("Transpose", values, perm=[0, 3, 1, 2])
    rename(network.graph, {IMAGES: before.op("Div", planes, np.array(255.0))})
    candidates = OUTPUT if has_best_class else _best_class(after, columns)
    after.output(candidates, [BATCH, rows, 6], name=CANDIDATES)
    return graft(before, network, after)


def _best_class(g: Graph, columns: int) -> str:
    """These operators have the same form in every opset that an export may have."""
    box, objectness, classes = (
        g.op("Slice", OUTPUT, [start], [end], [2]) for start, end in ((0, 4), (4, 5), (5, columns))
    )
    best = g.op("ArgMax", classes, axis=2)
    score = g.op("Mul", objectness, g.op("GatherElements", classes, best, axis=2))
    return g.op("Concat", box, score, g.op("Cast", best, to=TensorProto.FLOAT), axis=2)
