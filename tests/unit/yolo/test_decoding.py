import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.images import RED, encoded, scene

from ensembay.errors import InputError
from ensembay.yolo import decoding

SMALL = scene({(3, 5): RED}, (24, 16), side=8)


@given(st.sampled_from(decoding.FORMATS), st.integers(0, 400), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_is_decoded_or_refused(kind, position, junk, cut):
    file = encoded(SMALL, kind)
    try:
        pixels = decoding.decode(
            file[:position] + junk + (b"" if cut else file[position + len(junk) :])
        )
    except InputError:
        return
    assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_header_with_too_many_pixels_is_refused(side):
    file = encoded(SMALL)
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    with pytest.raises(InputError, match="the limit is 160 megapixels"):
        decoding.decode(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:])


def test_too_many_bytes_are_refused():
    with pytest.raises(InputError, match="the limit is 128 MiB"):
        decoding.decode(bytes(decoding.MAX_BYTES + 1))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_and_not_clipped(kind):
    grey = Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16))
    assert decoding.decode(encoded(grey, kind))[0, :, 0].tolist() == [0, 100, 255]
