"""COCO's AP, the papers' AP, and precision, recall and F1 at one confidence threshold."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmfish.evaluation.matching import AREAS, COCO, FIRST_SIZE, IGNORED, PAPER, RIGHT, SIZES, match
from mmfish.labels.types import Role

RECALLS = np.linspace(0, 1, 101)
CONFIDENCES = np.arange(1000) / 1000
_SMOOTHING = 101  # confidences in the moving mean of F1
AP_NAMES = ("mAP50", "mAP50_95", "paper_mAP50", "paper_mAP50_95")


class ImageResult(NamedTuple):
    """Boxes are ``[n, 4]`` as (x1, y1, x2, y2), in one unit."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    truths: np.ndarray
    truth_labels: np.ndarray
    roles: np.ndarray

    def ranked(self) -> "ImageResult":
        """The most confident first, in the types that ``match`` is compiled for."""
        order = np.argsort(-self.scores, kind="stable")
        parts = (self.boxes[order], self.scores[order], self.labels[order], *self[3:])
        types = (np.float64, np.float64, np.int64, np.float64, np.int64, np.int64)
        return ImageResult(*(part.astype(dtype) for part, dtype in zip(parts, types, strict=True)))

    def verdicts(self) -> np.ndarray:
        """Of a ranked result."""
        return match(self.boxes, self.labels, self.truths, self.truth_labels, self.roles)


def _curve(verdicts: np.ndarray, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """Recall after each detection, and the best precision at that recall or more."""
    found = np.cumsum(verdicts[verdicts != IGNORED] == RIGHT)
    precision = found / np.arange(1, len(found) + 1)
    return found / objects, np.maximum.accumulate(precision[::-1])[::-1]


def _coco_precisions(recall: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    return np.append(envelope, 0)[np.searchsorted(recall, RECALLS)]


def _paper_ap(recall: np.ndarray, envelope: np.ndarray) -> float:
    if len(recall) == 0:
        return 0.0
    sampled = np.interp(RECALLS, np.r_[0, recall, 1], np.r_[1, envelope, 0])
    return float((sampled[1:] + sampled[:-1]).mean() / 2)


def _f1(precision: Any, recall: Any) -> Any:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-16)


class ClassScores:
    """``objects`` has a count for each rule. ``precision`` and ``recall`` are at each of ``CONFIDENCES``."""

    def __init__(self, scores: np.ndarray, verdicts: np.ndarray, objects_by_rule: np.ndarray) -> None:
        def coco_precisions(rule: int) -> np.ndarray:
            return np.array(
                [_coco_precisions(*_curve(column, objects_by_rule[rule])) for column in verdicts[:, rule].T]
            )

        self.objects = objects = int(objects_by_rule[COCO])
        precisions = coco_precisions(COCO)
        self.precision_by_recall, coco = precisions[0], precisions.mean(1)
        self.ap_by_size = {
            size: coco_precisions(rule).mean()
            for rule, size in enumerate(SIZES, FIRST_SIZE)
            if objects_by_rule[rule]
        }
        paper = [_paper_ap(*_curve(column, objects)) for column in verdicts[:, PAPER].T]
        self.aps = np.array([coco[0], np.mean(coco), paper[0], np.mean(paper)])
        counted = verdicts[:, PAPER, 0] != IGNORED
        shown = np.searchsorted(-scores[counted], -CONFIDENCES, side="right")
        found = np.r_[0, np.cumsum(verdicts[counted, PAPER, 0] == RIGHT)][shown]
        self.precision, self.recall = found / np.maximum(shown, 1), found / objects
        self.f1 = _f1(self.precision, self.recall)


def _best_confidence(classes: Sequence[ClassScores]) -> int:
    f1 = np.mean([scores.f1 for scores in classes], axis=0)
    smoothed = np.convolve(np.pad(f1, _SMOOTHING // 2, "edge"), np.ones(_SMOOTHING), "valid")
    return int(smoothed.argmax())


def _summary(classes: Sequence[ClassScores], confidence: int) -> dict[str, float]:
    precision = float(np.mean([scores.precision[confidence] for scores in classes]))
    recall = float(np.mean([scores.recall[confidence] for scores in classes]))
    aps = dict(zip(AP_NAMES, np.mean([scores.aps for scores in classes], axis=0).tolist(), strict=True))
    return {**aps, "precision": precision, "recall": recall, "f1": float(_f1(precision, recall))}


def score_classes(images: Sequence[ImageResult], classes: Sequence[str]) -> dict[str, ClassScores]:
    """For the classes that have objects."""
    images = [image.ranked() for image in images]
    scores, found_as, truths, truth_labels, roles = (
        np.concatenate([getattr(image, name) for image in images])
        for name in ("scores", "labels", "truths", "truth_labels", "roles")
    )
    ranking = np.argsort(-scores, kind="stable")
    scores, found_as = scores[ranking], found_as[ranking]
    verdicts = np.concatenate([image.verdicts() for image in images])[ranking]
    areas = (truths[:, 2:] - truths[:, :2]).prod(1, keepdims=True)
    counted = (roles[:, None] == Role.OBJECT) & (areas >= AREAS[:, 0]) & (areas <= AREAS[:, 1])
    return {
        name: ClassScores(scores[found_as == label], verdicts[found_as == label], objects)
        for label, name in enumerate(classes)
        if (objects := counted[truth_labels == label].sum(0))[COCO]
    }


def score_detections(
    images: Sequence[ImageResult], classes: Sequence[str], distractors: Collection[str] = ()
) -> dict[str, Any]:
    """The content of ``metrics.json``. Means leave out distractors and classes without objects."""
    by_class = score_classes(images, classes)
    headline = [scores for name, scores in by_class.items() if name not in distractors]
    if not headline:
        raise ValueError("there are no labelled objects to score against")
    confidence = _best_confidence(headline)
    per_class = {
        name: {
            "objects": by_class[name].objects if name in by_class else 0,
            "distractor": name in distractors,
        }
        | (_summary([by_class[name]], confidence) if name in by_class else {})
        for name in classes
    }
    by_size = {
        f"mAP_{size}": float(np.mean(aps))
        for size in SIZES
        if (aps := [scores.ap_by_size[size] for scores in headline if size in scores.ap_by_size])
    }
    totals = {"threshold": float(CONFIDENCES[confidence]), "images": len(images), "per_class": per_class}
    return _summary(headline, confidence) | by_size | totals
