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

_PYTHON = """import requests

reply = requests.post(
    {url},
    {argument},
)
reply.raise_for_status()
print(reply.json())
"""
_LARGEST_SPELLED_OUT = 256  # values of one tensor


def examples(config: ModelConfig, origin: str) -> dict[str, str]:
    name, kind = config.name, kind_of(config)
    if kind == "detector":
        url = f"{origin}/api/detect?model={quote(name, safe='')}"
        return _both(url, "-F image=@photo.jpg", 'files={"image": open("photo.jpg", "rb")}')
    url, body = f"{origin}/api/models/{quote(name, safe='')}/infer", {"inputs": _inputs(config)}
    if kind == "spectrum":
        url = f"{origin}/api/spectra"
        body = {"model": name, "peptides": [{"sequence": "ACM(ox)DEK", "charge": 2}]}
    if None in body.get("inputs", {}).values():
        data = 'data=open("request.json", "rb")'
        hint = (
            '# request.json holds {"inputs": {...}}, with one row of each input as nested lists\n'
        )
        return {k: hint + text for k, text in _both(url, "-d @request.json", data).items()}
    return _both(url, f"-d {shlex.quote(json.dumps(body))}", f"json={body!r}")


def _both(url: str, curl: str, python: str) -> dict[str, str]:
    return {
        "curl": f"curl {shlex.quote(url)} \\\n  {curl}",
        "python": _PYTHON.format(url=repr(url), argument=python),
    }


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
