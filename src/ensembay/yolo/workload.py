"""Made-up image requests, for measuring speed."""

import functools
import io

import numpy as np
from PIL import Image
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ensembay.yolo.demo import PHOTO


def sample_inputs(
    config: ModelConfig, rows: int, rng: np.random.Generator
) -> dict[str, np.ndarray] | None:
    """JPEGs of 640 x 480 for a model that takes files, or None for any other."""
    if config.input[0].name != "image":
        return None
    # Decoders ignore what follows an image, but a response cache sees a new request.
    return {"image": np.array([[_photo() + rng.bytes(8)] for _ in range(rows)], object)}


@functools.cache
def _photo() -> bytes:
    file = io.BytesIO()
    Image.open(PHOTO).resize((640, 480)).save(file, "JPEG", quality=90)
    return file.getvalue()
