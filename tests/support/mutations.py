"""Valid repositories, and seeded changes to one field or file of them.

The changes come from Triton's schema and not from `check`'s rules, so they can find a missing rule.
"""

import random
import re

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig

from support.judge import ANY_SIZE
from support.repositories import doubling_graph, python_model, tensors

# Does whatever its config says, so that a failure is the config's.
OBEDIENT = f"""
import json
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.config = json.loads(args["model_config"])

    def execute(self, requests):
        responses = [self.answer(request) for request in requests]
        if not pb_utils.using_decoupled_model_transaction_policy(self.config):
            return responses
        for request, response in zip(requests, responses):
            request.get_response_sender().send(response, flags=1)

    def answer(self, request):
        shapes = [tensor.shape() for tensor in request.inputs()]
        rows = [shapes[0][0] if shapes else 1] if self.config["max_batch_size"] else []
        tensors = {{}}
        for output in self.config["output"]:
            dims = output["reshape"]["shape"] if "reshape" in output else output["dims"]
            shape = rows + [{ANY_SIZE} if dim == -1 else dim for dim in dims]
            ones = np.ones(shape, pb_utils.triton_string_to_numpy(output["data_type"]))
            tensors[output["name"]] = pb_utils.Tensor(output["name"], ones)
        return pb_utils.InferenceResponse(list(tensors.values()))
"""
ROW = ("FP32", [ANY_SIZE])
DECOUPLED = "model_transaction_policy { decoupled: true }\n"


def obedient(name, inputs="x", outputs="y", extra="", batch=8):
    """Each letter of `inputs` and `outputs` is a tensor."""
    inputs, outputs = dict.fromkeys(inputs, ROW), dict.fromkeys(outputs, ROW)
    return python_model(name, OBEDIENT, inputs, outputs, batch, extra)


def ensemble(name, inputs, outputs, *steps, batch=8):
    """A step is such as "model x=A z=B > y=C"."""
    config = f'platform: "ensemble"\nmax_batch_size: {batch}\n'
    config += tensors("input", dict.fromkeys(inputs, ROW))
    config += tensors("output", dict.fromkeys(outputs, ROW)) + "ensemble_scheduling {\n"
    for step in steps:
        config += f'step {{ model_name: "{step.split()[0]}" model_version: -1'
        for side, text in zip(("input", "output"), step.split(">"), strict=True):
            for key, value in re.findall(r"(\w+)=(\w+)", text):
                config += f' {side}_map {{ key: "{key}" value: "{value}" }}'
        config += " }\n"
    return {f"{name}/config.pbtxt": config + "}\n", f"{name}/1": None}


_SEQUENCE = """sequence_batching {
  %s
  control_input { name: "START" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } }
  control_input { name: "END" control { kind: CONTROL_SEQUENCE_END int32_false_true: [0, 1] } }
  control_input { name: "ID" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } }
}
"""
_STATE = """direct { minimum_slot_utilization: 0.1 }
  state { input_name: "old" output_name: "new" data_type: TYPE_FP32 dims: [4]
    initial_state { name: "first" data_type: TYPE_FP32 dims: [4] data_file: "data" } }"""
_WARM_UP = """model_warmup { name: "w" batch_size: 2
  inputs { key: "x" value { data_type: TYPE_FP32 dims: [4] zero_data: true } }
  inputs { key: "z" value { data_type: TYPE_FP32 dims: [4] input_data_file: "data" } } }
"""
_QUEUES = """dynamic_batching {
  preferred_batch_size: [2, 4] priority_levels: 2 default_priority_level: 1
  priority_queue_policy { key: 2 value { max_queue_size: 4 } }
}
"""
_ORDERED = """dynamic_batching {
  preserve_ordering: true default_queue_policy { default_timeout_microseconds: 60000000 }
}
instance_group { kind: KIND_CPU count: 1 }
"""
_RAGGED = """input { name: "r" data_type: TYPE_FP32 dims: [-1] allow_ragged_batch: true }
batch_input { kind: BATCH_ELEMENT_COUNT target_name: "n" data_type: TYPE_FP32 source_input: "r" }
batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "r" }
dynamic_batching { }
"""
_LABELS = """output { name: "c" data_type: TYPE_FP32 dims: [4] label_filename: "data" }
input { name: "i" data_type: TYPE_FP32 dims: [1, 2, 2] format: FORMAT_NCHW reshape { shape: [4] } }
response_cache { enable: true }
"""
_DATA = "0123456789abcde\n"  # four FP32 values, or one label

