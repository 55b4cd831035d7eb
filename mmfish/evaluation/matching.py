"""Which detections of one image are right, at ten IoU thresholds, by COCO's rule and by the papers'."""

import numpy as np

from mmfish.compiling import compiled, helper
from mmfish.labels.types import Role

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
WRONG, RIGHT, IGNORED = 0, 1, 2
COCO, PAPER, FIRST_SIZE = 0, 1, 2
SIZES = ("small", "medium", "large")
# For each rule, the least and the largest area that counts.
AREAS = np.array([(-np.inf, np.inf), (-np.inf, np.inf), (0, 32**2), (32**2, 96**2), (96**2, np.inf)])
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


@helper
def _has_size(box: np.ndarray, rule: int) -> bool:
    return AREAS[rule, 0] <= (box[2] - box[0]) * (box[3] - box[1]) <= AREAS[rule, 1]


@compiled
def match(
    boxes: np.ndarray, labels: np.ndarray, truths: np.ndarray, truth_labels: np.ndarray, roles: np.ndarray
) -> np.ndarray:
    """``[detections, rule, threshold]`` verdicts. Detections come most confident first.

    By COCO's rule a detection takes the best box that is still free. By the papers' it tries only its best.
    The rules from ``FIRST_SIZE`` on are COCO's, for each of ``SIZES``.
    """
    verdicts = np.full((len(boxes), len(AREAS), len(IOU_THRESHOLDS)), WRONG, np.int8)
    taken = np.zeros((len(AREAS), len(IOU_THRESHOLDS), len(truths)), np.bool_)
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
        for rule in range(len(AREAS)):
            for step, threshold in enumerate(IOU_THRESHOLDS):
                # An object of another size is taken only if none of this size is, and then excuses.
                best, best_overlap, other, other_overlap = -1, threshold, -1, max(threshold, excuse)
                for index in range(count):
                    truth, overlap = near[index], overlaps[index]
                    if rule != PAPER and taken[rule, step, truth]:
                        continue
                    if not _has_size(truths[truth], rule):
                        if overlap >= other_overlap:
                            other, other_overlap = truth, overlap
                    elif overlap >= best_overlap:
                        best, best_overlap = truth, overlap
                if best >= 0 and not taken[rule, step, best]:
                    taken[rule, step, best] = True
                    verdicts[detection, rule, step] = RIGHT
                elif other >= 0:
                    taken[rule, step, other] = True
                    verdicts[detection, rule, step] = IGNORED
                elif excuse >= threshold or not _has_size(boxes[detection], rule):
                    verdicts[detection, rule, step] = IGNORED
    return verdicts
