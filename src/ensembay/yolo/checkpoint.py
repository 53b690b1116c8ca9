"""Read a YOLOv5 `.pt` file without torch, and without running any code that it names.

The file is a zip of one pickle and the tensors' bytes. Every class that the pickle may name is
replaced by a stand-in that only holds attributes.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ensembay.errors import BuildError

NOT_V5 = "it is a YOLOv8-style model (YOLOv5u, v8 or later), whose head differs from YOLOv5's"

# Any class of these may stand in the file. The converter names those that it cannot convert.
_LAYER_MODULES = ("models.common", "models.yolo", "models.experimental", "utils.activations")
# A checkpoint from training also holds its options and its best score. None of it is used.
_UNUSED = {
    "_codecs.encode",
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    "torch.Size",
    "torch.device",
    *(
        f"numpy.{core}.multiarray.{f}"
        for core in ("core", "_core")
        for f in ("_reconstruct", "scalar")
    ),
    *(f"pathlib{m}.{c}" for m in ("", "._local") for c in ("Path", "PosixPath", "WindowsPath")),
}
_STORAGE_TYPES = {
    "torch.HalfStorage": "<f2",
    "torch.FloatStorage": "<f4",
    "torch.DoubleStorage": "<f8",
    "torch.IntStorage": "<i4",
    "torch.LongStorage": "<i8",
}


class Module:
    """What was a torch module. Children, parameters and buffers read as attributes."""

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            for name, value in state.items():
                is_group = name in ("_modules", "_parameters", "_buffers")
                vars(self).update({name: value, **(value if is_group else {})})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a {self.kind} layer has no {name!r}")

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def children(self) -> list["Module"]:
        return list(self._modules.values())


def read_checkpoint(path: Path) -> Module:
    """The network: its running average if training left one, as YOLOv5 itself chooses."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = _Unpickler(archive).load()
    except BuildError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise BuildError(f"it is not a whole PyTorch checkpoint ({error})") from error
    network = content.get("ema") or content.get("model") if isinstance(content, dict) else content
    if not isinstance(network, Module):
        raise BuildError("it holds no network; a bare state_dict lacks the layers")
    return network


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        names = archive.namelist()
        if any(name.endswith("/constants.pkl") for name in names):
            raise BuildError("it is TorchScript", fix="use the checkpoint that training wrote")
        if not (pickles := [name for name in names if name.endswith("/data.pkl")]):
            raise ValueError("there is no data.pkl")
        super().__init__(io.BytesIO(archive.read(pickles[0])))
        self._archive, self._folder = archive, pickles[0].removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        helpers = {
            "builtins.set": set,
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *args: _tensor(*args[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            **_STORAGE_TYPES,
        }
        if full_name in helpers:
            return helpers[full_name]
        if module.partition(".")[0] == "ultralytics":
            raise BuildError(NOT_V5)
        is_layer = module in _LAYER_MODULES or module.startswith("torch.nn.modules.")
        if full_name in _UNUSED or (is_layer and name.isidentifier() and name[0].isupper()):
            return type(name, (Module,), {})
        raise BuildError(f"its pickle names {full_name}, which is not on the allow-list")

    def persistent_load(self, storage: Any) -> np.ndarray:
        _, dtype, key, *_ = storage
        if dtype not in _STORAGE_TYPES.values():
            raise ValueError(f"unknown storage type {dtype!r}")
        return np.frombuffer(self._archive.read(f"{self._folder}/{key}"), dtype)


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple) -> np.ndarray:
    """A view of the storage. NumPy refuses one that reaches outside it."""
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
