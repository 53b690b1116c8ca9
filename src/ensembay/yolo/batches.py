"""Make an export take any batch, so that no image's answer depends on the others."""

import copy
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from ensembay.build.graphs import nodes
from ensembay.build.weights import Session
from ensembay.errors import BuildError
from ensembay.yolo.network import IMAGES
from ensembay.yolo.rewrites import constants

# No trial can clear these. Exporters write out suppression for as many images as they traced, and
# dynamic quantisation takes its scale from the whole batch.
_UNBATCHABLE = ("NonMaxSuppression", "DynamicQuantize")


class Runner(NamedTuple):
    """A graph that has answered a trial."""

    model: onnx.ModelProto
    session: Session
    repeats: int  # 0 if it takes any batch. Otherwise it needs one image, this many times

    def __call__(self, height: int, width: int) -> np.ndarray:
        """The answer to one image of noise."""
        output = self.session({IMAGES: _noise(height, width).repeat(self.repeats or 1, axis=0)})
        is_repeated = np.shape(output)[:1] == (self.repeats,)
        return np.asarray(output[:1] if is_repeated else output)


def try_out(
    model: onnx.ModelProto, batch: int, height: int, width: int
) -> tuple[Runner, np.ndarray]:
    """The graph with a free batch if that proves safe, or else as it is, and its trial's output."""
    if not any(node.op_type.startswith(_UNBATCHABLE) for node in nodes(model.graph)):
        with suppress(BuildError):
            freed = _with_free_batch(model, batch)
            runner, noise = Runner(freed, Session(freed), 0), _noise(height, width)
            alone = runner(height, width)
            together = np.asarray(runner.session({IMAGES: np.concatenate([2 - noise, noise])}))
            if together.shape == (2, *alone.shape[1:]) and np.allclose(
                together[1:], alone, rtol=1e-4, atol=1e-4
            ):
                return runner, alone
    runner = Runner(model, Session(model), max(batch, 1))
    return runner, runner(height, width)


def _noise(height: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).random((1, 3, height, width), np.float32)


def _with_free_batch(model: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """A static export writes its batch into each Reshape. A 0 there means "as in the input"."""
    if batch < 0:
        return model
    freed = copy.deepcopy(model)
    values = constants(freed.graph)
    for node in freed.graph.node:
        if node.op_type == "Reshape" and node.input[1] in values and node.input[0] not in values:
            tensor = values[node.input[1]]
            shape = numpy_helper.to_array(tensor).copy()
            if len(shape) and shape[0] == batch:
                shape[0] = 0
                tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))
    return freed
