"""Each planted mistake is reported by `check`, and real Triton fails on it too."""

import json

import numpy as np
import pytest
from support import ROOT, ensembay
from support.repositories import doubling_graph, echo_model, write

from ensembay.client import Connection
from ensembay.errors import BuildError, EnsembayError
from ensembay.repository.build import build
from ensembay.repository.check.report import check
from ensembay.repository.options import BuildOptions
from ensembay.server.private import running

NET, STEP, PIPE = (f"{name}/config.pbtxt" for name in ("net", "step", "pipe"))
VALID = {
    **echo_model("step", {"v": ("FP32", [4])}),
    "net/1/model.onnx": doubling_graph(),
    NET: """backend: "onnxruntime"
max_batch_size: 8
input [{ name: "x" data_type: TYPE_FP32 dims: [4] }]
output [
  { name: "y" data_type: TYPE_FP32 dims: [4] }
]
""",
    "pipe/1": None,
    PIPE: """platform: "ensemble"
max_batch_size: 8
input [{ name: "IN" data_type: TYPE_FP32 dims: [4] }]
output [{ name: "OUT" data_type: TYPE_FP32 dims: [4] }]
ensemble_scheduling {
  step [
    { model_name: "net"  # a comment { with "brackets"
      model_version: -1
      input_map { key: "x" value: "IN" }
      output_map { key: "y" value: "doubled" } },
    { model_name: "step"
      model_version: 1
      input_map { key: "v" value: "doubled" }
      output_map { key: "same_v" value: "OUT" } }
  ]
}
""",
}


def changed(file, old, new):
    assert old in VALID[file]
    return {file: VALID[file].replace(old, new, 1)}


def added(file, text):
    return {file: VALID[file] + text}


def graph(**options):
    return {"net/1/model.onnx": doubling_graph(**options)}


SECOND_MAKER = """step { model_name: "step" model_version: -1 input_map { key: "v" value: "IN" }
  output_map { key: "same_v" value: "doubled" } }"""
WARM_UP = """model_warmup { name: "w" batch_size: 1
  inputs { key: "IN" value { data_type: TYPE_FP32 dims: [4] zero_data: true } } }"""

# The change, and the place and words of the report. None removes a file.
MISTAKES = {
    "batch twice": (changed(PIPE, "[4]", "[1, 4]"), f"{PIPE}:3", "written twice"),
    "batch twice in onnx": (changed(NET, "[4]", "[1, 4]"), f"{NET}:3", "written twice"),
    "stray name": (changed(NET, "output [\n", 'output [\n  name: "y"\n'), f"{NET}:5:3", "{"),
    "unmade": (
        changed(PIPE, '"v" value: "doubled"', '"v" value: "dubled"'),
        f"{PIPE}:13",
        "'doubled'?",
    ),
    "made twice": (changed(PIPE, "  ]\n", f"  ]\n{SECOND_MAKER}"), f"{PIPE}:17", "made twice"),
    "cycle": (changed(PIPE, 'value: "IN"', 'value: "OUT"'), f"{PIPE}:7", "cycle"),
    "model": (changed(PIPE, '"step"', '"stepp"'), f"{PIPE}:11", "did you mean 'step'"),
    "version": (changed(PIPE, "version: 1", "version: 2"), f"{PIPE}:12", "loads only [1]"),
    "no version": (changed(PIPE, "model_version: 1", ""), f"{PIPE}:11", "version 0"),
    "tensor": (changed(PIPE, '"same_v"', '"same_w"'), f"{PIPE}:14", "did you mean 'same_v'"),
    "unmapped": (
        added(STEP, 'input { name: "k" data_type: TYPE_FP32 dims: 1 }'),
        f"{PIPE}:11",
        "'k'",
    ),
    "unread": (
        added(PIPE, 'input { name: "K" data_type: TYPE_FP32 dims: 1 }'),
        f"{PIPE}:17",
        "never",
    ),
    "type": (changed(STEP, "FP32", "INT32"), f"{PIPE}:13", "is TYPE_FP32, but input 'v'"),
    "shape": (changed(STEP, "[4]", "[5]"), f"{PIPE}:13", "has dims [4], but input 'v'"),
    "batch limit": (changed(STEP, "size: 8", "size: 4"), f"{PIPE}:11", "4, below the ensemble's 8"),
    "onnx name": (
        changed(NET, '"y"', '"z"'),
        f"{NET}:5",
        "'z' is not in the graph, which has ['y']",
    ),
    "onnx type": (
        changed(NET, "FP32", "FP16"),
        f"{NET}:3",
        "TYPE_FP16 in the config and TYPE_FP32",
    ),
    "onnx batch": (graph(batch=1), f"{NET}:3", "fixes the batch"),
    "onnx symbolic": (graph(dims=["n"]), f"{NET}:5", "dims [4] in the config and shape [-1, -1]"),
    "onnx optional": (changed(NET, "[4]", "[4] optional: true"), f"{NET}:3", "cannot batch"),
    "ir": (graph(ir_version=99), f"{NET}:1", "IR version 99, but image 26.08 loads at most 13"),
    "opset": (graph(opset=99), f"{NET}:1", "opset 99"),
    "reshape": (changed(STEP, "[4]", "[4] reshape { shape: [3] }"), f"{STEP}:3", "element count"),
    "warm-up": (added(PIPE, WARM_UP), f"{PIPE}:17", "cannot have model_warmup"),
    "instances": (added(PIPE, "instance_group { count: 2 }"), f"{PIPE}:17", "instance_group"),
    "preferred": (
        added(NET, "dynamic_batching { preferred_batch_size: 16 }"),
        f"{NET}:7",
        "exceeds",
    ),
    "name": (added(NET, 'name: "network"'), f"{NET}:7", "the folder is 'net'"),
    "version folder": ({"step/1/model.py": None}, f"{STEP}:1", "no version folder"),
    "ensemble's folder": ({"pipe/1": None}, f"{PIPE}:1", "create the empty folder pipe/1"),
    "extra folder": ({"notes/todo.txt": ""}, "notes:1", "if it is no model"),
}

