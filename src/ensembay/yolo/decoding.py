"""Decode an image file to the pixels that a viewer shows."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ensembay.errors import InputError

MAX_BYTES = 128 << 20
MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")

_TOO_MANY_PIXELS = f"the limit is {MAX_PIXELS // 10**6} megapixels"


def require_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"the file has {byte_count:,} bytes; the limit is {MAX_BYTES >> 20} MiB")


def decode(file: bytes) -> np.ndarray:
    """uint8 RGB [height, width, 3], turned upright. Transparency is dropped."""
    require_size(len(file))
    if not file:
        raise InputError("the file is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about size, which we limit, and about odd metadata
            return _pixels(Image.open(io.BytesIO(file), formats=FORMATS))
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{str(error).partition(' exceeds')[0]}; {_TOO_MANY_PIXELS}") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"the file starts with {file[:8]!r} and is not a whole image; "
            f"supported are {', '.join(FORMATS)}"
        ) from error
    except Exception as error:  # Pillow's parsers raise many kinds
        raise InputError(f"the image is damaged: {error}") from error


def _pixels(image: Image.Image) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:  # only the header has been read
        raise InputError(f"the image is {image.width} x {image.height}; {_TOO_MANY_PIXELS}")
    if image.mode == "F":
        raise InputError("the image has floating-point pixels; save it with 8 or 16 bits")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
