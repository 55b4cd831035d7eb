"""From one video's detections to its counts."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mmfish.field.counting.curve import Curve
from mmfish.field.counting.regions import Line, Region, is_in_zone
from mmfish.field.coverage import WATCHED, Coverage
from mmfish.field.scene import Scene
from mmfish.field.tracking import Track, Tracker
from mmfish.inference.detections import Detections
from mmfish.inference.frames import Frame
from mmfish.inference.outputs import HEADER, detection_rows

_CONFIRM_S, _MEMORY_S = 0.2, 1.0
_BRIDGED_S = 0.15  # a fish that the model misses for no longer was there all the same
_WAIT_S, _MOST_WAITING = 0.5, 32  # a frame is counted once the next ones have confirmed its tracks
# Each table's file and header. MOT has none.
TABLES = {
    "detections.csv": HEADER,
    "counts.csv": ("frame", "time_s", "class", "raw", "confirmed"),
    "tracks.csv": ("track", "class", "first_frame", "last_frame", "first_s", "last_s"),
    "crossings.csv": ("frame", "time_s", "line", "direction", "track", "class"),
    "zones.csv": ("frame", "time_s", "zone", "class", "count"),
    "mot.txt": (),
}


class Peak(NamedTuple):
    most: int
    frame: Frame
    found: Detections

    def described(self) -> dict[str, Any]:
        return {"count": self.most, "frame": self.found.frame, "time_s": round(self.found.time_s, 3)}


class _Waiting(NamedTuple):
    frame: Frame
    raw: Detections
    present: dict[Track, tuple[np.ndarray, float]]  # with its box and score


class FishCounter:
    """``write`` is given a name from ``TABLES`` and rows for it. ``shown`` are the labels to count."""

    def __init__(
        self,
        classes: Sequence[str],
        shown: Sequence[int],
        threshold: float,
        write: Callable[[str, list], None],
        lines: Sequence[Region] = (),
        zones: Sequence[Region] = (),
    ) -> None:
        self.classes, self.shown, self.threshold, self._write = classes, list(shown), threshold, write
        self.line_regions, self.zones = list(lines), list(zones)
        self.frames, self.curve = 0, Curve(len(classes))
        self.coverage = Coverage(notices_freezing=False)
        self.peaks: dict[tuple[str, int], Peak] = {}
        self._lines: list[Line] | None = None
        self._scene, self._tracker = Scene(), Tracker(threshold, _CONFIRM_S, _MEMORY_S, swimming=True)
        self._waiting: deque[_Waiting] = deque()
        self._sums, self._last_s = {kind: np.zeros(len(classes)) for kind in ("raw", "confirmed")}, 0.0
        self._totals: Counter[tuple] = Counter()
        self._zone_seconds: dict[tuple, float] = defaultdict(float)

    def add(self, frame: Frame, found: Detections) -> None:
        """``found`` may hold weaker detections, and distractors, which help the tracker."""
        if self._lines is None:
            self.line_regions = [line.as_shares(found.image_size, frame.source) for line in self.line_regions]
            self.zones = [zone.as_shares(found.image_size, frame.source) for zone in self.zones]
            self._lines = [Line(line, found.image_size) for line in self.line_regions]
        counts = (found.scores >= self.threshold) & np.isin(found.labels, self.shown)
        self._scene.update(frame, found[found.scores >= self.threshold])
        self.coverage.add_frame(found.time_s, self._scene)
        if self._scene.is_black:
            return
        seen, ended = self._tracker.update(found, self._scene.shift)
        self._end(ended)
        shares = (found.boxes / (found.image_size * 2)).tolist()
        self._note_crossings(seen, shares, found)
        confirmed = [track for track in seen if track.is_confirmed and track.label in self.shown]
        self._note_zones(confirmed, shares, found)
        self._write_mot(confirmed, found)
        self._note_presence(seen, _Waiting(frame, found[counts], {}), found)
        self.frames, self._last_s = self.frames + 1, found.time_s

    def _note_peaks(self, kind: str, frame: Frame, found: Detections) -> np.ndarray:
        counts = np.bincount(found.labels, minlength=len(self.classes))
        for label in np.flatnonzero(counts).tolist():
            most = int(counts[label])
            if kind == "confirmed":  # never more than were detected at once
                most = min(most, self.peaks.get(("raw", label), (0,))[0])
            if most > self.peaks.get((kind, label), (0,))[0]:
                self.peaks[kind, label] = Peak(most, frame, found[found.labels == label][:most])
        self._sums[kind] += counts
        return counts

    def _note_presence(self, seen: list[Track], newest: _Waiting, found: Detections) -> None:
        self.curve.add(found.time_s, self._note_peaks("raw", newest.frame, newest.raw))
        self._write("detections.csv", detection_rows(newest.raw))
        for track in seen:
            newest.present[track] = sighting = found.boxes[track.row], found.scores[track.row]
            since = track.notes.get("seen_s", track.first_s - 1e-6)
            track.notes["seen_s"] = found.time_s
            if since < self._last_s <= since + _BRIDGED_S:
                for earlier in self._waiting:
                    if earlier.raw.time_s > since:
                        earlier.present[track] = sighting
        self._waiting.append(newest)
        is_due = found.time_s - self._waiting[0].raw.time_s > _WAIT_S and len(self._waiting) > 3
        if is_due or len(self._waiting) > _MOST_WAITING:
            self._count(self._waiting.popleft())

    def _count(self, waiting: _Waiting) -> None:
        frame, raw, present = waiting
        tracks = [track for track in present if track.is_confirmed and track.label in self.shown]
        boxes, scores = (np.array([present[track][part] for track in tracks]) for part in (0, 1))
        labels = np.array([track.label for track in tracks], int)
        confirmed = self._note_peaks(
            "confirmed", frame, replace(raw, boxes=boxes.reshape(-1, 4), scores=scores, labels=labels)
        )
        counts, when = np.bincount(raw.labels, minlength=len(self.classes)), (raw.frame, round(raw.time_s, 3))
        self._write("counts.csv", [(*when, self.classes[at], counts[at], confirmed[at]) for at in self.shown])

    def _write_mot(self, tracks: list[Track], found: Detections) -> None:
        boxes, scores = found.boxes.astype(float), found.scores.astype(float).round(4).tolist()
        boxes = (
            np.hstack([boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2]]).round(2).tolist()
        )  # MOT counts from 1
        self._write(
            "mot.txt",
            [(found.frame + 1, t.identity, *boxes[t.row], scores[t.row], -1, -1, -1) for t in tracks],
        )

    def _note_crossings(self, tracks: list[Track], shares: list, found: Detections) -> None:
        for track in tracks if self._lines else ():
            waiting = track.notes.setdefault("crossings", [])
            for line in self._lines or ():
                if direction := line.crossing(shares[track.row], track.notes):
                    waiting.append((found.frame, round(found.time_s, 3), line.name, direction))
            if waiting and track.is_confirmed:
                if track.label in self.shown:
                    self._totals.update(("crossings", *row[2:], track.label) for row in waiting)
                    self._write(
                        "crossings.csv",
                        [(*row, track.identity, self.classes[track.label]) for row in waiting],
                    )
                waiting.clear()

    def _note_zones(self, tracks: list[Track], shares: list, found: Detections) -> None:
        for zone in self.zones:
            present: Counter[int] = Counter()
            for track in tracks:
                x1, y1, x2, y2 = shares[track.row]
                if is_in_zone(zone, ((x1 + x2) / 2, (y1 + y2) / 2)):
                    present[track.label] += 1
                    track.notes.setdefault("zones", set()).add(zone.name)
            for label, count in present.items():
                self._totals["most", zone.name, label] = max(self._totals["most", zone.name, label], count)
                self._totals["sum", zone.name, label] += count
                if self.coverage.spans and self.coverage.spans[-1].start_s <= self._last_s:
                    self._zone_seconds[zone.name, label] += max(found.time_s - self._last_s, 0)
            when = found.frame, round(found.time_s, 3)
            self._write(
                "zones.csv", [(*when, zone.name, self.classes[label], present[label]) for label in self.shown]
            )

    def _end(self, tracks: Sequence[Track]) -> None:
        for track in tracks:
            if track.is_confirmed and track.label in self.shown:
                self._totals.update(
                    ("tracks", zone, track.label) for zone in (None, *track.notes.get("zones", ()))
                )
                span = track.first_frame, track.last_frame, round(track.first_s, 3), round(track.last_s, 3)
                self._write("tracks.csv", [(track.identity, self.classes[track.label], *span)])

    def _of_class(self, label: int) -> dict[str, Any]:
        def peak(kind: str) -> dict[str, Any]:
            found = self.peaks.get((kind, label))
            return found.described() if found else {"count": 0, "frame": None, "time_s": None}

        totals = self._totals
        return {
            "max_n_raw": peak("raw"),
            "max_n_confirmed": peak("confirmed"),
            "mean_count_raw": self._sums["raw"][label] / self.frames,
            "mean_count_confirmed": self._sums["confirmed"][label] / self.frames,
            "tracks": totals["tracks", None, label],
            "crossings": {
                line.name: {way: totals["crossings", line.name, way, label] for way in line.directions}
                for line in self._lines or ()
            },
            "zones": {
                zone.name: {
                    "max_n": totals["most", zone.name, label],
                    "mean_count": totals["sum", zone.name, label] / self.frames,
                    "occupied_s": round(self._zone_seconds[zone.name, label], 3),
                    "tracks": totals["tracks", zone.name, label],
                }
                for zone in self.zones
            },
        }

    def finish(self) -> dict[str, Any]:
        """A video that showed nothing has no classes: it did not show zero fish."""
        while self._waiting:
            self._count(self._waiting.popleft())
        self._end(list(self._tracker.tracks.values()))
        self._tracker.tracks.clear()
        return {
            "frames": self.frames,
            "duration_s": round(self.coverage.end_s, 3),
            "not_watched": [span._asdict() for span in self.coverage.spans if span.state != WATCHED],
            "classes": {self.classes[label]: self._of_class(label) for label in self.shown if self.frames},
        }
