"""Predicting on a batch whose images differ in shape."""

from collections import defaultdict
from functools import partial
from typing import Any


def _by_shape(model: Any, step_name: str, data: dict) -> list:
    groups = defaultdict(list)
    for index, image in enumerate(data["inputs"]):
        groups[image.shape].append(index)
    results: dict[int, Any] = {}
    for indices in groups.values():
        part = {name: [values[index] for index in indices] for name, values in data.items()}
        results.update(zip(indices, getattr(type(model), step_name)(model, part), strict=True))
    return [results[index] for index in sorted(results)]


def predict_by_shape(model: Any) -> None:
    """Padding them to one shape would cost time, and make an image's detections depend on its batch."""
    for step_name in ("val_step", "test_step"):
        setattr(model, step_name, partial(_by_shape, model, step_name))
