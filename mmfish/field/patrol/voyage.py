"""A patrol from its start to its report."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmfish.errors import InputError
from mmfish.field.folder import claimed, fingerprint
from mmfish.field.patrol.log import FILE, PatrolLog
from mmfish.field.patrol.outbox import Outbox
from mmfish.field.patrol.route import GpsLog
from mmfish.field.patrol.watcher import Watcher
from mmfish.field.tracking import WEAK_SHARE
from mmfish.inference.detector import Detector
from mmfish.inference.frames import Frame
from mmfish.inference.live import LiveSource
from mmfish.inference.sources import file_frames, stated_length
from mmfish.labels.video import recorded_at, stated_seconds
from mmfish.progress import progress

LOG = logging.getLogger(__name__)
_WAIT_FOR_FIX_S = 5.0  # before a live event is sent without a position
_LAST_TRY_S = 5.0


@dataclass
class Patrol:
    detector: Detector  # with its distractors shown
    label: int
    out: Path
    settings: dict[str, Any]  # all that decides the events
    on_fault: Callable[[InputError], None]
    on_event: Callable[[Any], None]
    gps: GpsLog | None = None
    repeat_radius_m: float = 15.0
    webhook: str | None = None
    start_time: float | None = None  # of a single file, in place of what it states

    def _start_of(self, path: Path) -> float | None:
        start = recorded_at(path) if self.start_time is None else self.start_time
        if self.gps and start is None:
            raise InputError(
                f"{path}: does not say when it was recorded, which --gps needs; pass --start-time"
            )
        return start

    def check_clocks(self, source: LiveSource | Sequence[Path]) -> None:
        """A wrong clock would leave every event without a position. Some of many videos may lack one."""
        if self.gps and isinstance(source, LiveSource):
            self.gps.read(time.time())
        elif self.gps and not isinstance(source, LiveSource):
            errors = []
            for path, start in [(path, self._start_of(path)) for path in source]:
                try:
                    return self.gps.require_overlap(
                        str(path), start or 0, stated_seconds(path) or float("inf")
                    )
                except InputError as error:
                    errors.append(error)
            raise errors[0]

    def _located(self, log: PatrolLog, events: list) -> list:
        """For the outbox. A live log gets a few seconds to catch up."""
        own = [
            event for event in events if event["recording"] in self._recordings and event["time"] is not None
        ]
        if not self.gps or not (lacking := [event for event in own if event["boat_latitude"] is None]):
            return events
        try:
            log.locate(lacking, self.gps.read(lacking[0]["time"]), self.repeat_radius_m)
        except InputError as error:  # an alarm without a position is better than none
            LOG.warning("%s", error)
        events = log.events(
            "is_sent = 0 AND events.rowid <= (SELECT rowid FROM events WHERE id = ?)", events[-1]["id"]
        )
        return [
            e
            for e in events
            if e["boat_latitude"] is not None
            or not 0 <= time.time() - (e["time"] or 0) < _WAIT_FOR_FIX_S
            or self._is_ending
        ]

    def _locate_all(self, log: PatrolLog) -> None:
        query = "SELECT id, started_at, (SELECT max(end_s) FROM spans WHERE recording = id) FROM recordings"
        for recording, start, length in log.rows(f"{query} WHERE started_at IS NOT NULL ORDER BY started_at"):
            if self.gps and recording in self._recordings:
                route = self.gps.read(start)
                log.locate(log.events("recording = ?", recording), route, self.repeat_radius_m)
                log.set_route(recording, route.stretch(start, start + (length or 0)))

    def _watch(self, watcher: Watcher, frames: Iterable[Frame], name: str, total: int | None) -> None:
        with closing(
            self.detector.look_at(frames, self.on_fault, self.detector.score_thr * WEAK_SHARE)
        ) as results:
            try:
                for frame, found in progress(results, name, total=total, unit="frame"):
                    watcher.add(frame, found)
            except KeyboardInterrupt:
                watcher.note_progress(now=True)
                raise
        watcher.note_progress(now=True)

    def _watcher(self, log: PatrolLog, recording: str, start_s: float) -> Watcher:
        def announce(event: str) -> None:
            if self._outbox:
                self._outbox.notify()
            self.on_event(log.events("events.id = ?", event)[0])

        return Watcher(log, recording, self.label, self.detector.score_thr, start_s, announce)

    def _watch_file(self, log: PatrolLog, path: Path) -> None:
        try:
            recording = fingerprint(path)
        except OSError as error:
            return self.on_fault(InputError(f"{path}: cannot be read: {error.strerror}"))
        row = log.begin(recording, os.path.abspath(path), self.settings, False, self._start_of(path))
        self._recordings.add(recording)
        if row["is_finished"]:
            return None
        faults: list[InputError] = []
        stride, resume_s = self.settings["stride"], row["resume_s"]
        frames = (
            f for f in file_frames([path], faults.append, stride) if not resume_s or f.time_s > resume_s
        )
        total = None if resume_s else stated_length([path], stride)
        self._watch(self._watcher(log, recording, resume_s), frames, path.name, total)
        log.finish(recording, str(faults[0]) if faults else None)
        return self.on_fault(faults[0]) if faults else None

    def _watch_live(self, log: PatrolLog, source: LiveSource) -> None:
        self._recordings.add(recording := uuid.uuid4().hex[:16])
        log.begin(recording, source.name, self.settings, True, source.started_at)
        watcher = self._watcher(log, recording, 0.0)
        watcher.recall_before(source.name, source.started_at)
        source.on_silence = watcher.add_silence
        try:
            self._watch(watcher, source, source.name, None)
        except KeyboardInterrupt:
            LOG.info("Stopped.")  # which is how a live patrol ends
        log.finish(recording, None)

    def run(self, source: LiveSource | Sequence[Path], on_end: Callable[[PatrolLog], None]) -> None:
        self._recordings: set[str] = set()
        self._outbox: Outbox | None = None
        self._is_ending = False
        with ExitStack() as stack:
            stack.enter_context(claimed(self.out, FILE))
            log = stack.enter_context(closing(PatrolLog(self.out / FILE)))
            if self.webhook:
                self._outbox = Outbox(log.path, self.webhook, self._located)
            try:
                if isinstance(source, LiveSource):
                    self._watch_live(log, source)
                else:
                    for path in source:
                        self._watch_file(log, path)
            except KeyboardInterrupt:
                self._end(log, on_end)
                raise
            self._end(log, on_end)

    def _end(self, log: PatrolLog, on_end: Callable[[PatrolLog], None]) -> None:
        self._is_ending = True
        try:
            self._locate_all(log)
        except InputError as error:
            self.on_fault(error)
        if self._outbox:
            self._outbox.close(_LAST_TRY_S)
        on_end(log)
