"""Sharp, non-repeating stills from a video."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from mmfish.errors import InputError
from mmfish.labels.enhancing import sharpness
from mmfish.labels.images import MAX_PIXELS, encode_jpeg
from mmfish.progress import progress

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".ts", ".mpg", ".mpeg", ".wmv"}
)
_REMEMBERED = 500  # stills that a new one is compared with
_SHARP_SHARE = 0.7  # of the sharpness that a quarter of the video's stills reach
_BLANK = 3  # grey levels of contrast


class _Frame(NamedTuple):
    number: int
    seconds: float
    frame: av.VideoFrame


def _decoded(path: Path) -> Iterator[_Frame]:
    # A playlist in a video's clothes must not reach the network.
    with av.open(f"file:{path.absolute()}", options={"protocol_whitelist": "file"}) as container:
        if not container.streams.video:
            raise InputError(f"{path}: holds no video stream")
        stream = container.streams.video[0]
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise InputError(f"{path}: its frames have more than {MAX_PIXELS // 10**6} megapixels")
        packets = number = 0
        with progress(None, path.name, total=stream.frames or None, unit="frame") as bar:
            for packet in container.demux(stream):
                packets += packet.size > 0
                for frame in packet.decode():
                    seconds = number / float(stream.guessed_rate or 25) if frame.time is None else frame.time
                    yield _Frame(number, seconds, frame)
                    number += 1
                    bar.update()
        # AVI counts the frames that a recorder dropped, too.
        if packets < stream.frames and container.format.name != "avi":
            raise InputError(f"{path}: is cut short after {number} of its {stream.frames} frames")


def _small_grey(frame: av.VideoFrame) -> np.ndarray:
    scale = min(640 / max(frame.width, frame.height), 1)
    size = max(round(frame.width * scale), 2), max(round(frame.height * scale), 2)
    return frame.reformat(*size, "gray", interpolation="AREA").to_ndarray()


def _write_stills(
    video: Path, folder: Path, name: str, every: float, min_change: float, kept: dict[Path, float]
) -> None:
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    for _, window in groupby(_decoded(video), key=lambda frame: (frame.seconds + 1e-6) // every):
        rated = ((sharpness(grey := _small_grey(frame.frame)), grey, frame) for frame in window)
        rating, grey, best = max(rated, key=lambda entry: entry[0])
        thumbnail = cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA).astype(np.int16)
        if grey.std() < _BLANK or any(np.abs(thumbnail - old).max() < min_change for old in recent):
            continue
        recent.append(thumbnail)
        upright = np.rot90(best.frame.to_ndarray(format="bgr24"), round(best.frame.rotation / 90))
        path = folder / f"{name}_frame{best.number:06}.jpg"
        path.write_bytes(encode_jpeg(np.ascontiguousarray(upright)))
        kept[path] = rating


def take_stills(
    video: Path, folder: Path, name: str, every: float, min_change: float
) -> tuple[int, str | None]:
    """Write the sharpest frame of each ``every`` seconds, unless it is blank, blurred or a repeat.

    A repeat differs from an earlier still by less than ``min_change`` grey levels in every part.

    Returns:
        The number of stills, and what went wrong, if the video could not be read to its end.
    """
    kept: dict[Path, float] = {}
    fault = None
    try:
        _write_stills(video, folder, name, every, min_change, kept)
    except av.FFmpegError as error:
        fault = f"{video}: is not a readable video, or is cut short: {error.strerror}"
    except InputError as error:
        fault = str(error)
    floor = _SHARP_SHARE * np.percentile(list(kept.values()) or [0], 75)
    blurred = [path for path, rating in kept.items() if rating < floor]
    for path in blurred:
        path.unlink()
    return len(kept) - len(blurred), fault
