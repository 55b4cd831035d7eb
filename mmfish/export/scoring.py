"""The user's images: some to calibrate INT8 on, and some to score each form of the model on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmfish.drawing import evenly_spaced
from mmfish.errors import InputError
from mmfish.evaluation import ImageResult, score_detections
from mmfish.inference.backend import LOWEST_THRESHOLD, Backend
from mmfish.inference.detector import Detector
from mmfish.inference.frames import Frame
from mmfish.inference.sources import file_frames, list_files, stated_length
from mmfish.labels import Box, LabelledSet, Role
from mmfish.labels.fitting import Fit
from mmfish.labels.types import fold
from mmfish.progress import progress

_CALIBRATION_IMAGES = 128


def _raise(error: InputError) -> None:
    raise error


@dataclass
class Sample:
    calibration: Sequence[Any]  # paths or pixels
    scored: Sequence[Any]
    truths: list[list[Box]]
    description: str

    def padded_calibration(self, fit: Fit) -> list[np.ndarray]:
        frames = map(Frame.of, self.calibration)
        return [fit.padded(frame.pixels(fit.scaled_size(frame.size))) for frame in frames]


def labelled_sample(labelled: LabelledSet, classes: Sequence[str]) -> Sample:
    split = next(filter(labelled.has_objects, ("val", "test", *labelled.splits)), None)
    if split is None:
        raise InputError(f"{labelled.root}: has no labelled boxes; pass unlabelled images as --images")
    images, known = labelled.splits[split], set(map(fold, classes))
    for image in images:
        for box in image.boxes:
            if box.role != Role.IGNORE and fold(box.name) not in known:
                only = ", ".join(classes)
                raise InputError(
                    f"{image.label_file}: has the class '{box.name}', and the model has only: {only}"
                )
    calibration = evenly_spaced(labelled.splits.get("train", images), _CALIBRATION_IMAGES)
    return Sample(
        [image.path for image in calibration],
        [image.path for image in images],
        [image.boxes for image in images],
        f"on the split '{split}' of {labelled.root} ({len(images)} images)",
    )


def unlabelled_sample(source: str, backend: Backend) -> Sample:
    """The model's own detections stand in for labels."""
    files: list[Path] = evenly_spaced(list_files(source), 2 * _CALIBRATION_IMAGES)
    stride = max((stated_length(files) or 0) // (2 * _CALIBRATION_IMAGES), 1)
    pictures = [
        frame.pixels(backend.fit.scaled_size(frame.size)) for frame in file_frames(files, _raise, stride)
    ]
    calibration, scored = pictures[::2], pictures[1::2] or pictures
    truths = [
        [Box(name, *corners) for name, corners in zip(found.names, found.boxes.tolist(), strict=True)]
        for found in Detector(backend).stream(scored)
    ]
    description = f"on {len(scored)} pictures of {source}, model-labelled by the checkpoint"
    return Sample(calibration, scored, truths, description)


def score(backend: Backend, sample: Sample) -> dict[str, Any] | None:
    """None if there is nothing to find."""
    if not any(sample.truths):
        return None
    labels = {fold(name): label for label, name in enumerate(backend.classes)}
    detections = Detector(backend, LOWEST_THRESHOLD, show_distractors=True).stream(sample.scored)
    results = [
        ImageResult(
            found.boxes,
            found.scores,
            found.labels,
            np.array([box[1:5] for box in boxes]).reshape(-1, 4),
            np.array([labels.get(fold(box.name), 0) for box in boxes], int),
            np.array([box.role for box in boxes], int),
        )
        for found, boxes in zip(
            progress(detections, f"scoring on {backend.name}", total=len(sample.scored)),
            sample.truths,
            strict=True,
        )
    ]
    return score_detections(results, backend.classes, backend.distractors)