# The model that is asked is always `main`.
BASES = {
    "ensemble": obedient("one", "x", "yz")
    | obedient("two", "xz")
    | ensemble("main", "AB", "DE", "one x=A > y=C z=E", "two x=C z=B > y=D"),
    "nested": obedient("one")
    | ensemble("inner", "x", "y", "one x=x > y=y")
    | ensemble("main", "A", "C", "inner x=A > y=B", "one x=B > y=C"),
    "decoupled": obedient("stream", "x", "yz", DECOUPLED, batch=0)
    | obedient("one", batch=0)
    | obedient("two", "xz", batch=0)
    | ensemble(
        "main", "A", "E", "stream x=A > y=B z=C", "one x=B > y=D", "two x=C z=D > y=E", batch=0
    ),
    "state": obedient("main", extra=_SEQUENCE % _STATE) | {"main/initial_state/data": _DATA},
    "sequence": obedient(
        "main", extra=_SEQUENCE % "oldest { max_candidate_sequences: 4 preferred_batch_size: 1 }"
    ),
    "warm-up": obedient("main", "xz", extra=_WARM_UP) | {"main/warmup/data": _DATA},
    "priorities": obedient("main", extra=_QUEUES),
    "ordered": obedient("main", extra=_ORDERED),
    "ragged": obedient("main", extra=_RAGGED),
    "labels": obedient("main", extra=_LABELS) | {"main/data": _DATA},
    "versions": obedient("one", extra="version_policy { specific { versions: [1] } }")
    | {"one/2/model.py": OBEDIENT}
    | ensemble("main", "A", "B", "one x=A > y=B"),
    "onnx": {
        "main/1/model.onnx": doubling_graph(),
        "main/config.pbtxt": 'backend: "onnxruntime"\nmax_batch_size: 8\n'
        + tensors("input", {"x": ROW})
        + tensors("output", {"y": ROW}),
    },
}

# Left alone: what the machine or the server's flags decide, and what the local Triton lacks.
_FIELDS_LEFT = {"model_repository_agents", "model_metrics", "max_inflight_requests"}
_ENUMS_LEFT = {"KIND_GPU", "TYPE_BF16"}
_TEXTS = {
    "backend": ["python", "onnxruntime"],
    "platform": ["ensemble", "onnxruntime_onnx", "other"],
    "runtime": ["other"],
}


def changed_repositories(seed):
    """Yield (what was changed, files) without end, and no repository twice."""
    rng, seen = random.Random(seed), set()
    while True:
        base = rng.choice(list(BASES))
        files = dict(BASES[base])
        change = (_change_file if rng.random() < 0.08 else _change_config)(files, rng)
        if (key := repr(sorted(files.items()))) not in seen and change:
            seen.add(key)
            yield f"{base}: {change}", files


def _change_file(files, rng):
    name = rng.choice([name for name in files if not name.endswith("pbtxt")])
    model, _, rest = name.partition("/")
    moves = [re.sub(r"^\d", version, rest) for version in ("0", "3", "01", "v1")]
    if (new := rng.choice([None, rest + "x", *moves])) == rest:
        return None
    content = files.pop(name)
    if new:
        files[f"{model}/{new}"] = content
    return f"{name} is {f'moved to {new}' if new else 'removed'}"


