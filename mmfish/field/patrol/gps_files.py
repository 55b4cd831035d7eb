"""GPS logs: GPX, NMEA and CSV."""

import csv
import io
import operator
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, tzinfo
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from mmfish.errors import InputError
from mmfish.field.patrol.times import BadTime, Times, nearest_day, parse_times
from mmfish.labels.text import BadFile, read_bytes, read_text

MAX_BYTES = 256 << 20
_SENTENCE = re.compile(rb"\$([A-Z]{2}(?:RMC|GGA),[ -#%-)+-~]*)(?:\*([0-9A-Fa-f]{2})|(?=[\r\n]))")
_DEGREES = re.compile(r"([NSEW]?) ?([+-]?\d+(?:[.,]\d*)?(?:E[+-]\d+)?) ?°? ?([NSEW]?)", re.ASCII)
# Some loggers write a title first.
_HEADING = re.compile(r"^(?=.{0,999}(?:lat|纬度)).{0,999}(?:lon|lng|经度)", re.IGNORECASE | re.MULTILINE)
_NO_FIX = ("", "nan", "n/a", "na", "null")
_COLUMNS = {
    "latitude": r"(gps )?lat(itude)?\b.*|纬度.*",
    "longitude": r"(gps )?(lon|lng|long|longitude)\b.*|经度.*",
    "date": r"((gps|utc|local) )?date( utc)?|日期",
    "time": r"((gps|utc|local|unix) )?(time|timestamp|time stamp|date ?time)( (utc|gmt|s|ms|unix))?|utc|时间",
}


class Fixes(NamedTuple):
    times: Times
    places: np.ndarray  # [n, 2] as latitude, longitude


class _Row(NamedTuple):
    line: int
    time: str
    latitude: str
    longitude: str


def _degrees(text: str, letters: str, limit: int) -> float:
    match = _DEGREES.fullmatch(text.strip().upper().replace("−", "-"))
    if (
        not match
        or match[1] + match[3] not in ("", *letters)
        or abs(value := float(match[2].replace(",", "."))) > limit
    ):
        raise ValueError(
            f"'{text[:40]}' is not a {'latitude' if limit == 90 else 'longitude'} in decimal degrees"
        )
    return -abs(value) if match[1] + match[3] == letters[1] else value


def _fixes(rows: list[_Row], zone: tzinfo | None, day: date) -> Fixes:
    places = []
    for row in rows:
        try:
            places.append((_degrees(row.latitude, "NS", 90), _degrees(row.longitude, "EW", 180)))
        except ValueError as error:
            raise BadFile(f"line {row.line}: {error}") from error
    try:
        return Fixes(parse_times([row.time.strip() for row in rows], zone, day), np.reshape(places, (-1, 2)))
    except BadTime as error:
        raise BadFile(f"line {rows[error.index].line}: {error}") from error


def _gpx_rows(content: bytes) -> Iterator[_Row]:
    try:
        for _, point in etree.iterparse(io.BytesIO(content), tag="{*}trkpt", resolve_entities=False):
            if (time := point.findtext("{*}time")) and point.findtext("{*}fix") != "none":
                yield _Row(point.sourceline, time, point.get("lat", ""), point.get("lon", ""))
            point.clear()
    except etree.XMLSyntaxError as error:
        if re.search(rb"</(\w+:)?gpx\s*>", content[-200:]) or b"trkpt" not in content:
            raise BadFile(f"is not valid XML: {error.msg}") from error
        # Else the logger is still writing, or lost its power.


def _columns(header: list[str]) -> dict[str, int]:
    names = [" ".join(re.sub(r"[\W_]+", " ", name.casefold()).split()) for name in header]
    columns: dict[str, int] = {}
    for kind, pattern in _COLUMNS.items():
        if len(found := [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]) > 1:
            raise BadFile(f"has two columns for the {kind}: '{header[found[0]]}' and '{header[found[1]]}'")
        columns |= {kind: found[0]} if found else {}
    if "time" not in columns and "date" in columns:
        columns["time"] = columns.pop("date")
    if missing := [kind for kind in ("time", "latitude", "longitude") if kind not in columns]:
        raise BadFile(f"is not GPX or NMEA, and as CSV has no column named {missing[0]}")
    return columns


