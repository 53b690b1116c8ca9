"""Prosit and YOLOv5 ensembles on NVIDIA Triton Inference Server.

The public API is `__all__` here and in `ensembay.steps`. Other modules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ensembay.errors import EnsembayError, InputError, ServerError

if TYPE_CHECKING:
    from ensembay.client import Connection
    from ensembay.prosit.client import PeptideClient, Spectra
    from ensembay.prosit.frames import predict
    from ensembay.target import local_server
    from ensembay.yolo.client import DetectionClient, Detections

__all__ = [
    "Connection",
    "DetectionClient",
    "Detections",
    "EnsembayError",
    "InputError",
    "PeptideClient",
    "ServerError",
    "Spectra",
    "local_server",
    "predict",
]

# Imported on first use, because every step's process imports this file and needs no gRPC.
_MODULES = {
    "Connection": "client",
    "DetectionClient": "yolo.client",
    "Detections": "yolo.client",
    "PeptideClient": "prosit.client",
    "Spectra": "prosit.client",
    "local_server": "target",
    "predict": "prosit.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ensembay' has no attribute {name!r}")
    return getattr(import_module(f"ensembay.{_MODULES[name]}"), name)
