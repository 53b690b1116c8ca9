"""A GRU spelled out as a `Scan` loop.

ONNX's own GRU node projects its input at every step. Here the caller supplies that projection,
and so can look it up in a table or compute it once. Time is the first axis.
"""

from collections.abc import Callable, Sequence

from ensembay.build.graphs import Graph, Operand
from ensembay.prosit.layers import Dense, Gru


def input_layers(gru: Gru) -> list[Dense]:
    """What each gate makes of the input. Two of the state's biases can be added here already."""
    update, reset, candidate = gru
    merged = [Dense(x.kernel, x.bias + state.bias) for x, state in (update, reset)]
    return [*merged, candidate.input]


def run_gru(
    g: Graph,
    gru: Gru,
    batch: str,
    steps: Sequence[Operand],
    gate_inputs: Callable[[Graph], list[str]],
    backwards: bool = False,
) -> str:
    """Run over `steps`, each [T, ...], and return every state, [T, N, units].

    `gate_inputs` declares one step of each as the loop's inputs, and returns the three gates'
    shares of it, as `input_layers` would compute them. `batch` is any tensor with N rows.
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
    return g.ops(
        "Scan",
        2,
        g.op("ConstantOfShape", shape),
        *steps,
        body=body.proto,
        num_scan_inputs=len(steps),
        scan_input_directions=[int(backwards)] * len(steps),
        scan_output_directions=[int(backwards)],
    )[1]
