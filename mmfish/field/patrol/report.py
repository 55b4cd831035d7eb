"""A patrol log as CSV, GeoJSON, pictures and a page. All can be made again from the log."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from mmfish.field.coverage import WATCHED
from mmfish.field.patrol.log import PatrolLog, public
from mmfish.field.patrol.route import METRES_A_DEGREE, wrapped
from mmfish.field.patrol.times import iso
from mmfish.files import atomic_file, write_json, write_text
from mmfish.pages import clock, data_uri, render
from mmfish.spreadsheets import csv_bytes

PAGE = "report.html"
_COLUMNS = (
    *("id", "class", "time", "source", "frame", "time_s", "score"),
    *("boat_latitude", "boat_longitude", "possible_repeat_of", "x1", "y1", "x2", "y2", "picture"),
)
_MOST_PICTURES = 300  # in the page; all lie beside it
_NOT_RUNNING = "mmfish was not running"


def _recordings(log: PatrolLog) -> list[dict[str, Any]]:
    recordings, last_end = [], dict[str, float]()
    for row in log.rows("SELECT * FROM recordings ORDER BY started_at, rowid"):
        spans = log.rows(
            "SELECT start_s, end_s, state FROM spans WHERE recording = ? ORDER BY start_s", row["id"]
        )
        length = spans[-1]["end_s"] if spans else 0.0
        gaps = [tuple(span) for span in spans if span["state"] != WATCHED]
        if row["is_live"] and row["source"] in last_end:
            gaps.insert(0, (last_end[row["source"]] - row["started_at"], 0.0, _NOT_RUNNING))
        if row["is_live"]:
            last_end[row["source"]] = row["started_at"] + length
        watched = sum(span["end_s"] - span["start_s"] for span in spans if span["state"] == WATCHED)
        about = {
            "length": length,
            "watched_s": watched,
            "gaps": gaps,
            "settings": json.loads(row["settings"]),
        }
        recordings.append({**row, **about, "start": iso(row["started_at"])})
    return recordings


def _map(route: Sequence[Any], events: Sequence[dict]) -> dict[str, Any] | None:
    """North is up, in a square of 100 units."""
    marks = [event for event in events if event["boat_latitude"] is not None]
    places = np.array(
        [
            *((p["latitude"], p["longitude"]) for p in route),
            *((e["boat_latitude"], e["boat_longitude"]) for e in marks),
        ]
    )
    if not len(places):
        return None
    east = wrapped(places[:, 1] - places[0, 1]) * math.cos(math.radians(places[0, 0]))
    metres = np.stack([east, -places[:, 0]], 1) * METRES_A_DEGREE
    side = max(np.ptp(metres, axis=0).max(), 20) / 0.88
    points = ((metres - (metres.min(0) + metres.max(0)) / 2) / side * 100 + 50).round(2).tolist()
    parts = groupby(
        zip(route, points, strict=False), key=lambda pair: (pair[0]["recording"], pair[0]["part"])
    )
    return {
        "lines": [" ".join(f"{x},{y}" for _, (x, y) in part) for _, part in parts],
        "marks": list(zip(marks, points[len(route) :], strict=True)),
        "width_m": round(side),
    }


def _feature(event: dict[str, Any]) -> dict[str, Any]:
    place = [event["boat_longitude"], event["boat_latitude"]]
    geometry = None if None in place else {"type": "Point", "coordinates": place}
    properties = {**event, "position_of": "the boat, not the fish"}
    return {"type": "Feature", "id": event["id"], "geometry": geometry, "properties": properties}


def _headline(events: Sequence[dict], recordings: Sequence[dict]) -> list[str]:
    watched = sum(recording["watched_s"] for recording in recordings)
    missed = sum(end - start for recording in recordings for start, end, _ in recording["gaps"])
    found = ", ".join(f"{count} of {name}" for name, count in Counter(e["class"] for e in events).items())
    repeats = sum(event["possible_repeat_of"] is not None for event in events)
    if events or watched >= 0.05:
        lines = [f"Events: {found or 'none'} in the {clock(watched)} that were watched."]
    else:
        lines = ["Nothing was watched, so nothing is known about dead fish."]
    lines += [f"{repeats} of them may be repeats from an earlier pass."] * bool(repeats)
    return lines + [f"{clock(missed)} were NOT watched, and nothing is known about them."] * (missed >= 0.05)


def write_report(log: PatrolLog) -> list[str]:
    """Beside the log. Returns the gist."""
    out, recordings = log.path.parent, _recordings(log)
    events = [
        {**public(event), "picture": f"pictures/{Path(event['id']).name}.jpg"} for event in log.events()
    ]
    for event in events:
        path, jpeg = out / event["picture"], log.picture(event["id"])
        if not path.exists() or path.read_bytes() != jpeg:
            path.parent.mkdir(exist_ok=True)
            with atomic_file(path) as file:
                file.write(jpeg)
    gaps = [
        (
            each["source"],
            round(start, 3),
            round(end, 3),
            *(iso(each["started_at"] and each["started_at"] + at) for at in (start, end)),
            why,
        )
        for each in recordings
        for start, end, why in each["gaps"]
    ]
    tables: dict[str, list] = {
        "events.csv": [_COLUMNS, *([event[column] for column in _COLUMNS] for event in events)],
        "not_watched.csv": [("source", "start_s", "end_s", "start", "end", "reason"), *gaps],
    }
    for name, rows in tables.items():
        with atomic_file(out / name) as file:
            file.write(csv_bytes(rows, for_excel=True))
    write_json(out / "events.geojson", {"type": "FeatureCollection", "features": list(map(_feature, events))})

    numbers = {event["id"]: number for number, event in enumerate(events, 1)}
    shown = [{**event, "uri": data_uri(log.picture(event["id"]))} for event in events[-_MOST_PICTURES:]]
    headline, route = _headline(events, recordings), log.rows("SELECT * FROM route ORDER BY recording, time")
    values = {"headline": headline, "recordings": recordings, "events": shown, "numbers": numbers}
    write_text(
        out / PAGE, render(Path(__file__).with_name(PAGE), title="Patrol", map=_map(route, events), **values)
    )
    return headline
