"""Write Prosit's networks as ONNX graphs that do less arithmetic than the originals.

- The encoder, which reads the sequence alone, runs once for each distinct peptide of a batch.
- The first layer's input is a table look-up, and the decoder's input is projected once.

The backward GRU's states over the padding could be a table too. That makes a row's last digits
depend on its batch, so it is not done. Inside the graphs, time is the first axis.
"""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto

from ensembay.build.graphs import BATCH, Graph, in_chunks
from ensembay.build.options import Device
from ensembay.prosit.fragments import SLOT_COUNT
from ensembay.prosit.gru import input_layers, run_gru
from ensembay.prosit.layers import Gru, Layers
from ensembay.prosit.peptides import MAX_CHARGE, MAX_LENGTH

TOKENS = "peptides_in:0"
CHARGE = "precursor_charge_in:0"
ENERGY = "collision_energy_in:0"
PEAKS = "out/Reshape:0"
IRT = "irt"

_IRT_SCALE, _IRT_MEAN = 43.39373, 56.35363441
_CPU_CHUNK_ROWS = 64  # more fall out of a core's cache, and 7,000 would take gigabytes


def intensity_network(layers: Layers, device: Device = Device.CPU) -> onnx.ModelProto:
    g = Graph()
    peptide = _encode_distinct(g, layers, device)
    charge = g.input([BATCH, MAX_CHARGE], name=CHARGE)
    energy = g.input([BATCH, 1], name=ENERGY)
    setting = g.op("Gemm", g.op("Concat", energy, charge, axis=1), *layers.dense("meta_dense"))
    precursor = g.op("Mul", peptide, setting)
    peaks = _by_rows(g, device, precursor, SLOT_COUNT, lambda g, rows: _decode(g, layers, rows))
    g.output(peaks, [BATCH, SLOT_COUNT], name=PEAKS)
    return g.model()


def irt_network(layers: Layers, device: Device = Device.CPU) -> onnx.ModelProto:
    g = Graph()
    peptide = _encode_distinct(g, layers, device)
    hidden = g.op("Relu", g.op("Gemm", peptide, *layers.dense("pep_dense1")))
    kernel, bias = layers.dense("prediction")
    irt = g.op("Gemm", hidden, kernel * _IRT_SCALE, bias * _IRT_SCALE + _IRT_MEAN)
    g.output(irt, [BATCH, 1], name=IRT)
    return g.model()


def _by_rows(
    g: Graph, device: Device, rows: str, width: int, compute: Callable[[Graph, str], str]
) -> str:
    if device == Device.CPU:
        return in_chunks(g, rows, _CPU_CHUNK_ROWS, width, compute)
    return compute(g, rows)


def _encode_distinct(g: Graph, layers: Layers, device: Device) -> str:
    """The graph's tokens [N, 30] to one vector for each row, [N, 512]."""
    tokens = g.op("Cast", g.input([BATCH, MAX_LENGTH], np.int32, TOKENS), to=TensorProto.INT64)
    if device == Device.TENSORRT:  # it has no Unique, and wants shapes that follow from the input's
        return _encode(g, layers, tokens)
    distinct, _, owners = g.ops("Unique", 3, tokens, axis=0, sorted=0)
    width = layers.gru("encoder2").units
    vectors = _by_rows(g, device, distinct, width, lambda g, rows: _encode(g, layers, rows))
    return g.op("Gather", vectors, owners)


def _encode(g: Graph, layers: Layers, tokens: str) -> str:
    embedding = layers["embedding/embeddings"]
    steps = g.op("Transpose", tokens)

    def first_layer(gru: Gru, backwards: bool) -> str:
        def look_up(body: Graph) -> list[str]:
            token = body.input([None], np.int64)
            return [body.op("Gather", embedding @ k + bias, token) for k, bias in input_layers(gru)]

        return run_gru(g, gru, tokens, [steps], look_up, backwards)

    forward, backward = layers.first_encoder()
    second = layers.gru("encoder2")

    def project(body: Graph) -> list[str]:
        x = body.op("Concat", *(body.input([None, h.units]) for h in (forward, backward)), axis=1)
        return [body.op("Gemm", x, *layer) for layer in input_layers(second)]

    halves = [first_layer(forward, False), first_layer(backward, True)]
    states = run_gru(g, second, tokens, halves, project)

    # Attention pooling. Prosit does not mask the padding.
    kernel, bias = layers.attention()
    scores = g.op("Add", g.op("MatMul", states, kernel[:, None]), bias[:, None, None])
    weights = g.op("Softmax", g.op("Tanh", scores), axis=0)
    return g.op("ReduceSum", g.op("Mul", states, weights), [0], keepdims=0)


def _decode(g: Graph, layers: Layers, precursor: str) -> str:
    """One vector for each precursor, [N, 512], to its raw peaks [N, 174]."""
    gru, over_time = layers.gru("decoder"), layers.dense_over_time()
    projected = [g.op("Gemm", precursor, *layer) for layer in input_layers(gru)]
    bonds = MAX_LENGTH - 1

    def same_at_every_step(body: Graph) -> list[str]:
        body.input([], np.int64)
        return projected

    states = run_gru(g, gru, precursor, [np.arange(bonds)], same_at_every_step)

    flat = g.op("Reshape", states, [bonds, -1])
    scores = g.op("Gemm", over_time.kernel.T, flat, over_time.bias[:, None])
    # A softmax over time. ONNX Runtime's own would transpose twice, and take four times as long.
    odds = g.op("Exp", g.op("Sub", scores, g.op("ReduceMax", scores, axes=[0])))
    weighted = g.op("Div", g.op("Mul", flat, odds), g.op("ReduceSum", odds, [0]))
    ions = g.op("Gemm", g.op("Reshape", weighted, [-1, gru.units]), *layers.dense("timedense"))
    ions = g.op("Reshape", g.op("LeakyRelu", ions, alpha=0.3), [bonds, -1, 6])
    return g.op("Reshape", g.op("Transpose", ions, perm=[1, 0, 2]), [-1, SLOT_COUNT])
