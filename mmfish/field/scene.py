"""What the picture itself tells: how the camera moves, and whether it shows anything."""

import cv2
import numpy as np

from mmfish.inference.frames import Frame

_THUMBNAIL = (160, 96)
_WINDOW = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)
_CLEAR_PEAK = 0.1  # of the phase correlation; waves alone give less
_DARK, _DARK_SHARE = 20, 0.98  # a clock may be written on a black picture
_SAME_LEVELS = 2  # a frozen picture still changes a little with each key frame


class Scene:
    def __init__(self) -> None:
        self.shift = np.zeros(2)  # of the background since the start, as a share of the frame's sides
        self.is_black = False
        self.still_since = 0.0
        self._last: np.ndarray | None = None
        self._still: np.ndarray | None = None

    def update(self, frame: Frame, has_detections: bool) -> None:
        pixels = frame.pixels() if frame.preview is None else frame.preview
        grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), _THUMBNAIL, interpolation=cv2.INTER_AREA)
        is_dark = np.count_nonzero(grey < _DARK) > _DARK_SHARE * grey.size
        self.is_black = bool(is_dark and (grey.max() < 2 * _DARK or not has_detections))
        if self._still is None or cv2.norm(grey, self._still, cv2.NORM_INF) > _SAME_LEVELS:
            self._still, self.still_since = grey, frame.time_s
        if not self.is_black:
            current = (grey - np.float32(grey.mean())) * _WINDOW
            if self._last is not None:
                step, peak = cv2.phaseCorrelate(self._last, current)
                self.shift = self.shift + np.divide(step, _THUMBNAIL) if peak > _CLEAR_PEAK else self.shift
            self._last = current
