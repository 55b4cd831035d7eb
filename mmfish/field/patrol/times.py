"""Dates and times as devices, spreadsheets and people write them."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

DAY = 86400
_ZONE = r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)"
_WRITTEN = re.compile(
    r"(?:(?P<a>\d{1,4})(?P<mark>[-/.])(?P<b>\d\d?)[-/.](?P<c>\d{1,4})[T ,]+)?"
    r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d+)?) ?(?P<half>[AP]M)? ?" + _ZONE + "?",
    re.IGNORECASE | re.ASCII,
)
_UNIX = re.compile(r"(\d{9,10})(?:(\d{3})|[.,](\d+))?", re.ASCII)


class BadTime(ValueError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Times(NamedTuple):
    seconds: list[float]  # Unix time
    are_dated: bool  # else they are right only up to a whole number of days


def parse_zone(text: str) -> tzinfo:
    """Such as ``UTC``, ``+08:00`` or ``Asia/Shanghai``."""
    if not re.fullmatch(_ZONE, text, re.IGNORECASE | re.ASCII):
        try:
            return ZoneInfo(text)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(
                f"'{text[:40]}' is not a time zone such as UTC, +08:00 or Asia/Shanghai"
            ) from error
    offset = re.search(r"([+-])(\d\d?):?(\d\d)?$", text)
    if not offset:
        return UTC
    return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))


def iso(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _is_day_first(matches: Sequence[re.Match]) -> bool | None:
    """Of dates that end in the year. None if they could be read both ways."""
    dates = {(int(m["a"]), int(m["b"]), m["mark"]) for m in matches if m["a"] and len(m["a"]) < 4}
    if any(second > 12 for _, second, _ in dates):
        return False
    is_clear = any(first > 12 or mark == "." for first, _, mark in dates) or all(a == b for a, b, _ in dates)
    return True if is_clear else None


def _date(match: re.Match, is_day_first: bool | None) -> date:
    first, second, third = (int(match[name]) for name in "abc")
    if len(match["a"]) == 4:
        return date(first, second, third)
    if is_day_first is None or (len(match["c"]) != 4 and match["mark"] != "."):
        raise ValueError(f"'{match[0]}' could be read as more than one date; write it as year-month-day")
    return date(third + 2000 * (third < 100), *((second, first) if is_day_first else (first, second)))


def _seconds(match: re.Match, day: date, zone: tzinfo | None, previous: float) -> float:
    zone = parse_zone(match["zone"]) if match["zone"] else zone
    if zone is None:
        raise ValueError(f"'{match[0]}' names no time zone; give one with --timezone")
    hour, second = int(match["hour"]), float(match["second"].replace(",", "."))
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    if second >= 61:
        raise ValueError(f"'{match[0]}' is not a time")
    moment = datetime.combine(day, time(hour, int(match["minute"]), tzinfo=zone))
    early, late = (moment.replace(fold=fold).timestamp() + second for fold in (0, 1))
    return late if early < previous - 1800 else early  # the hour that comes twice when summer time ends


def parse_times(texts: Sequence[str], zone: tzinfo | None, day: date = date(2000, 1, 1)) -> Times:
    """A whole column, since one date may tell how to read the others. Bare times start on ``day``."""
    matches = [_WRITTEN.fullmatch(text) for text in texts]
    is_day_first = _is_day_first([match for match in matches if match])
    seconds: list[float] = []
    are_dated = True
    for index, (text, match) in enumerate(zip(texts, matches, strict=True)):
        previous = seconds[-1] if seconds else 0.0
        try:
            if unix := _UNIX.fullmatch(text):
                seconds.append(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"))
            elif not match:
                raise ValueError(f"'{text[:40]}' is not a time with seconds, such as 2026-05-01 14:30:05")
            elif match["a"]:
                seconds.append(_seconds(match, _date(match, is_day_first), zone, previous))
            else:
                moment, are_dated = _seconds(match, day, zone, 0), False
                seconds.append(nearest_day(moment, previous) if seconds else moment)
        except (ValueError, OverflowError) as error:
            raise BadTime(index, str(error)) from error
    return Times(seconds, are_dated)


def nearest_day(moment: float, other: float) -> float:
    """``moment``, moved by whole days to lie nearest to ``other``."""
    return moment + DAY * round((other - moment) / DAY)
