"""Get all the bits of a deep image out of Pillow, which holds only 8 of each colour sample."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, SAMPLEFORMAT

from ensembay.errors import InputError
from ensembay.yolo.depth import bright_end, to_eight_bits

# How Pillow's name for a layout of 16-bit samples ends, and the ending for the other byte order.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_SIGNED = 2


def is_deep(image: Any) -> bool:
    """Whether a page that is not yet loaded has integer samples of more than 8 bits."""
    if image.format == "TIFF":
        return image.mode not in ("F", "CMYK") and _tag(image, BITSPERSAMPLE) > 8
    if image.format == "PPM":
        return image.mode == "I" or (image.mode == "RGB" and _ppm_white(image) > 255)
    return image.format == "PNG" and ";16" in _layout(image)


def deep_pixels(file: bytes, open_page: Callable[[], Any]) -> tuple[np.ndarray, str | None]:
    """uint8 [h, w] or [h, w, 3], upright, and the range if it had to be guessed."""
    image = open_page()
    if image.format == "PPM" and image.tile[0][0] != "ppm_plain":
        shape, white = (image.height, image.width, len(image.getbands())), _ppm_white(image)
        values = np.frombuffer(file, ">u2", np.prod(shape), image.tile[0][2]).reshape(shape)
        values = values if image.mode == "RGB" else values[..., 0]
        return to_eight_bits(values, white if white < 0xFFFF else None)
    return _colour(image, open_page) if image.mode.startswith("RGB") else _grey(image)


def _grey(image: Any) -> tuple[np.ndarray, str | None]:
    bits, kind, white = 16, "u", None
    if image.format == "TIFF":
        bits, kind = (
            _tag(image, BITSPERSAMPLE),
            "i" if _tag(image, SAMPLEFORMAT) == _SIGNED else "u",
        )
        white = (1 << bits) - 1 if bits < 16 else None
    elif image.format == "PPM" and _ppm_white(image) < 0xFFFF:
        white = 0xFFFF  # Pillow has scaled it
    return to_eight_bits(_upright(image).astype(f"{kind}{max(bits // 8, 2)}", copy=False), white)


def _colour(image: Any, open_page: Callable[[], Any]) -> tuple[np.ndarray, str | None]:
    in_planes = image.format == "TIFF" and _tag(image, PLANAR_CONFIGURATION) == 2
    if in_planes and image.tile[0][0] == "raw":
        raise InputError(
            "the image has 16-bit colour in separate planes", fix="save it interleaved"
        )
    is_declared = image.format == "PPM" and _ppm_white(image) < 0xFFFF
    layout, is_composed = _layout(image), image.format == "PNG" and image.tell() > 0
    high = _upright(image)[..., :3]
    if is_declared or bright_end(high) >= 64:  # it needs 15 bits or more
        return high, None
    if in_planes or is_composed or ";16" not in layout:
        raise InputError(
            f"its 16-bit samples stay below {(int(high.max()) + 1) << 8:,}, and only their top "
            "8 bits can be read from this kind of file",
            fix="save it as a plain PNG",
        )
    # Told the other byte order, Pillow keeps each sample's low byte.
    image, is_grey = open_page(), layout.startswith("LA")
    other = "RGBA" if is_grey else layout[:-1].replace("a", "A") + _OTHER_ORDER[layout[-1]]
    image.tile = [_with_layout(tile, other) for tile in image.tile]
    values = high.astype(np.uint16)
    values <<= 8
    values |= _upright(image)[..., slice(1, 2) if is_grey else slice(3)]
    return to_eight_bits(values)


def _upright(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def _tag(image: Any, tag: int) -> int:
    return int(np.max(image.tag_v2.get(tag, 1)))


def _ppm_white(image: Any) -> int:
    codec, _, _, arguments = image.tile[0]
    if codec == "raw":
        return 0xFFFF if image.mode == "I" else 255
    return arguments[-1]


def _layout(image: Any) -> str:
    arguments = image.tile[0][3] if image.tile else ""
    return arguments if isinstance(arguments, str) else arguments[0]


def _with_layout(tile: Any, layout: str) -> Any:
    arguments = layout if isinstance(tile[3], str) else (layout, *tile[3][1:])
    return tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments)
