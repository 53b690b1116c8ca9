"""A `curl` line and a Python call for each pipeline, ready to copy."""

import json
import shlex
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ensembay.triton.config import numpy_type, parameter
from ensembay.web.served import kind_of

_LARGEST_SPELLED_OUT = 256  # values of one tensor
_IN_A_FILE = '# request.json holds {"inputs": {...}}, with one row of each as nested lists\n'


def examples(config: ModelConfig, origin: str, needs_token: bool) -> dict[str, str]:
    route, flag, argument = _call(config)
    flags, arguments, imports = [flag], [json.dumps(origin + route), argument], ["requests"]
    if needs_token:
        flags.append('-H "Authorization: Bearer $ENSEMBAY_TOKEN"')
        arguments.append('headers={"Authorization": "Bearer " + os.environ["ENSEMBAY_TOKEN"]}')
        imports.insert(0, "os")
    python = [*(f"import {name}" for name in imports), "", "reply = requests.post("]
    python += [*(f"    {each}," for each in arguments), ")", "print(reply.json())"]
    remark = _IN_A_FILE * flag.endswith("@request.json")
    return {
        "curl": remark + " \\\n  ".join([f"curl {shlex.quote(origin + route)}", *flags]),
        "python": remark + "\n".join(python),
    }


def _call(config: ModelConfig) -> tuple[str, str, str]:
    """The route, and the body as curl's flag and as an argument in Python."""
    name, kind = quote(config.name, safe=""), kind_of(config)
    if kind == "detector":
        files = 'files={"image": open("photo.jpg", "rb")}'
        return f"/api/detect?model={name}", "-F image=@photo.jpg", files
    body: dict[str, Any]
    if kind == "spectrum":
        route = "/api/spectra"
        body = {"model": config.name, "peptides": [{"sequence": "ACM(ox)DEK", "charge": 2}]}
    else:
        route, body = f"/api/models/{name}/infer", {"inputs": _inputs(config)}
        if None in body["inputs"].values():
            return route, "-d @request.json", 'data=open("request.json", "rb")'
    text = json.dumps(body, ensure_ascii=False)
    is_python_too = "true" not in text and "false" not in text
    return route, f"-d {shlex.quote(text)}", f"json={text if is_python_too else repr(body)}"


def _inputs(config: ModelConfig) -> dict[str, Any]:
    """The health probe's values, and else zeros. None is a tensor too large to show."""
    probe = {}
    with suppress(ValueError, TypeError):
        probe = dict(json.loads(parameter(config, "health_probe")))
    inputs = {}
    for tensor in config.input:
        if tensor.name in probe or not tensor.optional:
            shape, dtype = [abs(dim) for dim in tensor.dims], numpy_type(tensor.data_type)
            value = probe.get(tensor.name, "text" if dtype.kind == "O" else dtype.type(0).item())
            size = np.prod(shape)
            spelled = (
                np.full(shape, value, object).tolist() if size <= _LARGEST_SPELLED_OUT else None
            )
            inputs[tensor.name] = value if size == 1 else spelled
    return inputs