def _change_config(files, rng):
    name = rng.choice([name for name in files if name.endswith("pbtxt")])
    config = text_format.Parse(files[name], ModelConfig())
    before = text_format.MessageToString(config)
    words = sorted({*re.findall(r'"(\w+)"', before), "other"} - {"python", "ensemble"})
    path, message = rng.choice(list(_messages(config, name.split("/")[0])))
    written = [field for field, _ in message.ListFields()]
    fields = written if written and rng.random() < 0.6 else message.DESCRIPTOR.fields
    if (field := rng.choice(list(fields))).name in _FIELDS_LEFT:
        return None
    how = _change_field(message, field, words, rng)
    files[name] = text_format.MessageToString(config)
    return files[name] != before and f"{path}.{field.name} {how}"


def _messages(message, path):
    yield path, message
    for field, value in message.ListFields():
        if field.message_type and not _is_repeated(field):
            yield from _messages(value, f"{path}.{field.name}")
        elif field.message_type:
            for key in sorted(value) if _is_map(field) else range(len(value)):
                if not isinstance(value[key], str):
                    yield from _messages(value[key], f"{path}.{field.name}[{key}]")


def _change_field(message, field, words, rng):
    now = getattr(message, field.name)
    if rng.random() < 0.15:
        message.ClearField(field.name)
        return "is removed"
    if _is_map(field):
        key_field, value_field = field.message_type.fields
        old, new = rng.choice([*sorted(now), None]), _value(key_field, words, rng)
        if value_field.message_type:
            now[new].MergeFrom(now[new if old is None else old])
        elif old is not None and rng.random() < 0.6:
            now[old] = rng.choice(words)
            return f"[{old}] = {now[old]!r}"
        else:
            now[new] = rng.choice(words) if old is None else now[old]
        if old not in (None, new):
            del now[old]
        return f"gets the key {new!r}, in place of {old!r}"
    if field.message_type:
        if _is_repeated(field) and now and rng.random() < 0.6:
            now.append(rng.choice(list(now)))
            return "has an entry twice"
        new = now.add() if _is_repeated(field) else now
        new.SetInParent()
        inner = [f for f in field.message_type.fields if f.name not in _FIELDS_LEFT]
        if not inner or rng.random() < 0.2:
            return "is added"
        inner = rng.choice(inner)
        return f"is added: {inner.name} {_change_field(new, inner, words, rng)}"
    value = _value(field, words, rng)
    if not _is_repeated(field):
        setattr(message, field.name, value)
    elif now and rng.random() < 0.6:
        now[rng.randrange(len(now))] = value
    else:
        now.insert(0, value)
    return f"= {getattr(message, field.name)!r}"


def _value(field, words, rng):
    if field.enum_type is DataType.DESCRIPTOR:
        return DataType.Value(rng.choice(["TYPE_INT32", "TYPE_INT64", "TYPE_FP32", "TYPE_FP64"]))
    if field.enum_type:
        return rng.choice([v.number for v in field.enum_type.values if v.name not in _ENUMS_LEFT])
    if field.name.endswith("microseconds"):  # a short time-out would be a race
        return 60_000_000 if "timeout" in field.name or "idle" in field.name else 100
    if field.name == "count":  # of instances, each a process
        return rng.choice([0, 2])
    return rng.choice(
        {
            field.CPPTYPE_BOOL: [True, False],
            field.CPPTYPE_STRING: _TEXTS.get(field.name, words),
            field.CPPTYPE_FLOAT: [-1, 0.1, 2],
            field.CPPTYPE_UINT32: [0, 1, 2, 3, 16],
            field.CPPTYPE_UINT64: [0, 1, 2, 3, 16],
        }.get(field.cpp_type, [-2, -1, 0, 1, 2, 4, 16])
    )


def _is_repeated(field):
    try:
        return field.is_repeated
    except AttributeError:  # protobuf before 6
        return field.label == field.LABEL_REPEATED


def _is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry
