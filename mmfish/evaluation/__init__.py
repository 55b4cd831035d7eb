"""Scores. Only ``metric`` needs torch."""

from mmfish.evaluation.scores import ImageResult, score_detections

__all__ = ["ImageResult", "score_detections"]
