"""Write Prosit's networks as ONNX graphs that do less arithmetic than the originals.

The GRUs are spelled out as `Scan` loops, because ONNX's own GRU node would repeat work that is
done once here: the first layer's input is a table look-up, and the decoder's input, which is the
same at all 29 steps, is projected once. Inside the graph, time is the first axis.
"""

from collections.abc import Callable

import numpy as np
import onnx

from ensembay.graphs import BATCH, Graph
from ensembay.prosit.fragments import SLOT_COUNT
from ensembay.prosit.layers import Dense, Gru, Layers
from ensembay.prosit.peptides import MAX_CHARGE, MAX_LENGTH

TOKENS = "peptides_in:0"
CHARGE = "precursor_charge_in:0"
ENERGY = "collision_energy_in:0"
PEAKS = "out/Reshape:0"
IRT = "irt"

_IRT_SCALE, _IRT_MEAN = 43.39373, 56.35363441


def intensity_network(layers: Layers) -> onnx.ModelProto:
    g = Graph()
    peptide = _encode(g, layers, g.input([BATCH, MAX_LENGTH], np.int32, TOKENS))
    charge = g.input([BATCH, MAX_CHARGE], name=CHARGE)
    energy = g.input([BATCH, 1], name=ENERGY)
    setting = g.op("Gemm", g.op("Concat", energy, charge, axis=1), *layers.dense("meta_dense"))
    peaks = _decode(g, layers, g.op("Mul", peptide, setting))
    g.output(peaks, [BATCH, SLOT_COUNT], name=PEAKS)
    return g.model()


def irt_network(layers: Layers) -> onnx.ModelProto:
    g = Graph()
    peptide = _encode(g, layers, g.input([BATCH, MAX_LENGTH], np.int32, TOKENS))
    hidden = g.op("Relu", g.op("Gemm", peptide, *layers.dense("pep_dense1")))
    kernel, bias = layers.dense("prediction")
    irt = g.op("Gemm", hidden, kernel * _IRT_SCALE, bias * _IRT_SCALE + _IRT_MEAN)
    g.output(irt, [BATCH, 1], name=IRT)
    return g.model()


def _encode(g: Graph, layers: Layers, tokens: str) -> str:
    """Tokens [N, 30] to one vector for each peptide, [N, 512]."""
    embedding = layers["embedding/embeddings"]
    steps = g.op("Transpose", tokens)

    def first_layer(gru: Gru, backwards: bool) -> str:
        tables = [embedding @ kernel + bias for kernel, bias in _input_layers(gru)]

        def look_up(body: Graph) -> list[str]:
            token = body.input([None], np.int32)
            return [body.op("Gather", table, token) for table in tables]

        return _run_gru(g, gru, tokens, steps, look_up, backwards)

    forward, backward = layers.first_encoder()
    both = g.op("Concat", first_layer(forward, False), first_layer(backward, True), axis=2)
    second = layers.gru("encoder2")

    def project(body: Graph) -> list[str]:
        x = body.input([None, forward.units + backward.units])
        return [body.op("Gemm", x, *layer) for layer in _input_layers(second)]

    states = _run_gru(g, second, tokens, both, project)

    # Attention pooling. Prosit does not mask the padding.
    kernel, bias = layers.attention()
    scores = g.op("Add", g.op("MatMul", states, kernel[:, None]), bias[:, None, None])
    shares = g.op("Softmax", g.op("Tanh", scores), axis=0)
    return g.op("ReduceSum", g.op("Mul", states, shares), [0], keepdims=0)


def _decode(g: Graph, layers: Layers, precursor: str) -> str:
    """One vector for each precursor, [N, 512], to its raw peaks [N, 174]."""
    gru, over_time = layers.gru("decoder"), layers.dense_over_time()
    projected = [g.op("Gemm", precursor, *layer) for layer in _input_layers(gru)]
    bonds = MAX_LENGTH - 1

    def same_at_every_step(body: Graph) -> list[str]:
        body.input([], np.int64)
        return projected

    states = _run_gru(g, gru, precursor, np.arange(bonds), same_at_every_step)

    flat = g.op("Reshape", states, [bonds, -1])
    scores = g.op("Gemm", over_time.kernel.T, flat, over_time.bias[:, None])
    weighted = g.op("Mul", flat, g.op("Softmax", scores, axis=0))
    ions = g.op("Gemm", g.op("Reshape", weighted, [-1, gru.units]), *layers.dense("timedense"))
    ions = g.op("Reshape", g.op("LeakyRelu", ions, alpha=0.3), [bonds, -1, 6])
    return g.op("Reshape", g.op("Transpose", ions, perm=[1, 0, 2]), [-1, SLOT_COUNT])


def _input_layers(gru: Gru) -> list[Dense]:
    """What each gate makes of the input. Two of the state's biases can be added here already."""
    update, reset, candidate = gru
    merged = [Dense(x.kernel, x.bias + state.bias) for x, state in (update, reset)]
    return [*merged, candidate.input]


def _run_gru(
    g: Graph,
    gru: Gru,
    batch: str,
    steps: str | np.ndarray,
    gate_inputs: Callable[[Graph], list[str]],
    backwards: bool = False,
) -> str:
    """Run a GRU over `steps` [T, ...] and return every state, [T, N, units].

    `gate_inputs` declares one step as the loop's input and returns its `_input_layers`.
    `batch` is any tensor with N rows.
    """
    body = g.subgraph()
    state = body.input([None, gru.units])
    x_update, x_reset, x_candidate = gate_inputs(body)
    update = body.op("Sigmoid", body.op("Gemm", state, gru.update.state.kernel, x_update))
    reset = body.op("Sigmoid", body.op("Gemm", state, gru.reset.state.kernel, x_reset))
    recalled = body.op("Mul", body.op("Gemm", state, *gru.candidate.state), reset)
    candidate = body.op("Tanh", body.op("Add", recalled, x_candidate))
    kept = body.op("Mul", body.op("Sub", state, candidate), update)
    new_state = body.op("Add", kept, candidate)
    body.output(new_state, [None, gru.units])
    body.output(body.op("Identity", new_state), [None, gru.units])

    shape = g.op("Concat", g.op("Shape", batch, end=1), [gru.units], axis=0)
    direction = [int(backwards)]
    return g.ops(
        "Scan",
        2,
        g.op("ConstantOfShape", shape),
        steps,
        body=body.proto,
        num_scan_inputs=1,
        scan_input_directions=direction,
        scan_output_directions=direction,
    )[1]
