"""The size and orientation of an ordinary, complete JPEG file.

Opening images is most of the time that checking a folder takes, and Pillow parses every table on the way.
"""

import struct
from typing import BinaryIO

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_SKIPPED_MARKERS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_ORIENTATION_TAG = 0x0112


def _orientation(tiff: bytes) -> int:
    order = {b"II": "<", b"MM": ">"}[tiff[:2]]
    (start,) = struct.unpack_from(f"{order}I", tiff, 4)
    (count,) = struct.unpack_from(f"{order}H", tiff, start)
    entries = struct.iter_unpack(f"{order}H6xH2x", tiff[start + 2 : start + 2 + 12 * count])
    return next((value for tag, value in entries if tag == _ORIENTATION_TAG), 1)


def scan_jpeg(file: BinaryIO) -> tuple[int, int, int] | None:
    """The stored width and height and the EXIF orientation, or None for any other or unusual file."""
    if file.read(2) != b"\xff\xd8":
        return None
    orientation = None
    try:
        while True:
            lead, marker, length = struct.unpack(">BBH", file.read(4))
            if lead != 0xFF or length < 2:
                return None
            segment = file.read(length - 2)
            if marker in _FRAME_MARKERS:
                bits, height, width = struct.unpack_from(">BHH", segment)
                file.seek(-2, 2)
                is_whole = file.read(2) == b"\xff\xd9" and bits == 8 and width and height
                return (width, height, orientation or 1) if is_whole else None
            if marker not in _SKIPPED_MARKERS:
                return None
            if marker == 0xE1 and orientation is None and segment.startswith(b"Exif\0\0"):
                orientation = _orientation(segment[6:])
    except (KeyError, struct.error):
        return None
