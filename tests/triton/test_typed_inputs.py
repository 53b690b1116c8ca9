"""An array from a file is sent with its own values, or is refused."""

import numpy as np
import pytest
from google.protobuf import text_format
from support.repositories import tensors
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ensembay.errors import InputError
from ensembay.triton.typed_inputs import parse_inputs


def parsed(folder, array, kind):
    text = "max_batch_size: 8\n" + tensors("input", {"x": (kind, [-1, 2])})
    np.save(folder / "x.npy", array)
    return parse_inputs(text_format.Parse(text, ModelConfig()), [f"x=@{folder / 'x.npy'}"])["x"]


def test_an_array_gets_the_models_type_and_a_batch(tmp_path):
    row = parsed(tmp_path, [[0.5, 2]], "FP32")
    np.testing.assert_array_equal(row, np.float32([[[0.5, 2]]]), strict=True)


@pytest.mark.parametrize(
    ("array", "kind", "message"),
    [
        ([[0.5, 2]], "INT32", "holds float64, not int32"),
        ([[256, 2]], "UINT8", "holds int64, not uint8"),
        ([[0.5], [2]], "FP32", r"has shape \[2, 1\], not \[-1, 2\]"),
    ],
)
def test_an_array_that_would_change_is_refused(tmp_path, array, kind, message):
    with pytest.raises(InputError, match=message):
        parsed(tmp_path, array, kind)
