"""Read the variables of a TensorFlow SavedModel without TensorFlow.

They are a "tensor bundle": a LevelDB sorted table that maps each name to a type, a shape and a
range of bytes in the data file.
"""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ensembay.errors import BuildError

_FILES = ("variables/variables.index", "variables/variables.data-00000-of-00001")
_FOOTER_BYTES = 48
_MAGIC = bytes.fromhex("57fb808b247547db")

# Field numbers of BundleEntryProto and TensorShapeProto.
_DTYPE, _SHAPE, _OFFSET, _SIZE = 1, 2, 4, 5
_DIM, _DIM_SIZE = 2, 1
_DT_FLOAT = 1


def read_variables(saved_model: Path) -> dict[str, np.ndarray]:
    """Read the float32 variables of a `model.savedmodel` folder, or of a zip that holds one."""
    try:
        if saved_model.is_dir():
            return parse_bundle(*((saved_model / name).read_bytes() for name in _FILES))
        with zipfile.ZipFile(saved_model) as archive:
            return parse_bundle(*(archive.read(f"model.savedmodel/{name}") for name in _FILES))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BuildError(
            f"{saved_model} is not a whole TensorFlow SavedModel ({error}); fetch it again"
        ) from error


def parse_bundle(index: bytes, data: bytes) -> dict[str, np.ndarray]:
    """Parse the two files of a bundle. Raises ValueError if they are damaged."""
    if not index.endswith(_MAGIC):
        raise ValueError("variables.index is not a tensor index")
    variables = {}
    try:
        for name, entry in _table(index):
            fields = dict(_fields(entry))
            if name and fields.get(_DTYPE) == _DT_FLOAT:
                dims = [dim for number, dim in _fields(fields.get(_SHAPE, b"")) if number == _DIM]
                shape = [dict(_fields(dim)).get(_DIM_SIZE, 0) for dim in dims]
                values = np.frombuffer(data, "<f4", fields[_SIZE] // 4, fields.get(_OFFSET, 0))
                variables[name.decode()] = values.reshape(shape)
    except (DecodeError, LookupError, TypeError, OverflowError) as error:
        raise ValueError("variables.index is damaged") from error
    return variables


def _table(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _varint(footer), _varint(footer)  # the meta-index block, which bundles leave empty
    for _, handle in _block(table, footer):
        yield from _block(table, io.BytesIO(handle))


def _block(table: bytes, handle: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    """Yield a block's entries. Each key is stored as the part that differs from the one before."""
    start, size = _varint(handle), _varint(handle)
    block = table[start : start + size]
    restart_points = int.from_bytes(block[-4:], "little")
    entries = io.BytesIO(block)
    key = b""
    while entries.tell() < len(block) - 4 * (restart_points + 1):
        shared, fresh, value_size = _varint(entries), _varint(entries), _varint(entries)
        key = key[:shared] + entries.read(fresh)
        yield key, entries.read(value_size)


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """Split a protobuf message into numbered fields, without its schema."""
    return [(f.field_number, f.data) for f in UnknownFieldSet(Empty.FromString(message))]
