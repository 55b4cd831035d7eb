"""Which detections of one image are right, at ten IoU thresholds, by COCO's rule and by the papers'."""

import numpy as np

from mmfish.compiling import compiled
from mmfish.labels.types import Role

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
WRONG, RIGHT, IGNORED = 0, 1, 2
COCO, PAPER = 0, 1
_OBJECT, _CROWD, _IGNORE = int(Role.OBJECT), int(Role.CROWD), int(Role.IGNORE)


@compiled
def _overlap(box: np.ndarray, truth: np.ndarray, is_region: bool) -> float:
    """IoU; against a region, the share of the detection that lies in it."""
    width, height = (
        min(box[2], truth[2]) - max(box[0], truth[0]),
        min(box[3], truth[3]) - max(box[1], truth[1]),
    )
    if width <= 0 or height <= 0:
        return 0.0
    shared, area = width * height, (box[2] - box[0]) * (box[3] - box[1])
    return shared / (area if is_region else area + (truth[2] - truth[0]) * (truth[3] - truth[1]) - shared)


@compiled
def match(
    boxes: np.ndarray, labels: np.ndarray, truths: np.ndarray, truth_labels: np.ndarray, roles: np.ndarray
) -> np.ndarray:
    """``[detections, rule, threshold]`` verdicts. Detections come most confident first.

    By COCO's rule a detection takes the best box that is still free. By the papers' it tries only its best.
    """
    verdicts = np.full((len(boxes), 2, len(IOU_THRESHOLDS)), WRONG, np.int8)
    taken = np.zeros((2, len(IOU_THRESHOLDS), len(truths)), np.bool_)
    near, overlaps = np.empty(len(truths), np.intp), np.empty(len(truths))
    for detection in range(len(boxes)):
        count, excuse = 0, 0.0
        for truth in range(len(truths)):
            if truth_labels[truth] == labels[detection] or roles[truth] == _IGNORE:
                overlap = _overlap(boxes[detection], truths[truth], roles[truth] >= _CROWD)
                if roles[truth] != _OBJECT:
                    excuse = max(excuse, overlap)
                elif overlap >= IOU_THRESHOLDS[0]:
                    near[count], overlaps[count] = truth, overlap
                    count += 1
        for rule in (COCO, PAPER):
            for step, threshold in enumerate(IOU_THRESHOLDS):
                best, best_overlap = -1, threshold
                for index in range(count):
                    if overlaps[index] >= best_overlap and (
                        rule == PAPER or not taken[rule, step, near[index]]
                    ):
                        best, best_overlap = near[index], overlaps[index]
                if best >= 0 and not taken[rule, step, best]:
                    taken[rule, step, best] = True
                    verdicts[detection, rule, step] = RIGHT
                elif excuse >= threshold:
                    verdicts[detection, rule, step] = IGNORED
    return verdicts
