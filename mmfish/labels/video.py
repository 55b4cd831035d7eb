"""Video files and their frames, through PyAV."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from mmfish.errors import InputError
from mmfish.labels.images import MAX_PIXELS

_SLACK_SECONDS = 1.0  # between the last frame and the length that a container states


class Decoded(NamedTuple):
    number: int
    seconds: float  # from the start, as a player shows them
    frame: av.VideoFrame


def _is_turned(frame: av.VideoFrame) -> bool:
    return round(frame.rotation / 90) % 2 == 1


def upright_size(frame: av.VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if _is_turned(frame) else (frame.width, frame.height)


def upright_pixels(frame: av.VideoFrame, size: tuple[int, int] | None = None) -> np.ndarray:
    """8-bit BGR. Scaling to ``size`` before the colours are converted saves most of the work."""
    width, height = size or upright_size(frame)
    method = "AREA" if width < upright_size(frame)[0] else "BILINEAR"  # as for still images
    stored = (height, width) if _is_turned(frame) else (width, height)
    pixels = av.video.reformatter.VideoReformatter().reformat(frame, *stored, "bgr24", interpolation=method)
    return np.ascontiguousarray(np.rot90(pixels.to_ndarray(), round(frame.rotation / 90)))


def picture_stream(container: Any, name: str) -> av.VideoStream:
    if not container.streams.video:
        raise InputError(f"{name}: holds no video stream")
    stream = container.streams.best("video")  # not a cover picture
    if stream.codec_context is None:
        raise InputError(f"{name}: its video is in a format that cannot be decoded")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise InputError(f"{name}: its frames have more than {MAX_PIXELS // 10**6} megapixels")
    return stream


def _open(path: Path) -> Any:
    # A playlist in a video's clothes must not reach the network.
    return av.open(f"file:{path.absolute()}", options={"protocol_whitelist": "file"})


def stated_frames(path: Path) -> int | None:
    """For a progress bar."""
    try:
        with _open(path) as container:
            stream = picture_stream(container, str(path))
            return (
                stream.frames or round(container.duration / av.time_base * (stream.guessed_rate or 0)) or None
            )
    except (av.FFmpegError, InputError, TypeError):
        return None


def stated_seconds(path: Path) -> float | None:
    try:
        with _open(path) as container:
            return container.duration and container.duration / av.time_base
    except av.FFmpegError:
        return None


def recorded_at(path: Path) -> float | None:
    """When the file says that it starts, in Unix time."""
    try:
        with _open(path) as container:
            stated = datetime.fromisoformat(container.metadata["creation_time"].replace("Z", "+00:00"))
    except (av.FFmpegError, KeyError, ValueError):
        return None
    # A camera without a clock writes the start of an epoch.
    return stated.replace(tzinfo=stated.tzinfo or UTC).timestamp() if stated.year > 1990 else None


def _is_cut_short(container: Any, stream: Any, packets: int, end: float) -> bool:
    if container.format.name == "avi":  # which counts the frames that a recorder dropped, too
        return end < stream.frames * stream.time_base - _SLACK_SECONDS
    if stream.frames or "matroska" not in container.format.name:
        return packets < stream.frames
    return end < (container.duration or 0) / av.time_base - _SLACK_SECONDS


def _frames(path: Path, container: Any) -> Iterator[Decoded]:
    stream = picture_stream(container, str(path))
    if (os.cpu_count() or 1) > 4:  # threads double its work, and few cores have none to spare
        stream.thread_type = "AUTO"
    start = float((stream.start_time or 0) * stream.time_base)
    packets = number = damaged = 0
    end = 0.0  # of any stream, since the sound may outlast the picture
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        packets += packet.size > 0
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames, number, damaged = [], number + 1, damaged + 1
        for frame in frames:
            seconds = number / float(stream.guessed_rate or 25) if frame.time is None else frame.time - start
            yield Decoded(number, seconds, frame)
            number += 1
    if _is_cut_short(container, stream, packets, end):
        raise InputError(f"{path}: is cut short after {number - damaged} frames")
    if damaged:
        raise InputError(
            f"{path}: is damaged or cut short: {damaged} of its {number} frames cannot be decoded"
        )
    if not number:
        raise InputError(f"{path}: holds no frames")


def read_frames(path: Path) -> Iterator[Decoded]:
    """Every frame that can be read, and then an ``InputError`` if those were not all."""
    try:
        with _open(path) as container:
            yield from _frames(path, container)
    except av.FFmpegError as error:
        raise InputError(f"{path}: is not a readable video, or is cut short: {error.strerror}") from error
