"""Copies of the images and videos, with their detections drawn."""

import os
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mmfish.drawing import Mark, marked
from mmfish.files import atomic_file
from mmfish.inference.detections import Detections
from mmfish.inference.frames import Frame
from mmfish.labels.fitting import resized
from mmfish.labels.images import encode_jpeg

_TICK = Fraction(1, 90000)


def with_boxes(pixels: np.ndarray, found: Detections) -> np.ndarray:
    """``pixels`` is the picture at any size."""
    boxes = found.boxes * pixels.shape[1] / found.image_size[0]
    rows = zip(boxes.tolist(), found.labels.tolist(), found.names, found.scores, strict=True)
    return marked(pixels, [Mark(box, label, f"{name} {score:.2f}") for box, label, name, score in rows])


class _Video:
    """H.264 with the source's own times. It is written in fragments, so it plays even after a power cut."""

    def __init__(self, path: Path, first: Frame) -> None:
        import av

        self.source, self._start, self._last = first.source, first.time_s, -1
        fragments = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
        self._file: Any = av.open(f"file:{path.absolute()}", "w", "mp4", options=fragments)
        self._stream = self._file.add_stream("libx264", options={"preset": "veryfast", "g": "60", "bf": "0"})
        self._size = tuple(max(side - side % 2, 2) for side in first.size)
        self._stream.width, self._stream.height = self._size
        self._stream.pix_fmt, self._stream.codec_context.time_base = "yuv420p", _TICK
        self._stream.codec_context.colorspace = 6  # BT.601, as PyAV converts; a browser would guess by size

    def add(self, pixels: np.ndarray, time_s: float) -> None:
        import av

        frame = av.VideoFrame.from_ndarray(resized(pixels, self._size), format="bgr24")  # type: ignore[arg-type]
        self._last = max(round((time_s - self._start) / _TICK), self._last + 1)
        frame.pts, frame.time_base = self._last, _TICK
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file:
            self._file.mux(self._stream.encode())


class DrawnFiles:
    """They keep their places below ``root``. A live source has none."""

    def __init__(self, folder: Path, root: str | None) -> None:
        self.folder, self.root = folder, root
        self._video: _Video | None = None

    def _new_path(self, source: str, suffix: str) -> Path:
        path = self.folder / (os.path.relpath(source, self.root) if self.root else "live")
        path.parent.mkdir(parents=True, exist_ok=True)
        names = (f"{path.stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
        return next(free for name in names if not (free := path.with_name(name)).exists())

    def add(self, frame: Frame, found: Detections) -> None:
        pixels = with_boxes(frame.pixels(), found)
        if self._video and self._video.source != frame.source:
            self.close()
        if frame.is_video:
            self._video = self._video or _Video(self._new_path(frame.source, ".mp4"), frame)
            self._video.add(pixels, frame.time_s)
        else:
            with atomic_file(self._new_path(frame.source, ".jpg")) as file:
                file.write(encode_jpeg(pixels))

    def close(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()