ALSO_VALID = {
    "as it is": {},
    "a leading 1": {n: VALID[n].replace("[4]", "[1, 4]") for n in (NET, STEP, PIPE)}
    | graph(dims=[1, 4]),
    "any size": {STEP: VALID[STEP].replace("[4]", "[-1]")},
    "a step without batching": echo_model("step", {"v": ("FP32", [-1, 4])}, batch=0),
    "reshape": changed(STEP, "[4]", "[4] reshape { shape: [2, 2] }")
    | {
        "step/1/model.py": VALID["step/1/model.py"].replace(
            "as_numpy()", "as_numpy().reshape(-1, 4)"
        )
    },
}


def planted(folder, change):
    removed = {name for name, content in change.items() if content is None}
    return write(folder, {n: c for n, c in (VALID | change).items() if n not in removed})


def serve_and_ask(repository, shape=(2, 4)):
    with running(repository) as triton, Connection(triton.addresses.url("grpc")) as client:
        return client.infer("pipe", {"IN": np.ones(shape, np.float32)})["OUT"]


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_reported_and_fails_in_triton(name, tmp_path, monkeypatch):
    change, place, words = MISTAKES[name]
    reports = [str(problem) for problem in check(planted(tmp_path, change), "26.08")]
    assert any(f"{place}: " in report and words in report for report in reports), reports

    # So that Triton judges the files, and not our own parser.
    monkeypatch.setattr("ensembay.server.process.read_repository", lambda _: {})
    with pytest.raises(EnsembayError):
        serve_and_ask(tmp_path)


@pytest.mark.parametrize("name", ALSO_VALID)
def test_what_triton_serves_is_not_flagged(name, tmp_path):
    assert check(planted(tmp_path, ALSO_VALID[name]), "26.08") == []
    assert (serve_and_ask(tmp_path, (2, 1, 4) if name == "a leading 1" else (2, 4)) == 2).all()


@pytest.mark.parametrize(
    "files",
    [
        {NET: 'backend: "onnxruntime"'},
        {NET: None},
        {NET: 'platform: "tensorrt_plan"', "net/1/model.plan": "", "net/1/model.onnx": None},
        {
            NET: 'backend: "tensorflow"',
            "net/1/model.savedmodel/saved_model.pb": "",
            "net/1/model.onnx": None,
        },
        {STEP: 'backend: "python"', "step/1/model.py": "def auto_complete_config(config): ..."},
    ],
)
def test_what_cannot_be_inspected_is_no_error(files, tmp_path):
    assert check(planted(tmp_path, files), "26.08") == []


def test_the_limits_follow_the_tag(tmp_path):
    planted(tmp_path, graph(opset=22))
    assert check(tmp_path, "25.07") == []
    assert "image 24.10 loads at most 21" in check(tmp_path, "24.10")[0].message


def test_all_mistakes_come_at_once_and_stop_a_build(tmp_path):
    source = planted(tmp_path / "in", MISTAKES["stray name"][0] | MISTAKES["tensor"][0])
    problems = json.loads(ensembay("check", source, "--format", "json", status=1).stdout)
    assert [(p["model"], p["line"], p["column"]) for p in problems] == [
        ("net", 5, 3),
        ("pipe", 14, None),
    ]
    assert all(problem["fix"] for problem in problems)
    with pytest.raises(BuildError, match=r"(?s)pbtxt:5:3.*pbtxt:14"):
        build(tmp_path / "out", BuildOptions(source=source))


def test_our_models_pass_before_and_after_a_build(tiny_yolo, tmp_path):
    ensembay("build", "--yolo", tiny_yolo, "-o", tmp_path / "built")
    for repository in ROOT / "models", tmp_path / "built":
        assert "No mistakes" in ensembay("check", repository).stdout
