"""Each device's graph computes the plain network, whatever else is in the batch."""

import math

import numpy as np
import onnxruntime as ort
import pytest
from support.cuda_kernels import left_to_the_cpu
from support.peptdeep_files import seeded_state

from ensembay.base.files import bundled_models
from ensembay.build.options import Device
from ensembay.build.weights.converters import Session
from ensembay.chemistry.unimod import unimod
from ensembay.peptdeep import features
from ensembay.peptdeep.checkpoint import ELEMENTS, read_checkpoint
from ensembay.peptdeep.network import fragment_network
from ensembay.triton.config import read_model

STATE = seeded_state()
PEPTIDES = [
    "AK",
    "LGGNEQVTR",
    "LGGNEQVT[UNIMOD:21]R",
    "[UNIMOD:737]-AS[UNIMOD:21]DFK[UNIMOD:259][UNIMOD:737]",
    "GTFIIDPGY[UNIMOD:129]-[UNIMOD:2]",
    "ACDEFGHIKLMNPQRSTVWY" * 5,
]


def encode(peptides):
    count = len(peptides)
    charges, energies = np.full(count, 3), np.full(count, 27.0)
    inputs = features.encode([p.encode() for p in peptides], charges, energies, [b"LUMOS"] * count)
    return {name: inputs[name] for name in features.NETWORK_INPUTS}


def plain_network(sites, conditions):
    """Compute one peptide in NumPy, with no padding and none of the graph's shortcuts."""

    def linear(name, x):
        return x @ STATE[f"{name}.weight"].T + STATE[f"{name}.bias"]

    def output(name, x, residual):
        x = linear(f"{name}.dense", x) + residual
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-8)
        return x * STATE[f"{name}.LayerNorm.weight"] + STATE[f"{name}.LayerNorm.bias"]

    def bert(name, x):
        parts = (linear(f"{name}.attention.self.{part}", x) for part in ("query", "key", "value"))
        q, k, v = (part.reshape(len(x), 8, -1) for part in parts)
        shares = np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(q.shape[2]))
        context = np.einsum("hij,jhd->ihd", shares / shares.sum(2, keepdims=True), v)
        x = output(f"{name}.attention.output", context.reshape(x.shape), x)
        wide = linear(f"{name}.intermediate.dense", x)
        return output(f"{name}.output", wide * (1 + np.vectorize(math.erf)(wide / 2**0.5)) / 2, x)

    def decode(name, x):
        x = linear(f"{name}.0", x)
        return linear(f"{name}.2", np.where(x > 0, x, x * STATE[f"{name}.1.weight"]))

    sites = sites[: np.count_nonzero(sites[:, 0]) + 2]
    atoms = np.zeros((len(sites), len(ELEMENTS)))
    for site, slot in np.argwhere(sites[:, 1:]):
        for element, count in unimod().by_number[sites[site, slot + 1]].atoms.items():
            atoms[site, ELEMENTS.index(element)] += count
    rare = atoms[:, 6:] @ STATE["input_nn.mod_nn.nn.weight"].T
    x = np.c_[STATE["input_nn.aa_emb.weight"][sites[:, 0]], atoms[:, :6], rare]
    x += STATE["input_nn.pos_encoder.pe"][0, : len(x)]
    meta = np.r_[linear("meta_nn.nn", conditions[:9]), conditions[9]]
    x = np.c_[x, np.tile(meta, (len(x), 1))]
    hidden = bert("hidden_nn.bert.layer.1", bert("hidden_nn.bert.layer.0", x)) + 0.2 * x
    losses = decode("modloss_nn.1.nn", bert("modloss_nn.0.bert.layer.0", x) + hidden)
    return np.c_[decode("output_nn.nn", hidden), losses][3:]


@pytest.fixture(scope="module", params=Device, ids=lambda device: device.value)
def graph(request):
    return fragment_network(read_checkpoint(STATE), request.param)


def test_the_graph_is_the_plain_network(graph):
    inputs = encode(PEPTIDES)
    for peaks, sites, conditions, has_loss in zip(
        Session(graph)(inputs), *inputs.values(), strict=True
    ):
        expected = plain_network(sites, conditions)
        expected[:, 4:] *= has_loss
        np.testing.assert_allclose(peaks[: len(expected)], expected, atol=2e-5)
        assert not peaks[len(expected) :].any()


def test_an_answer_does_not_depend_on_its_neighbours(graph):
    session = Session(graph)
    alone = np.concatenate([session(encode([peptide])) for peptide in PEPTIDES])
    rows = np.random.default_rng(0).integers(len(PEPTIDES), size=300)  # several chunks of a length
    np.testing.assert_allclose(session(encode([PEPTIDES[r] for r in rows])), alone[rows], atol=5e-6)


def test_a_modification_that_the_graph_lacks_spoils_only_its_row(graph):
    inputs = encode(["AAK", "AAK"])
    inputs["sites"][1, 2, 1] = 4000
    assert np.isnan(Session(graph)(inputs)).any(axis=(1, 2)).tolist() == [False, True]


def test_every_operator_has_a_cuda_kernel(graph):
    assert left_to_the_cpu(graph) == []


@pytest.mark.slow
@pytest.mark.parametrize(("device", "short_rows"), [(Device.CUDA, 6920), (Device.TENSORRT, 40)])
def test_half_of_the_gpu_limit_holds_the_graphs_tensors_on_a_cpu(device, short_rows):
    limit = read_model(bundled_models() / "AlphaPeptDeep_3_ms2_core").parameter("gpu_mem_limit")
    place = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    options = ort.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    graph = fragment_network(read_checkpoint(seeded_state(width=256, layers=4)), device)
    inputs = encode(["AK"] * short_rows + ["S[UNIMOD:21]" * 100] * 80)

    def run_within(size):
        ort.create_and_register_allocator(place, ort.OrtArenaCfg({"max_mem": size}))
        return ort.InferenceSession(graph.SerializeToString(), options).run(None, inputs)[0]

    # This shows that the cap holds. ONNX Runtime ignores one that is smaller than the weights.
    with pytest.raises(Exception, match="Available memory"):
        run_within(int(limit) // 8)
    assert np.isfinite(run_within(int(limit) // 2)).all()
