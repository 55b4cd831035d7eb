"""Cameras and network streams: always the newest frame, and a new connection after each loss."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2

from mmfish.errors import InputError
from mmfish.inference.frames import Frame

LOG = logging.getLogger(__name__)
_ADDRESS = re.compile(r"(rtsps?|rtmps?|https?|udp|tcp|srt)://", re.IGNORECASE)
_WEBCAM = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
# Some cameras take their password in the path, as in /user=admin_password=secret_channel=1.
_SECRET = re.compile(r"((?:pass\w*?|pwd|pw|token|key|secret|auth\w*?|sig\w*?)=)[^&]*", re.IGNORECASE)
# Up to the last @, unless that lies in a query.
_USER = re.compile(r"^(?![\w.-]+(?::\d+)?/[^@]*\?[^@]*=).*@", re.DOTALL)
_TIMEOUT_SECONDS, _RETRY_SECONDS, _TICK_SECONDS = 5.0, 1.0, 0.5


def is_address(source: str) -> bool:
    return _ADDRESS.match(source) is not None


def is_webcam(source: str) -> bool:
    return _WEBCAM.fullmatch(source) is not None


def redacted(address: str) -> str:
    """Without user and password, which may themselves hold ``@`` and ``/``."""
    scheme, separator, rest = address.partition("://")
    return scheme + separator + _SECRET.sub(r"\1***", _USER.sub("", rest))


def _webcam_pictures(index: int, name: str) -> Iterator[Any]:
    camera = cv2.VideoCapture(index)
    try:
        while (picture := camera.read()[1]) is not None:
            yield picture
    finally:
        camera.release()
    raise InputError(f"{name}: gives no picture; is it connected, and free?")


def _stream_pictures(address: str, name: str) -> Iterator[Any]:
    import av

    from mmfish.labels.video import picture_stream

    scheme, _, rest = address.partition("://")
    # Over UDP, lost packets smear the picture.
    options = {"rtsp_transport": "tcp", "analyzeduration": "1000000"}
    try:
        with av.open(f"{scheme.lower()}://{rest}", options=options, timeout=_TIMEOUT_SECONDS) as container:
            stream = picture_stream(container, name)
            if scheme.lower().startswith("http") and container.duration:
                raise InputError(f"{name}: is a recording, not a live stream; download it first")
            for packet in container.demux(stream):
                try:
                    yield from packet.decode()
                except av.InvalidDataError:  # as before the first key frame
                    continue
    except av.FFmpegError as error:
        cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        raise InputError(f"{name}: cannot be read: {cause}") from None  # PyAV's error holds the password
    raise InputError(f"{name}: has ended")


class LiveSource:
    """Iterating gives frames without end. Their times count from the start, and their numbers count drops.

    Args:
        source: A webcam's number, or an address such as ``rtsp://...``.
        seconds: When to stop, if ever.
        patient: Whether to keep trying even if the first connection fails.
    """

    def __init__(self, source: str, seconds: float | None = None, patient: bool = False) -> None:
        webcam = _WEBCAM.fullmatch(source)
        self.name = f"webcam {webcam[1]}" if webcam else redacted(source)
        self._connect: Callable[[], Iterator[Any]] = lambda: (
            _webcam_pictures(int(webcam[1]), self.name) if webcam else _stream_pictures(source, self.name)
        )
        self.seconds, self.patient = seconds, patient
        self.on_silence: Callable[[float], None] = lambda time_s: None  # while no frame comes
        self.received = self.dropped = 0
        self.gaps: list[list[float]] = []  # from when to when the source was lost
        self.started_at = time.time()
        self._start = time.monotonic()
        self._newest: Frame | None = None
        self._failure: BaseException | None = None
        self._news = threading.Condition()

    def now(self) -> float:
        return time.monotonic() - self._start

    def _receive(self, stop: threading.Event) -> None:
        last_seen, is_lost = 0.0, False
        while not stop.is_set():
            try:
                for picture in self._connect():
                    if stop.is_set():
                        return
                    last_seen = self.now()
                    if is_lost:
                        self.gaps[-1][1], is_lost = last_seen, False
                        LOG.warning("%s: is back", self.name)
                    with self._news:
                        self.dropped += self._newest is not None
                        self._newest = Frame(picture, self.name, self.received, last_seen, is_video=True)
                        self.received += 1
                        self._news.notify()
            except Exception as error:
                if not isinstance(error, InputError) or not (self.received or self.patient):
                    self._failure = error
                    return
                if not is_lost:
                    self.gaps.append([last_seen, last_seen])
                    LOG.warning("%s. Trying again.", str(error).rstrip(".?"))
                self.gaps[-1][1], is_lost = self.now(), True
            stop.wait(_RETRY_SECONDS)

    def __iter__(self) -> Iterator[Frame]:
        stop, deadline = threading.Event(), self.now() + (self.seconds or math.inf)
        receiver = threading.Thread(target=self._receive, args=(stop,), daemon=True)
        receiver.start()
        try:
            while self.now() < deadline:
                with self._news:
                    self._news.wait_for(lambda: self._newest is not None, _TICK_SECONDS)
                    frame, self._newest = self._newest, None
                if self._failure:
                    raise self._failure
                if frame:
                    yield frame
                else:
                    self.on_silence(self.now())
            if not (self.received or self.patient):
                raise InputError(f"{self.name}: gave no picture in {self.seconds:g} s")
        finally:
            stop.set()
            receiver.join(1)
