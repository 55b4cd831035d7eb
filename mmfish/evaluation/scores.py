"""COCO's AP, the papers' AP, and precision, recall and F1 at one confidence threshold."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmfish.evaluation.matching import COCO, IGNORED, PAPER, RIGHT, match
from mmfish.labels.types import Role

_RECALLS = np.linspace(0, 1, 101)
_CONFIDENCES = np.arange(1000) / 1000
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


def _curve(verdicts: np.ndarray, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """Recall after each detection, and the best precision at that recall or more."""
    found = np.cumsum(verdicts[verdicts != IGNORED] == RIGHT)
    precision = found / np.arange(1, len(found) + 1)
    return found / objects, np.maximum.accumulate(precision[::-1])[::-1]


def _coco_ap(recall: np.ndarray, envelope: np.ndarray) -> float:
    return float(np.append(envelope, 0)[np.searchsorted(recall, _RECALLS)].mean())


def _paper_ap(recall: np.ndarray, envelope: np.ndarray) -> float:
    if len(recall) == 0:
        return 0.0
    sampled = np.interp(_RECALLS, np.r_[0, recall, 1], np.r_[1, envelope, 0])
    return float((sampled[1:] + sampled[:-1]).mean() / 2)


def _f1(precision: Any, recall: Any) -> Any:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-16)


class _ClassScores:
    def __init__(self, scores: np.ndarray, verdicts: np.ndarray, objects: int) -> None:
        coco = [_coco_ap(*_curve(column, objects)) for column in verdicts[:, COCO].T]
        paper = [_paper_ap(*_curve(column, objects)) for column in verdicts[:, PAPER].T]
        self.aps = np.array([coco[0], np.mean(coco), paper[0], np.mean(paper)])
        counted = verdicts[:, PAPER, 0] != IGNORED
        shown = np.searchsorted(-scores[counted], -_CONFIDENCES, side="right")
        found = np.r_[0, np.cumsum(verdicts[counted, PAPER, 0] == RIGHT)][shown]
        self.precision, self.recall = found / np.maximum(shown, 1), found / objects


def _best_confidence(classes: Sequence[_ClassScores]) -> int:
    f1 = np.mean([_f1(scores.precision, scores.recall) for scores in classes], axis=0)
    smoothed = np.convolve(np.pad(f1, _SMOOTHING // 2, "edge"), np.ones(_SMOOTHING), "valid")
    return int(smoothed.argmax())


def _summary(classes: Sequence[_ClassScores], confidence: int) -> dict[str, float]:
    precision = float(np.mean([scores.precision[confidence] for scores in classes]))
    recall = float(np.mean([scores.recall[confidence] for scores in classes]))
    aps = dict(zip(AP_NAMES, np.mean([scores.aps for scores in classes], axis=0).tolist(), strict=True))
    return {**aps, "precision": precision, "recall": recall, "f1": float(_f1(precision, recall))}


def score_detections(
    images: Sequence[ImageResult], classes: Sequence[str], distractors: Collection[str] = ()
) -> dict[str, Any]:
    """The content of ``metrics.json``. Means leave out distractors and classes without objects."""
    all_scores, all_labels, all_verdicts = [], [], []
    objects = np.zeros(len(classes), int)
    for image in images:
        order = np.argsort(-image.scores, kind="stable")
        labels, truth_labels = image.labels[order].astype(np.int64), image.truth_labels.astype(np.int64)
        boxes, truths = image.boxes[order].astype(np.float64), image.truths.astype(np.float64)
        all_verdicts.append(match(boxes, labels, truths, truth_labels, image.roles.astype(np.int64)))
        all_scores.append(image.scores[order].astype(np.float64))
        all_labels.append(labels)
        np.add.at(objects, truth_labels[image.roles == Role.OBJECT], 1)
    ranking = np.argsort(-np.concatenate(all_scores), kind="stable")
    scores, found_as, verdicts = (
        np.concatenate(parts)[ranking] for parts in (all_scores, all_labels, all_verdicts)
    )

    by_class = {
        name: _ClassScores(scores[found_as == label], verdicts[found_as == label], objects[label])
        for label, name in enumerate(classes)
        if objects[label]
    }
    headline = [scores for name, scores in by_class.items() if name not in distractors]
    if not headline:
        raise ValueError("there are no labelled objects to score against")
    confidence = _best_confidence(headline)
    per_class = {
        name: {"objects": int(count), "distractor": name in distractors}
        | (_summary([by_class[name]], confidence) if count else {})
        for name, count in zip(classes, objects, strict=True)
    }
    totals = {"threshold": float(_CONFIDENCES[confidence]), "images": len(images), "per_class": per_class}
    return _summary(headline, confidence) | totals
