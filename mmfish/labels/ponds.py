"""Generated pond images with exact labels, for the demo and for tests. They are drawings, not real data."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from mmfish.errors import InputError
from mmfish.files import atomic_folder, write_json
from mmfish.labels.images import encode_jpeg
from mmfish.progress import progress

CLASSES = ("fish", "dead fish", "branch", "ripple")
DISTRACTORS = ("branch", "ripple")

# A shape is a list of (polygon, BGR colour), about one unit long, around the origin.
Shape = list[tuple[np.ndarray, np.ndarray]]


def _ellipse(x: float, y: float, across: float, down: float) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, 32)
    return np.stack([x + across * np.cos(angles), y + down * np.sin(angles)], 1)


def _body(colour: np.ndarray, eye: np.ndarray, bend: float) -> Shape:
    tail = np.array([[-0.22, 0], [-0.5, 0.17], [-0.43, 0], [-0.5, -0.17]])
    fins = np.array([[0.22, 0], [0.02, 0.24], [0.08, 0], [0.02, -0.24]])
    parts = [(tail, colour * 0.8), (fins, colour * 0.8), (_ellipse(0.1, 0, 0.4, 0.15), colour)]
    parts.append((_ellipse(0.36, 0.04, 0.035, 0.035), eye))
    return [(points + bend * points[:, :1] ** 2 * [0, 1], fill) for points, fill in parts]


def _fish(random: np.random.Generator) -> Shape:
    colour = random.uniform([10, 70, 190], [60, 150, 255])
    return _body(colour, np.array([15, 15, 15]), random.uniform(-0.5, 0.5))


def _dead_fish(random: np.random.Generator) -> Shape:
    colour = random.uniform(205, 245) + random.uniform(-8, 8, 3)
    return _body(colour, np.array([120, 120, 150]), random.uniform(-0.2, 0.2))


def _branch(random: np.random.Generator) -> Shape:
    colour = random.uniform([10, 25, 40], [30, 45, 70])
    sticks = [(np.array([-0.6, 0]), np.array([0.6, random.uniform(-0.1, 0.1)]), 0.04)]
    for side in (-1, 1, random.choice([-1, 1])):
        start = np.array([random.uniform(-0.4, 0.25), 0])
        sticks.append((start, start + random.uniform(0.2, 0.32, 2) * [1, side], 0.03))
    across = np.array([[0, -1], [0, -1], [0, 1], [0, 1]])
    return [(np.array([a, b, b, a]) + half * across, colour) for a, b, half in sticks]


def _ripple(random: np.random.Generator) -> Shape:
    colour, squash = random.uniform([190, 190, 150], [230, 225, 180]), random.uniform(0.7, 1)

    def ring(radius: float) -> np.ndarray:
        outer, inner = (_ellipse(0, 0, r, r * squash) for r in (radius, radius - 0.03))
        return np.concatenate([outer, inner[::-1]])

    return [(ring(radius), colour) for radius in (0.5, 0.34, 0.18)]


SHAPES: tuple[Callable[[np.random.Generator], Shape], ...] = (_fish, _dead_fish, _branch, _ripple)


def draw_water(random: np.random.Generator, width: int, height: int, span: int = 1) -> np.ndarray:
    """``span`` is how many pictures it is wide."""
    water = random.uniform([85, 95, 40], [135, 130, 75])
    for cells, depth in ((4, 14), (24, 5)):
        shades = random.normal(0, depth, (cells, cells * span))
        water = water + cv2.resize(shades, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    return water.clip(0, 255).astype(np.uint8)


def placed(shape: Shape, length: float, angle: float, centre: np.ndarray) -> tuple[Shape, np.ndarray]:
    """In pixels, and with its box's two corners."""
    turn = length * np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    shape = [(points @ turn + centre, colour) for points, colour in shape]
    outline = np.concatenate([points for points, _ in shape])
    return shape, np.stack([outline.min(0), outline.max(0)])


def paint(image: np.ndarray, shape: Shape) -> None:
    for points, colour in shape:
        sixteenths = ((points - 0.5) * 16).round().astype(np.int32)
        cv2.fillPoly(image, [sixteenths], colour.tolist(), cv2.LINE_AA, shift=4)


def draw_pond(
    random: np.random.Generator, width: int, height: int
) -> tuple[np.ndarray, list[tuple[int, list]]]:
    """An image, and each object's class index and (x, y, width, height)."""
    image = draw_water(random, width, height)
    taken = np.zeros((height, width), bool)
    objects = []
    for label in random.choice(len(CLASSES), random.integers(5, 11), p=[0.45, 0.25, 0.15, 0.15]):
        length, angle = random.uniform(0.14, 0.3) * min(width, height), random.uniform(0, 2 * math.pi)
        centre = random.uniform(0.7 * length, np.array([width, height]) - 0.7 * length)
        shape, (low, high) = placed(SHAPES[label](random), length, angle, centre)
        place = taken[int(low[1]) : int(high[1]), int(low[0]) : int(high[0])]
        if place.mean() > 0.1:
            continue
        place[:] = True
        paint(image, shape)
        objects.append((int(label), [*low.round(1).tolist(), *(high - low).round(1).tolist()]))
    return (image + random.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8), objects


def generate_ponds(
    folder: Path, train: int = 320, val: int = 64, size: tuple[int, int] = (320, 288), seed: int = 0
) -> Path:
    """Write a COCO set of that many images, each ``size`` (width, height), into a new folder."""
    random = np.random.default_rng(seed)
    with atomic_folder(folder) as draft:
        for split, count in (("train", train), ("val", val)):
            (draft / split).mkdir()
            images: list[dict] = []
            annotations: list[dict] = []
            for image_id in progress(range(1, count + 1), f"drawing {split}", unit="image"):
                pixels, objects = draw_pond(random, *size)
                name = f"generated_{split}_{image_id}.jpg"
                (draft / split / name).write_bytes(encode_jpeg(pixels))
                images.append({"id": image_id, "file_name": name, "width": size[0], "height": size[1]})
                for label, bbox in objects:
                    ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label + 1}
                    annotations.append({**ids, "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0})
            content = {
                "info": {
                    "description": "Ponds drawn by mmfish",
                    "generated": True,
                    "distractors": DISTRACTORS,
                },
                "categories": [{"id": index + 1, "name": name} for index, name in enumerate(CLASSES)],
                "images": images,
                "annotations": annotations,
            }
            write_json(draft / split / "annotations.json", content)
    return folder


def sample_folder() -> Path:
    """The ponds that stand in when no data is named, drawn once into the user's cache."""
    folder = user_cache_path("mmfish") / "generated-ponds-1"
    if not folder.exists():
        with suppress(InputError):
            return generate_ponds(folder)
    # If drawing failed, another process may have been first.
    return folder if folder.exists() else generate_ponds(folder)
