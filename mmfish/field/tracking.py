"""ByteTrack over all classes at once, in coordinates that the camera's motion is taken out of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import supervision
from trackers import BIoU, ByteTrackTracker
from trackers.utils.state_representations import XCYCWHStateEstimator

from mmfish.boxes import iou
from mmfish.inference.detections import Detections

WEAK_SHARE = 0.5  # of the threshold. Weaker detections keep a track going, and start none.
_UNITS = 1000  # to a side of the frame, whose size may change
_FEWEST_HITS = 3
_SAME_OBJECT = 0.75  # IoU of boxes of two classes
_SHRUNKEN = 0.85  # the least share of its length that a box keeps from frame to frame
_FILTER_RATE = 5.0  # the Kalman filter's steps a second; fewer make it smoother


@dataclass(eq=False)
class Track:
    identity: int
    first_frame: int
    first_s: float
    votes: np.ndarray  # each class's summed score
    last_frame: int = 0
    last_s: float = 0.0
    hits: int = 1  # the tracker names a track in its second frame
    is_confirmed: bool = False
    row: int = 0  # in the last detections that it was among
    place: np.ndarray = field(default_factory=lambda: np.zeros(4))  # as shares of the frame, moved with it
    notes: dict[Any, Any] = field(default_factory=dict)  # for its user

    @property
    def label(self) -> int:
        return int(self.votes.argmax())


class _SteadySize(XCYCWHStateEstimator):
    """A box shrinks and stalls as its fish swims behind something. The filter should go on with the fish."""

    def clamp_velocity(self, frame_step: float = 1.0) -> None:
        self.kf.state[6:] = 0

    def bbox_to_measurement(self, bbox: np.ndarray) -> np.ndarray:
        corners, expected = bbox.tolist(), self.kf.state[:4, 0].tolist()
        for axis in (0, 1):
            low, high, middle, length = corners[axis], corners[axis + 2], expected[axis], expected[axis + 2]
            if high - low < _SHRUNKEN * length:  # then only the edge that lies as expected is the fish's own
                is_low = abs(middle - length / 2 - low) < abs(middle + length / 2 - high)
                length *= _SHRUNKEN
                low, high = (low, low + length) if is_low else (high - length, high)
            expected[axis], expected[axis + 2] = (low + high) / 2, high - low
        return np.array(expected)


def _one_class_an_object(found: Detections) -> np.ndarray:
    if len(found) < 2 or (found.labels == found.labels[0]).all():
        return np.arange(len(found))
    rivals = (found.labels[:, None] != found.labels) & (iou(found.boxes[:, None], found.boxes) > _SAME_OBJECT)
    return np.flatnonzero(~np.triu(rivals, 1).any(0))


class Tracker:
    """A track's class is what its detections vote for, so a flicker between classes does not split it.

    Args:
        threshold: Detections of this score start tracks.
        confirm_s: A track is confirmed once it has lasted this long, in three frames or more.
        memory_s: How long a track outlasts its last detection.
        swimming: Whether the fish move by themselves, and so are sought further from where they were.
    """

    def __init__(self, threshold: float, confirm_s: float, memory_s: float, swimming: bool) -> None:
        self.threshold, self.confirm_s, self.memory_s = threshold, confirm_s, memory_s
        self.tracks: dict[int, Track] = {}
        self._time = -np.inf
        self._library = ByteTrackTracker(
            lost_track_buffer=round(30 * memory_s),  # it counts in thirtieths of a second
            frame_rate=_FILTER_RATE,
            track_activation_threshold=threshold,
            high_conf_det_threshold=threshold,
            minimum_iou_threshold=0.1 if swimming else 0.2,
            state_estimator_class=_SteadySize,
            iou=BIoU(0.5 if swimming else 0.3),
        )

    @property
    def is_idle(self) -> bool:
        return not self._library.tracks

    def update(self, found: Detections, shift: np.ndarray) -> tuple[list[Track], list[Track]]:
        """The tracks that these detections continue, and those that have ended."""
        previous, self._time = self._time, max(found.time_s, self._time + 1e-3)  # a file's clock may stumble
        rows = _one_class_an_object(found)
        places = found.boxes / (found.image_size * 2) - np.tile(shift, 2)
        known = supervision.Detections(places[rows] * _UNITS, confidence=found.scores[rows], class_id=rows)
        matched: Any = self._library.update(known, timestamp=self._time)
        seen = []
        for identity, row in zip(matched.tracker_id.tolist(), matched.class_id.tolist(), strict=True):
            if identity < 0:
                continue
            if (track := self.tracks.get(identity)) is None:
                track = Track(identity + 1, found.frame, previous, np.zeros(len(found.classes)))
                self.tracks[identity] = track
            track.last_frame, track.last_s, track.row, track.place = found.frame, self._time, row, places[row]
            track.hits += bool(found.scores[row] >= self.threshold)
            track.votes[found.labels[row]] += found.scores[row]
            track.is_confirmed = (
                track.hits >= _FEWEST_HITS and self._time - track.first_s >= self.confirm_s - 1e-6
            )
            seen.append(track)
        alive = {tracklet.tracker_id for tracklet in self._library.tracks}
        return seen, [self.tracks.pop(identity) for identity in list(self.tracks) if identity not in alive]
