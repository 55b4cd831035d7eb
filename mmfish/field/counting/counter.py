"""From one video's detections to its counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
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

_CONFIRM_S, _MEMORY_S = 0.2, 1.5
# Each table's file and header. MOT has none.
TABLES = {
    "detections.csv": HEADER,
    "counts.csv": ("frame", "time_s", "class", "count", "confirmed"),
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
        self._scene, self._tracker = Scene(), Tracker(threshold, _CONFIRM_S, _MEMORY_S)
        self._sums, self._last_s = np.zeros(len(classes)), 0.0
        self._totals: Counter[tuple] = Counter()
        self._zone_seconds: dict[tuple, float] = defaultdict(float)

    def add(self, frame: Frame, found: Detections) -> None:
        """``found`` may hold weaker detections, and distractors, which help the tracker."""
        if self._lines is None:
            self.line_regions = [line.as_shares(found.image_size, frame.source) for line in self.line_regions]
            self.zones = [zone.as_shares(found.image_size, frame.source) for zone in self.zones]
            self._lines = [Line(line, found.image_size) for line in self.line_regions]
        counts = (found.scores >= self.threshold) & np.isin(found.labels, self.shown)
        self._scene.update(frame, bool(counts.any()))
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
        self._note_counts(frame, found[counts], found[sorted(t.row for t in confirmed if counts[t.row])])
        self.frames, self._last_s = self.frames + 1, found.time_s

    def _note_counts(self, frame: Frame, raw: Detections, confirmed: Detections) -> None:
        counts = {}
        for kind, found in (("raw", raw), ("confirmed", confirmed)):
            counts[kind] = np.bincount(found.labels, minlength=len(self.classes))
            for label in self.shown:
                if counts[kind][label] > self.peaks.get((kind, label), (0,))[0]:
                    self.peaks[kind, label] = Peak(
                        int(counts[kind][label]), frame, found[found.labels == label]
                    )
        self._sums += counts["raw"]
        self.curve.add(raw.time_s, counts["raw"])
        when = raw.frame, round(raw.time_s, 3)
        rows = [
            (*when, self.classes[label], *(each[label] for each in counts.values())) for label in self.shown
        ]
        self._write("counts.csv", rows)
        self._write("detections.csv", detection_rows(raw))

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
            "mean_count": self._sums[label] / self.frames,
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
        self._end(list(self._tracker.tracks.values()))
        self._tracker.tracks.clear()
        return {
            "frames": self.frames,
            "duration_s": round(self.coverage.end_s, 3),
            "not_watched": [span._asdict() for span in self.coverage.spans if span.state != WATCHED],
            "classes": {self.classes[label]: self._of_class(label) for label in self.shown if self.frames},
        }
