"""Generated pond videos with known truth, for tests and benchmarks. They are drawings, not real data."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from mmfish.labels.ponds import SHAPES, Shape, draw_water, paint, placed

RATE = 15


class Truth(NamedTuple):
    identity: int
    label: int
    box: np.ndarray  # x1, y1, x2, y2; it may reach beyond the picture
    visible: float  # the share that is in the picture and not behind the post


class _Thing(NamedTuple):
    label: int
    shape: Shape
    length: float
    angle: float
    start: np.ndarray
    velocity: np.ndarray
    sway: float


def _things(
    random: np.random.Generator, size: tuple[int, int], seconds: float, pan: float, fish: int
) -> list[_Thing]:
    (width, height), things = size, []
    side = min(size)
    for _ in range(fish):  # each passes the middle of the picture, from either side
        when, direction = random.uniform(0, seconds), random.choice([-1, 1])
        velocity = np.array([direction * random.uniform(0.4, 0.8), random.uniform(-0.06, 0.06)]) * side
        middle = np.array([width / 2 + pan * when, random.uniform(0.2, 0.8) * height])
        length, angle = random.uniform(0.15, 0.22) * side, math.atan2(velocity[1], velocity[0])
        things.append(
            _Thing(0, SHAPES[0](random), length, angle, middle - velocity * when, velocity, 0.03 * side)
        )
    for x in np.arange(0.3 * width, width * 0.7 + pan * seconds, 0.35 * side) if pan else ():
        label = int(random.choice([1, 1, 2, 3]))
        start, drift = np.array([x, random.uniform(0.2, 0.8) * height]), random.normal(0, 0.0005, 2) * side
        length, angle = random.uniform(0.16, 0.26) * side, random.uniform(0, 2 * math.pi)
        things.append(_Thing(label, SHAPES[label](random), length, angle, start, drift, 0.01 * side))
    return things


def pond_scene(
    seed: int, seconds: float, size: tuple[int, int] = (320, 192), fish: int = 10, panning: bool = False
) -> Iterator[tuple[np.ndarray, list[Truth]]]:
    """Each frame, and what it shows. Fish cross one another, and a post hides what is behind it.

    A ``panning`` camera moves unevenly along the pond, past dead fish, branches and ripples.
    """
    random, (width, height) = np.random.default_rng(seed), size
    pan = 0.4 * min(size) * panning
    span = math.ceil(pan * (seconds + 2) / width) + 1
    water, things = draw_water(random, span * width, height, span), _things(random, size, seconds, pan, fish)
    post = round(0.72 * width), round(0.72 * width + 0.16 * min(size))
    for time in np.arange(round(seconds * RATE)) / RATE:
        camera = round(pan * (time + 0.4 * (1 - math.cos(2 * time))))
        image, truths = water[:, camera : camera + width].copy(), []
        for identity, thing in enumerate(things):
            centre = (
                thing.start + thing.velocity * time + (-camera, thing.sway * math.sin(2 * time + identity))
            )
            if -thing.length < centre[0] < width + thing.length:
                shape, corners = placed(thing.shape, thing.length, thing.angle, centre)
                paint(image, shape)
                inside = corners.clip(0, size)
                shown = inside[1] - inside[0] - (np.ptp(inside[:, 0].clip(*post)), 0)
                share = shown.prod() / (corners[1] - corners[0]).prod()
                truths.append(Truth(identity, thing.label, corners.flatten(), float(share)))
        image[:, post[0] : post[1]] = water[0, 0]
        yield cv2.add(image, random.integers(0, 8, image.shape, np.uint8)), truths


def write_video(path: Path, pictures: Iterable[np.ndarray], rate: int = RATE, **metadata: str) -> Path:
    with av.open(str(path), "w") as file:
        file.metadata.update(metadata)
        stream = file.add_stream("libx264", Fraction(rate), {"preset": "veryfast", "crf": "20"})
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))
        file.mux(stream.encode())
    return path
