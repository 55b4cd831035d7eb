"""Pictures of boxes on images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmfish.files import atomic_file
from mmfish.labels.images import encode_jpeg, read_image, resize

_CELL = 420
_COLUMNS = 3
SHEET_IMAGES = 9
# BGR; bright, so that black text reads on them and they stand out on water.
COLOURS = [
    (0, 215, 255), (255, 130, 255), (100, 255, 100), (255, 230, 80), (80, 150, 255),
    (255, 255, 255), (255, 170, 170), (170, 255, 225), (170, 170, 255), (190, 190, 190),
]  # fmt: skip


class Mark(NamedTuple):
    corners: Sequence[float]
    label: int
    text: str


def evenly_spaced(items: Sequence, count: int) -> list:
    return (
        [items[index * len(items) // count] for index in range(count)] if len(items) > count else list(items)
    )


def _write(image: np.ndarray, text: str, x: int, y: int, colour: tuple[int, int, int]) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4, 1)
    x, y = max(min(x, image.shape[1] - width - 2), 0), max(y, height + 4)
    cv2.rectangle(image, (x, y - height - 4), (x + width + 2, y), colour, cv2.FILLED)
    cv2.putText(image, text, (x + 1, y - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)


def _cell(path: Path, marks: Sequence[Mark]) -> np.ndarray:
    original = read_image(path)
    image, scale = resize(original, _CELL - 4), (_CELL - 4) / max(original.shape)
    for corners, label, text in reversed(marks):
        x1, y1, x2, y2 = (round(value * scale) for value in corners)
        cv2.rectangle(image, (x1, y1), (x2, y2), COLOURS[label % len(COLOURS)], 2)
        if not text.isascii():  # OpenCV's font has no other letters
            text = f"class {label} {text.encode('ascii', 'ignore').decode()}"
        if len(marks) <= 20:  # in a school, the text would hide the fish
            _write(image, text, x1, y1, COLOURS[label % len(COLOURS)])
    spare_y, spare_x = _CELL - image.shape[0], _CELL - image.shape[1]
    margins = [(spare // 2, spare - spare // 2) for spare in (spare_y, spare_x, 0)]
    return np.pad(image, margins, constant_values=32)


def write_contact_sheet(path: Path, title: str, images: Sequence[tuple[Path, Sequence[Mark]]]) -> None:
    cells = [_cell(*image) for image in images]
    cells += [np.full_like(cells[0], 32)] * (-len(cells) % _COLUMNS)
    banner = np.full((24, _COLUMNS * _CELL, 3), 255, np.uint8)
    _write(banner, title, 6, 19, (255, 255, 255))
    rows = [np.hstack(cells[start : start + _COLUMNS]) for start in range(0, len(cells), _COLUMNS)]
    with atomic_file(path) as file:
        file.write(encode_jpeg(np.vstack([banner, *rows])))
