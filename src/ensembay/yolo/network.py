"""Write a checkpoint's layers as an ONNX graph with YOLOv5's own input and output."""

from typing import Any

import numpy as np
import onnx

from ensembay.errors import BuildError
from ensembay.graphs import BATCH, Graph
from ensembay.yolo.checkpoint import Module

IMAGES, OUTPUT = "images", "output"


def write_network(network: Module, size: int, best_class: bool = False) -> onnx.ModelProto:
    """With `best_class`, a row ends in its best score and that class, not in all the scores."""
    try:
        *layers, head = network.model.children
        if head.kind != "Detect":
            raise BuildError(f"it ends in a {head.kind} layer; only detection is supported")
        if size % (stride := int(head.stride.max())):
            raise BuildError(f"--image-size must be a multiple of {stride}, and {size} is not")
        g = Graph()
        results = [g.input([BATCH, 3, size, size], name=IMAGES)]

        def sources(layer: Module) -> list[str]:
            return [results[i + 1 if i >= 0 else i] for i in np.atleast_1d(layer.f)]

        for layer in layers:
            results.append(_apply(g, layer, *sources(layer)))
        _detect(g, head, sources(head), size, best_class)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise BuildError(f"it is not a YOLOv5 network: {error}") from error
    return g.model()


def _apply(g: Graph, layer: Module, x: str, *others: str) -> str:
    match layer.kind:
        case "Conv" | "DWConv":  # one that was fused for inference has no `bn`
            return _apply(g, layer.act, _convolve(g, layer.conv, getattr(layer, "bn", None), x))
        case "Sequential":
            for child in layer.children:
                x = _apply(g, child, x)
            return x
        case "Bottleneck":
            y = _apply(g, layer.cv2, _apply(g, layer.cv1, x))
            return g.op("Add", x, y) if layer.add else y
        case "C3":
            halves = _apply(g, layer.m, _apply(g, layer.cv1, x)), _apply(g, layer.cv2, x)
            return _apply(g, layer.cv3, g.op("Concat", *halves, axis=1))
        case "SPPF":
            pooled = [_apply(g, layer.cv1, x)]
            window = {"kernel_shape": [layer.m.kernel_size] * 2, "pads": [layer.m.padding] * 4}
            for _ in range(3):
                pooled.append(g.op("MaxPool", pooled[-1], **window))
            return _apply(g, layer.cv2, g.op("Concat", *pooled, axis=1))
        case "Concat":
            return g.op("Concat", x, *others, axis=layer.d)
        case "Upsample" if layer.mode == "nearest":
            scales = np.array([1, 1, layer.scale_factor, layer.scale_factor], float)
            rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return g.op("Resize", x, "", scales, mode="nearest", **rounding)
        case "SiLU":
            return g.op("Mul", x, g.op("Sigmoid", x))
        case "LeakyReLU":
            return g.op("LeakyRelu", x, alpha=layer.negative_slope)
        case "ReLU":
            return g.op("Relu", x)
        case "Identity":
            return x
    raise BuildError(
        f"its {layer.kind} layer is not supported; export the model to ONNX and pass that file"
    )


def _convolve(g: Graph, conv: Module, norm: Module | None, x: str) -> str:
    """A convolution, with the batch normalisation after it folded in."""
    weight = conv.weight.astype(float)
    bias = np.zeros(len(weight)) if conv.bias is None else conv.bias.astype(float)
    if norm is not None:
        scale = norm.weight / np.sqrt(norm.running_var.astype(float) + norm.eps)
        weight = weight * scale[:, None, None, None]
        bias = (bias - norm.running_mean) * scale + norm.bias
    geometry: dict[str, Any] = {"strides": conv.stride, "dilations": conv.dilation}
    return g.op("Conv", x, weight, bias, pads=[*conv.padding] * 2, group=conv.groups, **geometry)


def _detect(g: Graph, head: Module, features: list[str], size: int, best_class: bool) -> None:
    """For each anchor of each cell: centre and size in pixels, objectness, and class scores."""
    levels, total = [], 0
    for conv, x, anchors, stride in zip(
        head.m.children, features, head.anchors.astype(float), head.stride.tolist(), strict=True
    ):
        side, columns = size // int(stride), len(conv.weight) // len(anchors)
        # Each of these is [batch, anchor, column, cell].
        box = g.op("Sigmoid", _head_columns(g, conv, x, columns, slice(0, 5)))
        centre, extent, objectness = g.ops("Split", 3, box, [2, 2, 1], axis=2)
        classes = _head_columns(g, conv, x, columns, slice(5, None))

        cells = np.mgrid[:side, :side][::-1].reshape(2, -1)
        centre = g.op("Add", g.op("Mul", centre, np.array(2.0 * stride)), (cells - 0.5) * stride)
        largest = 4 * anchors[:, :, None] * stride  # anchors are in strides
        extent = g.op("Mul", g.op("Mul", extent, extent), largest)
        if best_class:  # the sigmoid keeps the order, so only the winner needs it
            top = g.op("Sigmoid", g.op("ReduceMax", classes, axes=[2]))
            number = g.op("Cast", g.op("ArgMax", classes, axis=2), to=onnx.TensorProto.FLOAT)
            scores, columns = [g.op("Mul", objectness, top), number], 6
        else:
            scores = [objectness, g.op("Sigmoid", classes)]
        rows = g.op("Transpose", g.op("Concat", centre, extent, *scores, axis=2), perm=[0, 1, 3, 2])
        levels.append(g.op("Reshape", rows, [0, -1, columns]))
        total += len(anchors) * side * side
    g.output(g.op("Concat", *levels, axis=1), [BATCH, total, columns], name=OUTPUT)


def _head_columns(g: Graph, conv: Module, x: str, columns: int, wanted: slice) -> str:
    """The head's 1 x 1 convolution, for some of each anchor's columns."""
    channels = np.arange(len(conv.weight)).reshape(-1, columns)[:, wanted]
    planes = g.op("Conv", x, conv.weight[channels.ravel()], conv.bias[channels.ravel()])
    return g.op("Reshape", planes, [0, *channels.shape, -1])
