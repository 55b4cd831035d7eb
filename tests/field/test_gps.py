import operator
from contextlib import suppress
from datetime import datetime
from functools import reduce
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("trackers")

from mmfish.errors import InputError
from mmfish.field.patrol.route import GpsLog
from mmfish.field.patrol.times import parse_times, parse_zone

# Each log has two fixes, two seconds before and after this midnight in UTC.
MIDNIGHT = datetime.fromisoformat("2026-05-14T00:00:00+00:00").timestamp()
BETWEEN = (-30.25, 114.75)


def nmea(*sentences):
    return "".join(f"${text}*{reduce(operator.xor, text.encode()):02X}\r\n" for text in sentences)


def gpx(first, second, end="</trkseg></trk></gpx>"):
    return (
        '<?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1">'
        '<wpt lat="1" lon="1"/><trk><trkseg>'
        f'<trkpt lat="-30" lon="114.5"><time>{first}</time></trkpt>\n'
        f'<trkpt lat="-30.5" lon="115"><time>{second}</time></trkpt>{end}'
    )


RMC = (
    "GNRMC,235958.00,A,3000.000,S,11430.000,E,1,2,130526,,,A",
    "GNRMC,000002,A,3030.0,S,11500.0,E,,,140526,,",
)
GGA = (
    "GPGGA,235958,3000.0,S,11430.0,E,1,08,0.9,5,M,,M,,",
    "GPGGA,000002,3030.0,S,11500.0,E,2,08,0.9,5,M,,M,,",
)
LOGS = [
    gpx("2026-05-13T23:59:58Z", "2026-05-14T00:00:02.000Z"),
    "\ufeff" + gpx("2026-05-14T07:59:58+08:00", "2026-05-14T00:00:02"),
    gpx("2026-05-13T23:59:58Z", "2026-05-14T00:00:02Z", '<trkpt lat="-3'),
    nmea(*RMC),
    nmea(*GGA),
    "\0garbage" + nmea(GGA[0], "GPRMC,000000,V,1000.0,N,01000.0,E,,,140526,,", RMC[1]) + "$GPGGA,000001,10",
    nmea(RMC[0], RMC[0].replace("235958", "235959")).replace("235959.00,A,30", "235959.00,A,31")
    + nmea(GGA[1]),
    "time,lat,lon\n2026-05-13T23:59:58Z,-30,114.5\n2026-05-14T00:00:00Z,0,0\n2026-05-14T00:00:02Z,-30.5,115",
    "\ufeffsep=;\r\nDate;Time;Latitude;Longitude\r\n14.05.2026;07:59:58;-30,0;114,5"
    "\r\n;;;\r\n\r\n14.05.26;8:00:02;-30,5;115\r\n",
    'LON (deg),Lat (deg),Timestamp\r"115,0 E","30,5° S",5/14/2026 8:00:02 AM'
    "\r114.5,-30,5/14/2026 7:59:58 AM\r",
    "Time (UTC)\tLATITUDE\tN/S\tLONGITUDE\tE/W\n23:59:58\t30\tS\t114.5\tE\n00:00:02\t30.5\tS\t115\tE\n",
    f"timestamp,lat,lng\n{MIDNIGHT - 2:.0f}000,-30,114.5\n{MIDNIGHT:.0f},,\n{MIDNIGHT + 2},-30.5,115\n",
    "Boat 3; pond B\n\ntime,lat,lon\n7:59:58,-3.0E+01,114.5\n8:00:00,NaN,NaN\n8:00:02,-30.5,115\n",
    "时间,纬度,经度\n2026/5/14 7:59:58,-30,114.5\n2026/5/14 8:00:02,-30.5,115\n",
]


def route(text, zone="Asia/Shanghai", near=MIDNIGHT, **options):
    Path("log").write_bytes(text if isinstance(text, bytes) else text.encode())
    return GpsLog(Path("log"), zone and parse_zone(zone), **options).read(near)


@pytest.mark.parametrize("text", LOGS)
@pytest.mark.parametrize("near", [-600, 600])
def test_logs_as_devices_and_spreadsheets_write_them(text, near):
    assert route(text, near=MIDNIGHT + near).position(MIDNIGHT) == BETWEEN


def test_the_offset_gaps_and_the_date_line():
    assert route(LOGS[0], offset_s=3600).position(MIDNIGHT - 3600) == BETWEEN
    gapped = route(LOGS[0], max_gap_s=3)
    assert [gapped.position(MIDNIGHT + at) for at in (-3, -2, 0, 2, 3)] == [
        None,
        (-30, 114.5),
        None,
        (-30.5, 115),
        None,
    ]
    assert route(LOGS[0].replace("114.5", "179").replace("115", "-177")).position(MIDNIGHT) == (-30.25, -179)


def test_the_hour_that_comes_twice():
    times = parse_times(["2026-10-25 02:59:59", "2026-10-25 02:00:00"], parse_zone("Europe/Oslo")).seconds
    assert times[1] - times[0] == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2026-05-14 08:00:00,30,114", "line 2: .* names no time zone"),
        ("05/06/2026 08:00:00Z,30,114", "more than one date"),
        ("2026-05-14 08:00Z,30,114", "not a time with seconds"),
        ("2026-05-14T08:00:00Z,30,5,114,5", "decimal commas"),
        ("2026-05-14T08:00:00Z,114,30", "'114' is not a latitude"),
        ("\n2026-02-30T08:00:00Z,30,114", "line 3: day"),
    ],
)
def test_what_is_unclear_is_named(rows, message):
    with pytest.raises(InputError, match=f"log: .*{message}"):
        route(f"time,lat,lon\n{rows}", zone=None)


@settings(max_examples=300)
@given(
    st.sampled_from(LOGS),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 9),
            st.binary(max_size=4) | st.sampled_from([b"9" * 400, b"nan", b"-", b",", b"+99"]),
        ),
        max_size=3,
    ),
)
def test_a_damaged_log_reads_or_is_refused(text, edits):
    content = text.encode()
    for place, length, insert in edits:
        at = round(place * len(content))
        content = content[:at] + insert + content[at + length :]
    with suppress(InputError):
        latitude, longitude = route(content).position(MIDNIGHT) or (0, 0)
        assert abs(latitude) <= 90 and abs(longitude) <= 180