def _csv_fixes(text: str, zone: tzinfo | None, day: date) -> Fixes:
    heading = _HEADING.search(text)
    start = heading.start() if heading else 0
    delimiter = max(";\t,", key=text[start : start + 1000].partition("\n")[0].count)
    reader = csv.reader(io.StringIO("\n" * text.count("\n", 0, start) + text[start:]), delimiter=delimiter)
    filled = (cells for cells in reader if "".join(cells).strip())
    header, rows = next(filled, []), []
    columns = _columns(header)
    hemispheres = [name.strip().upper() for name in header]
    for cells in filled:
        if "".join(cells[len(header) :]).strip():
            raise BadFile(
                f"line {reader.line_num}: has more cells than the heading; are decimal commas unquoted?"
            )
        cells += [""] * (len(header) - len(cells))
        latitude, longitude = (
            cells[columns[kind]].strip()
            + (cells[hemispheres.index(letters)] if letters in hemispheres else "")
            for kind, letters in (("latitude", "N/S"), ("longitude", "E/W"))
        )
        if latitude.strip().lower() not in _NO_FIX and longitude.strip().lower() not in _NO_FIX:
            time = " ".join(cells[columns[kind]].strip() for kind in ("date", "time") if kind in columns)
            rows.append(_Row(reader.line_num, time, latitude, longitude))
    is_utc = re.search("utc|gmt", header[columns["time"]], re.IGNORECASE)
    return _fixes(rows, UTC if is_utc else zone, day)


def _nmea_fix(fields: list[str]) -> tuple[float, bool, float, float] | None:
    """Its time, whether that has a date, and its place."""

    def degrees(text: str, hemisphere: str, letters: str) -> float:
        whole, minutes = divmod(float(text), 100)
        return (whole + minutes / 60) * {letters[0]: 1, letters[1]: -1}[hemisphere]

    is_dated = fields[0].endswith("RMC")
    try:
        if fields[2] != "A" if is_dated else fields[6] in ("", "0"):
            return None
        stamp, place = fields[1], fields[3:7] if is_dated else fields[2:6]
        day = fields[9] if is_dated else "010100"
        midnight = datetime(2000 + int(day[4:6]), int(day[2:4]), int(day[:2]), tzinfo=UTC).timestamp()
        seconds = midnight + int(stamp[:2]) * 3600 + int(stamp[2:4]) * 60 + float(stamp[4:])
        return seconds, is_dated, degrees(place[0], place[1], "NS"), degrees(place[2], place[3], "EW")
    except (ValueError, IndexError, KeyError):  # a serial line garbles some sentences
        return None


def _nmea_fixes(content: bytes) -> Fixes:
    sentences = (
        match[1].decode().split(",")
        for match in _SENTENCE.finditer(content)
        if not match[2] or reduce(operator.xor, match[1]) == int(match[2], 16)
    )
    fixes = [
        fix
        for fix in map(_nmea_fix, sentences)
        if fix and abs(fix[2]) <= 90 and abs(fix[3]) <= 180 and 0 < fix[0] < 1e10
    ]
    last = next((fix[0] for fix in fixes if fix[1]), fixes[0][0] if fixes else 0)
    seconds = [last := (moment if is_dated else nearest_day(moment, last)) for moment, is_dated, *_ in fixes]
    return Fixes(
        Times(seconds, any(fix[1] for fix in fixes)), np.reshape([fix[2:] for fix in fixes], (-1, 2))
    )


def read_fixes(path: Path, zone: tzinfo | None, day: date) -> Fixes:
    """``zone`` is for a spreadsheet's times that name none, and ``day`` about when they were."""
    try:
        content = read_bytes(path, MAX_BYTES)
        if (markup := content.removeprefix(b"\xef\xbb\xbf").lstrip()).startswith(b"<"):
            return _fixes(list(_gpx_rows(markup)), UTC, day)
        if re.search(rb"\$G[A-Z]{4},|\$[A-Z]{2}(RMC|GGA),", content):
            return _nmea_fixes(content)
        return _csv_fixes(re.sub("\r\n?", "\n", read_text(path, MAX_BYTES)), zone, day)
    except (BadFile, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
