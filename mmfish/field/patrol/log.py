"""A patrol's SQLite file. docs/field.md describes the format."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmfish.errors import InputError
from mmfish.field.coverage import Span
from mmfish.field.patrol.route import METRES_A_DEGREE, Route, wrapped
from mmfish.field.patrol.times import iso

FILE, FORMAT = "patrol.sqlite", 1
_APPLICATION_ID = int.from_bytes(b"fish", "big")
_LATER_PASS_S = 30  # fish that were in view at nearly the same time are different fish
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE recordings (
    id TEXT PRIMARY KEY, source TEXT NOT NULL, settings TEXT NOT NULL, is_live INTEGER NOT NULL,
    started_at REAL, resume_s REAL NOT NULL DEFAULT 0, is_finished INTEGER NOT NULL DEFAULT 0, fault TEXT
);
CREATE TABLE events (
    id TEXT PRIMARY KEY, recording TEXT NOT NULL REFERENCES recordings, class TEXT NOT NULL,
    confirmed_s REAL NOT NULL, confirmed_box TEXT NOT NULL, last_s REAL NOT NULL, last_box TEXT NOT NULL,
    frame INTEGER NOT NULL, time_s REAL NOT NULL, score REAL NOT NULL, box TEXT NOT NULL,
    boat_latitude REAL, boat_longitude REAL, possible_repeat_of TEXT, is_sent INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX events_by_time ON events (recording, confirmed_s);
CREATE INDEX events_by_latitude ON events (boat_latitude);
CREATE INDEX outbox ON events (is_sent);
CREATE TABLE pictures (event TEXT PRIMARY KEY REFERENCES events, jpeg BLOB NOT NULL);
CREATE TABLE spans (
    recording TEXT NOT NULL REFERENCES recordings, start_s REAL NOT NULL, end_s REAL NOT NULL,
    state TEXT NOT NULL, PRIMARY KEY (recording, start_s)
);
CREATE TABLE route (
    recording TEXT NOT NULL REFERENCES recordings, time REAL, latitude REAL, longitude REAL, part INTEGER
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_EVENTS = """
SELECT events.*, source, started_at, started_at + time_s AS time
FROM events JOIN recordings ON recordings.id = recording
"""


def public(event: sqlite3.Row) -> dict[str, Any]:
    """As the exports and the webhook give it."""
    head = {"id": event["id"], "class": event["class"], "time": iso(event["time"])}
    names = ("source", "frame", "time_s", "score", "boat_latitude", "boat_longitude", "possible_repeat_of")
    box = dict(zip(("x1", "y1", "x2", "y2"), json.loads(event["box"]), strict=True))
    return head | {name: event[name] for name in names} | box


class PatrolLog:
    """One for each thread. Every change is on the disk when its method returns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._faults():
            self._db = sqlite3.connect(path, timeout=60)
            self._db.row_factory = sqlite3.Row
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA trusted_schema = OFF")
            kind, version, tables = (
                self._db.execute(query).fetchone()[0]
                for query in (
                    "PRAGMA application_id",
                    "PRAGMA user_version",
                    "SELECT count(*) FROM sqlite_master",
                )
            )
            if not tables:
                self._db.executescript(_SCHEMA)
            elif kind != _APPLICATION_ID:
                raise InputError(f"{path}: is not a patrol log")
            elif version > FORMAT:
                raise InputError(f"{path}: was written by a newer mmfish; upgrade")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: {error}. What was stored before is kept.") from error

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._faults(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._faults():
            return self._db.execute(query, values).fetchall()

    def events(self, condition: str = "1", *values: Any) -> list[sqlite3.Row]:
        return self.rows(f"{_EVENTS} WHERE {condition} ORDER BY events.rowid", *values)

    def picture(self, event: str) -> bytes:
        return self.rows("SELECT jpeg FROM pictures WHERE event = ?", event)[0][0]

    def begin(
        self, recording: str, source: str, settings: dict, is_live: bool, started_at: float | None
    ) -> sqlite3.Row:
        """A new recording, or an earlier one that is taken back to where it can go on from."""
        source = source.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
        with self._changing() as db:
            values = (recording, source, json.dumps(settings), is_live)
            db.execute(
                "INSERT OR IGNORE INTO recordings (id, source, settings, is_live) VALUES (?, ?, ?, ?)", values
            )
            row = db.execute("SELECT * FROM recordings WHERE id = ?", [recording]).fetchone()
            earlier = json.loads(row["settings"])
            if differing := [
                name for name in settings if earlier.get(name) != settings[name] and name != "model_name"
            ]:
                raise InputError(
                    f"{self.path}: holds {source} with another {differing[0]}; name a new folder"
                )
            db.execute(
                "UPDATE recordings SET started_at = coalesce(?, started_at) WHERE id = ?",
                (started_at, recording),
            )
            if not row["is_finished"]:
                place = (recording, row["resume_s"])
                db.execute("DELETE FROM spans WHERE recording = ?1 AND start_s >= ?2", place)
                db.execute("UPDATE spans SET end_s = min(end_s, ?2) WHERE recording = ?1", place)
        return row

    def add_event(self, event: dict[str, Any], jpeg: bytes) -> None:
        with self._changing() as db:
            db.execute(
                f"INSERT INTO events ({', '.join(event)}) VALUES ({', '.join('?' * len(event))})",
                [*event.values()],
            )
            db.execute("INSERT INTO pictures VALUES (?, ?)", (event["id"], jpeg))

    def improve_event(self, event: str, best: dict[str, Any], jpeg: bytes) -> None:
        with self._changing() as db:
            db.execute(
                f"UPDATE events SET {', '.join(f'{name} = ?' for name in best)} WHERE id = ?",
                [*best.values(), event],
            )
            db.execute("UPDATE pictures SET jpeg = ? WHERE event = ?", (jpeg, event))

    def note_progress(
        self, recording: str, resume_s: float, spans: Sequence[Span], last_seen: dict[str, tuple[float, str]]
    ) -> None:
        """``spans`` take the place of those from their start on."""
        with self._changing() as db:
            db.execute("UPDATE recordings SET resume_s = ? WHERE id = ?", (resume_s, recording))
            if spans:
                db.execute(
                    "DELETE FROM spans WHERE recording = ? AND start_s >= ?", (recording, spans[0].start_s)
                )
            db.executemany("INSERT INTO spans VALUES (?, ?, ?, ?)", [(recording, *span) for span in spans])
            rows = [(*seen, event) for event, seen in last_seen.items()]
            db.executemany("UPDATE events SET last_s = ?, last_box = ? WHERE id = ?", rows)

    def finish(self, recording: str, fault: str | None) -> None:
        text = fault and fault.encode(errors="backslashreplace").decode()
        with self._changing() as db:
            db.execute(
                "UPDATE recordings SET is_finished = ?, fault = ? WHERE id = ?", (not fault, text, recording)
            )

    def mark_sent(self, event: str) -> None:
        with self._changing() as db:
            db.execute("UPDATE events SET is_sent = 1 WHERE id = ?", [event])

    def _earlier_nearby(
        self, event: sqlite3.Row, position: tuple[float, float], radius_m: float
    ) -> str | None:
        reach, (latitude, longitude) = radius_m / METRES_A_DEGREE, position
        condition = "boat_latitude BETWEEN ? AND ? AND started_at + last_s < ?"
        before = event["started_at"] + event["confirmed_s"] - _LATER_PASS_S

        def distance(other: sqlite3.Row) -> float:
            east = wrapped(other["boat_longitude"] - longitude) * math.cos(math.radians(latitude))
            return math.hypot(other["boat_latitude"] - latitude, east)

        nearest = min(
            self.events(condition, latitude - reach, latitude + reach, before), key=distance, default=None
        )
        return nearest["id"] if nearest and distance(nearest) <= reach else None

    def locate(self, events: Sequence[sqlite3.Row], route: Route, radius_m: float) -> None:
        """Give the events the boat's position at their best pictures."""
        with self._changing() as db:
            for event in events:
                position = route.position(event["time"])
                repeated = position and self._earlier_nearby(event, position, radius_m)
                db.execute(
                    "UPDATE events SET boat_latitude = ?, boat_longitude = ?, possible_repeat_of = ? "
                    "WHERE id = ?",
                    (*(position or (None, None)), repeated, event["id"]),
                )

    def set_route(self, recording: str, points: Sequence[tuple]) -> None:
        with self._changing() as db:
            db.execute("DELETE FROM route WHERE recording = ?", [recording])
            db.executemany(
                "INSERT INTO route VALUES (?, ?, ?, ?, ?)", [(recording, *point) for point in points]
            )
