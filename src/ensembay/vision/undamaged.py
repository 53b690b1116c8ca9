"""Decode a video stream up to its first damage.

FFmpeg is made for players: it paints over broken blocks, passes over what it cannot parse, and
takes a cut for the end. The boxes would then be of smears, and the frames' numbers wrong.
"""

from collections.abc import Iterator
from typing import Any

import av
from av.video.frame import PictureType

from ensembay.errors import InputError

_MOST_B_FRAMES = 16  # in a row, of those that draw on a later frame
_STATE_THEIR_LENGTH = ("mov", "matroska", "flv")
_SLACK_S = 0.5  # headers are rounded, and a last frame may have no duration


def undamaged_frames(container: Any, stream: Any) -> Iterator[Any]:
    """The frames in the order shown. InputError or FFmpegError follows the last sound one."""
    codec = stream.codec_context
    if codec.name == "h264":
        # On one thread it marks damaged frames. Made strict, it would refuse cameras' odd notes.
        codec.thread_count = 1
    else:
        codec.options = {"err_detect": "explode"}
    waiting: list[Any] = []  # B-frames are only as sound as the frame that follows them
    for frame in _decoded(container, stream):
        if frame.is_corrupt:
            raise InputError("a frame has broken blocks")
        waiting.append(frame)
        if frame.pict_type != PictureType.B:
            yield from waiting
            waiting.clear()
        elif len(waiting) > _MOST_B_FRAMES:
            yield waiting.pop(0)
    yield from waiting


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    has_begun = False  # a recording of a live stream starts between two key frames
    for packet in _packets(container, stream):
        has_begun |= packet.is_keyframe
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if has_begun:
                raise
    yield from stream.decode(None)


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    av.logging.set_level(av.logging.ERROR)  # only its log says that a demuxer passed over data
    av.logging.set_skip_repeated(False)
    packets, end = container.demux(), 0.0
    held: list[Any] = []  # a demuxer notices damage only behind the packet in which it begins
    while True:
        with av.logging.Capture() as log:
            packet = next(packets, None)
        for _, source, message in log:
            if source == container.format.name:
                raise InputError(message.strip())
        if packet is None:
            break
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, (stamp + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream.index == stream.index and packet.size:
            yield from held
            if packet.is_corrupt:
                raise InputError("a frame's data is incomplete")
            held = [packet]
    yield from held
    if end + _SLACK_S < (stated := _stated_seconds(container, stream)):
        raise InputError(f"it ends early, as its header says {stated:.2f} s")


def _stated_seconds(container: Any, stream: Any) -> float:
    """0 where the length is only FFmpeg's estimate."""
    kind = container.format.name.partition(",")[0]
    if kind == "avi":
        return stream.frames * float(stream.time_base)
    return (container.duration or 0) / av.time_base if kind in _STATE_THEIR_LENGTH else 0
