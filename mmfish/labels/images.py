"""Image files: their upright size without decoding them, and their pixels."""

import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmfish.errors import InputError
from mmfish.labels.text import BadFile, read_bytes

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_END_MARKS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} megapixels"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit


class Header(NamedTuple):
    width: int  # upright, as are all sizes and boxes in mmfish
    height: int
    orientation: int  # EXIF's, from 1 to 8


def read_header(path: Path) -> Header:
    """Also proves that the file is not cut short."""
    try:
        with open(path, "rb") as file, Image.open(file, formats=_FORMATS) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise BadFile(_TOO_LARGE)
            # Pillow gives a TIFF's size upright, and would decode a whole PNG to look for a tag.
            orientation = image.getexif().get(ExifTags.Base.Orientation) if "exif" in image.info else 1
            end_mark = _END_MARKS.get(image.format or "", b"")
            file.seek(-len(end_mark), 2)
            if not end_mark or file.read() != end_mark:
                image.load()
    except Image.DecompressionBombError as error:
        raise BadFile(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadFile(f"is not a readable image ({', '.join(_FORMATS)})") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadFile(f"is not a readable image: {getattr(error, 'strerror', None) or error}") from error
    if orientation in (5, 6, 7, 8):
        return Header(height, width, orientation)
    return Header(width, height, orientation if orientation in (2, 3, 4) else 1)


def read_image(path: Path) -> np.ndarray:
    """``[H, W, 3]`` in 8-bit BGR, upright."""
    try:
        encoded = np.frombuffer(read_bytes(path), np.uint8)
    except BadFile as error:
        raise InputError(f"{path}: {error}") from error
    image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if len(encoded) else None
    if image is None:
        raise InputError(f"{path}: is not a readable image")
    return image


def resize(image: np.ndarray, long_side: int) -> np.ndarray:
    height, width = image.shape[:2]
    scale = long_side / max(height, width)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    # Bilinear shrinking skips pixels, and with them the smallest fish.
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def encode_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
