"""Read a constant's text as an array of the type and shape that its consumer declares."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ensembay.errors import InputError


def parse_constant(text: str, dtype: np.dtype, dims: Sequence[int]) -> np.ndarray:
    """`text` is one value or a JSON list. -1 in `dims` fits any length. Nothing is broadcast."""
    values = typed_array(_text(text) if dtype.kind == "O" else _numbers(text), dtype)
    shape = (1,) * (len(dims) - values.ndim) + values.shape
    if len(shape) != len(dims) or any(d not in (-1, n) for d, n in zip(dims, shape, strict=True)):
        raise InputError(f"{text!r:.60} has shape {list(values.shape) or [1]}, not {list(dims)}")
    if not values.size:
        raise InputError("the list is empty")
    return values.reshape(shape)


def typed_array(nested: Any, dtype: np.dtype) -> np.ndarray:
    """Lists of plain values as an array. A value that the type cannot hold is refused."""
    values = np.array(nested, object)
    for value in values.flat:
        _require_type(value, dtype)
    return values.astype(dtype)


def _text(text: str) -> Any:
    """Text is taken as it stands, unless it is a JSON list."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), list):
            return value
    return text


def _numbers(text: str) -> Any:
    spelled = text.replace("True", "true").replace("False", "false")
    for read in (json.loads, int, float):  # JSON alone would refuse +5 and .5
        with suppress(ValueError):
            return read(spelled)
    raise InputError(f"{text!r:.60} is neither a number, such as 0.5, nor a list, such as [1, 2]")


def _require_type(value: Any, dtype: np.dtype) -> None:
    if isinstance(value, list):
        raise InputError("the rows of the list differ in length")
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if dtype.kind == "O":
        fits, allowed = isinstance(value, str), "text in double quotes"
    elif dtype.kind == "b":
        fits, allowed = value in (True, False), "true or false"
    elif dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        fits, allowed = (
            is_number and abs(value) <= largest,
            f"a {dtype} number, at most {largest:g}",
        )
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        fits = is_number and low <= value <= high and value == int(value)
        allowed = f"a whole number from {low} to {high}"
    if not fits:
        raise InputError(f"{json.dumps(value, default=str):.60} is not {allowed}")
