"""Small pictures with captions: the worst mistakes, and one image under several models."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure

from mmfish.drawing import COLOURS
from mmfish.errors import InputError
from mmfish.labels.images import read_image, resize

_SIDE, _KEPT_SIDE = 320, 1280
_RED, _WHITE = (60, 60, 255), (255, 255, 255)
MISTAKES = {
    "misses": "The worst misses, in red; other labelled objects in white",
    "false_alarms": "The most confident false alarms, in red; labelled objects in white",
}


class Tile(NamedTuple):
    pixels: np.ndarray  # BGR
    caption: str


@lru_cache(32)
def load_picture(path: str) -> tuple[np.ndarray, float] | None:
    """The image, and its scale. None if it has gone since it was scored."""
    try:
        image = read_image(Path(path))
    except (InputError, OSError):
        return None
    side = min(max(image.shape), _KEPT_SIDE)
    return resize(image, side), side / max(image.shape)


def _window_around(box: Sequence[float], width: float, height: float) -> np.ndarray:
    """A square with some of the box's surroundings, inside the image."""
    corners, size = np.reshape(box, (2, 2)), np.array([width, height])
    sides = np.minimum(max(2.2 * np.ptp(corners, axis=0).max(), size.min() / 5), size)
    start = (corners.mean(0) - sides / 2).clip(0, size - sides)
    return np.array([start, start + sides])


def _drawn(path: str, boxes: Iterable[tuple[Sequence[float], tuple, int]], around: Any = None) -> np.ndarray:
    if (loaded := load_picture(path)) is None:
        return np.full((_SIDE // 2, _SIDE, 3), 200, np.uint8)
    (image, scale), start = loaded, np.zeros(2)
    if around is not None:
        start, stop = _window_around(np.multiply(around, scale), *image.shape[1::-1]).round().astype(int)
        image = image[start[1] : max(stop[1], start[1] + 1), start[0] : max(stop[0], start[0] + 1)]
    tile, zoom = resize(image, _SIDE).copy(), _SIDE / max(image.shape[:2])
    for box, colour, width in boxes:
        first, last = ((np.reshape(box, (2, 2)) * scale - start) * zoom).round().astype(int).tolist()
        cv2.rectangle(tile, first, last, colour, width)
    return tile


def boxed_image(path: str, rows: Sequence[Sequence[float]], colour_of: Sequence[int]) -> np.ndarray:
    """``rows`` are corners and a label."""
    return _drawn(path, [(row[:4], COLOURS[colour_of[int(row[4])] % len(COLOURS)], 2) for row in rows])


def mistake_tiles(analysis: Mapping[str, Any], kind: str) -> list[Tile]:
    return [
        Tile(
            _drawn(
                case["path"],
                [*((box, _WHITE, 1) for box in case["truths"]), (case["box"], _RED, 2)],
                case["box"],
            ),
            f"{analysis['classes'][case['label']]}, confidence {case['score']:.2f}\n"
            + Path(case["path"]).name,
        )
        for case in analysis[kind]
    ]


def sheet(title: str, tiles: Sequence[Tile], columns: int = 4) -> Figure:
    rows = -(-len(tiles) // columns)
    figure = Figure((2.6 * columns, 2.95 * rows + 0.35))
    height = figure.get_figheight()
    figure.suptitle(title, y=1 - 0.08 / height)
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.05 / height, "top": 1 - 0.72 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.04, hspace=0.17, **margins)  # type: ignore[arg-type]
    for index, (pixels, caption) in enumerate(tiles):
        panel = figure.add_subplot(grid[index])
        panel.imshow(pixels[..., ::-1])
        lines = [line if len(line) <= 38 else line[:37] + "…" for line in caption.splitlines()]
        panel.set_title("\n".join(lines), fontsize=8, y=1)
        panel.set_axis_off()
    return figure
