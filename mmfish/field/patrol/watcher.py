"""From one recording's detections to its events."""

import json
import re
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmfish.boxes import area, centre, iou, share_of_smaller
from mmfish.errors import InputError
from mmfish.field.coverage import Coverage
from mmfish.field.patrol.log import PatrolLog
from mmfish.field.scene import Scene
from mmfish.field.tracking import Track, Tracker
from mmfish.inference.detections import Detections
from mmfish.inference.drawn import with_boxes
from mmfish.inference.frames import Frame
from mmfish.labels.images import encode_jpeg, resize
from mmfish.labels.types import fold

_CONFIRM_S, _MEMORY_S = 0.5, 3.0
_MAJORITY = 0.6  # of a track's votes. A branch that is taken for a dead fish now and then has less.
_RECALL_S = 5.0  # of watching, in which a new track at a lost fish's place is that fish
_RESTART_S = 60.0  # the same, across a restart or an outage
_NEAR, _SEEN_TOGETHER = 1.5, 4  # in the fish's lengths, and in frames
_BETTER = 0.02  # in score, for a new picture
_NOTE_EVERY_S = 1.0


def watched_label(name: str, classes: Sequence[str], distractors: Sequence[str], model: str) -> int:
    """Letter case and separators do not matter."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]+", "", fold(text))

    matches = [name] if name in classes else [each for each in classes if plain(each) == plain(name)]
    if len(matches) != 1:
        how_many = "more than one class" if matches else "no class"
        raise InputError(
            f"{model}: has {how_many} like '{name}'; name one with --class: {', '.join(classes)}"
        )
    if matches[0] in distractors:
        raise InputError(f"{model}: '{matches[0]}' is a distractor class, and those raise no events")
    return classes.index(matches[0])


def _close_up(frame: Frame, fish: Detections) -> bytes:
    pixels, box = frame.pixels(), fish.boxes[0]
    reach = max(1.5 * (box[2:] - box[:2]).max(), 120) * np.array([4 / 3, 1])
    sides = np.minimum(2 * reach, fish.image_size).astype(int)
    x, y = (centre(box) - sides / 2).clip(0, fish.image_size - sides).astype(int)
    inside = replace(fish, boxes=fish.boxes - (x, y, x, y), image_size=tuple(sides))
    return encode_jpeg(with_boxes(resize(pixels[y : y + sides[1], x : x + sides[0]], 480), inside))


@dataclass
class _Sighting:
    event: str
    score: float
    place: np.ndarray
    watched_s: float  # when it was last seen, by a clock that stops while nothing is watched
    time_s: float
    is_whole: bool = False  # whether its picture shows it clear of the frame's edge
    length: float = 0.0  # the most that was seen of it


class Watcher:
    def __init__(
        self,
        log: PatrolLog,
        recording: str,
        label: int,
        threshold: float,
        start_s: float = 0.0,
        on_event: Callable[[str], None] = lambda event: None,
    ) -> None:
        self.log, self.recording, self.label, self.threshold = log, recording, label, threshold
        self.on_event, self.coverage = on_event, Coverage(notices_freezing=True, start_s=start_s)
        self._scene, self._tracker = Scene(), Tracker(threshold, _CONFIRM_S, _MEMORY_S, swimming=False)
        self._sightings: dict[str, _Sighting] = {}
        self._last_seen: dict[str, tuple[float, str]] = {}
        self._resume_s, self._noted_at, self._watched_s, self._last_s = (
            start_s,
            time.monotonic(),
            0.0,
            start_s,
        )
        # A file is watched again from a moment without tracks, and so meets some of its events again.
        self._stored = log.events("recording = ? AND confirmed_s >= ?", recording, start_s)

    def recall_before(self, source: str, now: float) -> None:
        """A fish that a live camera showed until a restart is not a new one."""
        for event in self.log.events("source = ? AND started_at + last_s > ?", source, now - _RESTART_S):
            place, time_s = (
                np.array(json.loads(event["last_box"])),
                event["started_at"] + event["last_s"] - now,
            )
            self._sightings[event["id"]] = _Sighting(event["id"], np.inf, place, 0.0, time_s, True)

    def add_silence(self, time_s: float) -> None:
        self.coverage.add_silence(time_s)
        self.note_progress()

    def add(self, frame: Frame, found: Detections) -> None:
        """``found`` holds all classes, and weaker detections too."""
        self._scene.update(frame, found[found.scores >= self.threshold])
        self.coverage.add_frame(found.time_s, self._scene)
        if not self._scene.is_black:
            self._watched_s += min(max(found.time_s - self._last_s, 0), 1)
            self._follow(self._tracker.update(found, self._scene.shift)[0], frame, found)
        self._last_s = found.time_s
        if self._tracker.is_idle and not self._sightings:
            self._resume_s = found.time_s
        self.note_progress()

    def _follow(self, seen: list[Track], frame: Frame, found: Detections) -> None:
        for track in sorted(seen, key=lambda track: "sighting" not in track.notes):
            is_clear = found.labels[track.row] == self.label and found.scores[track.row] >= self.threshold
            if "sighting" not in track.notes:
                self._note_company(track, found.time_s, is_clear)
                if not (
                    is_clear
                    and track.is_confirmed
                    and track.votes[self.label] > _MAJORITY * track.votes.sum()
                ):
                    continue
                if not (sighting := self._sighting_of(track, frame, found[track.row])):
                    continue
                track.notes["sighting"] = sighting
            sighting = self._sightings[track.notes["sighting"].event] = track.notes["sighting"]
            sighting.place, sighting.watched_s, sighting.time_s = track.place, self._watched_s, found.time_s
            sighting.length = max(sighting.length, _length(track.place))
            if np.isfinite(sighting.score):  # else it belongs to an earlier recording
                self._last_seen[sighting.event] = found.time_s, _shares(found[track.row])
            if is_clear:
                self._improve(sighting, frame, found[track.row])
        self._sightings = {
            event: sighting
            for event, sighting in self._sightings.items()
            if self._watched_s - sighting.watched_s < _RECALL_S
            and found.time_s - sighting.time_s < _RESTART_S
        }

    def _note_company(self, track: Track, time_s: float, is_clear: bool) -> None:
        """Two fish that were in view together, side by side, are not one."""
        for event, sighting in self._sightings.items():
            if is_clear and sighting.time_s == time_s and not share_of_smaller(sighting.place, track.place):
                track.notes[event] = track.notes.get(event, 0) + 1

    def _sighting_of(self, track: Track, frame: Frame, fish: Detections) -> _Sighting | None:
        """None for a second box on a fish that has its event."""
        lost = []
        for sighting in self._sightings.values():
            if sighting.time_s == fish.time_s and share_of_smaller(sighting.place, track.place) > 0.6:
                return None
            reach = max(sighting.length, _length(sighting.place), _length(track.place))
            distance = np.linalg.norm(centre(sighting.place) - centre(track.place)) / reach
            is_another = (
                sighting.time_s == fish.time_s or track.notes.get(sighting.event, 0) >= _SEEN_TOGETHER
            )
            if distance < _NEAR and not is_another:
                lost.append((distance, sighting))
        if lost:
            return min(lost, key=lambda entry: entry[0])[1]
        shares = _shares(fish)
        for event in self._stored:
            overlap = iou(np.array(json.loads(event["confirmed_box"])), np.array(json.loads(shares)))
            if abs(event["confirmed_s"] - fish.time_s) < 1 and overlap > 0.3:
                self._stored.remove(event)
                return _Sighting(
                    event["id"], event["score"], track.place, 0, 0, _is_whole(json.loads(event["box"]), fish)
                )
        name = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.recording} {self.label} {fish.frame} {shares}"))
        times = {
            "confirmed_s": fish.time_s,
            "confirmed_box": shares,
            "last_s": fish.time_s,
            "last_box": shares,
        }
        about = {"id": name, "recording": self.recording, "class": fish.names[0]}
        self.log.add_event(about | times | _best(fish), _close_up(frame, fish))
        self.on_event(name)
        return _Sighting(name, float(fish.scores[0]), track.place, 0, 0, _is_whole(fish.boxes[0], fish))

    def _improve(self, sighting: _Sighting, frame: Frame, fish: Detections) -> None:
        is_whole, score = _is_whole(fish.boxes[0], fish), float(fish.scores[0])
        if (is_whole, score) > (sighting.is_whole, sighting.score + _BETTER):
            sighting.is_whole, sighting.score = is_whole, score
            self.log.improve_event(sighting.event, _best(fish), _close_up(frame, fish))

    def note_progress(self, now: bool = False) -> None:
        if now or time.monotonic() - self._noted_at >= _NOTE_EVERY_S:
            self.log.note_progress(self.recording, self._resume_s, self.coverage.spans, self._last_seen)
            del self.coverage.spans[:-1]
            self._last_seen, self._noted_at = {}, time.monotonic()


def _length(place: np.ndarray) -> float:
    return float(np.sqrt(area(place)))


def _is_whole(box: Sequence[float], fish: Detections) -> bool:
    return bool(min(box[0], box[1], fish.image_size[0] - box[2], fish.image_size[1] - box[3]) > 2)


def _shares(fish: Detections) -> str:
    return json.dumps((fish.boxes[0] / (fish.image_size * 2)).round(4).tolist())


def _best(fish: Detections) -> dict[str, Any]:
    box = json.dumps(fish.boxes[0].astype(float).round(1).tolist())
    return {
        "frame": fish.frame,
        "time_s": round(fish.time_s, 3),
        "score": round(float(fish.scores[0]), 4),
        "box": box,
    }
