"""The scores as an MMEngine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.dist import broadcast_object_list, gather_object, is_main_process
from mmengine.evaluator import BaseMetric

from mmfish.drawing import SHEET_IMAGES, Mark, evenly_spaced, write_contact_sheet
from mmfish.evaluation.analysis import analyse
from mmfish.evaluation.scores import ImageResult, score_detections
from mmfish.files import write_json
from mmfish.registry import METRICS


class _Sample(NamedTuple):
    path: str
    image_id: int | str
    result: ImageResult


@METRICS.register_module()
class FishMetric(BaseMetric):
    """COCO AP, the papers' AP, precision, recall and F1. ``report`` holds the last scores in full.

    The test pipeline must pack ``img_id``, ``img_path`` and ``instances`` as ``meta_keys``.

    Args:
        outfile_prefix: If given, detections go to ``<outfile_prefix>.bbox.json`` as COCO results.
        format_only: Whether to write those and score nothing.
        prefix: Put before the scores' names in logs.
    """

    def __init__(
        self, outfile_prefix: str | None = None, format_only: bool = False, prefix: str = ""
    ) -> None:
        super().__init__(prefix="unset")  # BaseMetric warns about an empty one
        self.prefix, self.outfile_prefix, self.format_only = prefix, outfile_prefix, format_only
        self.report: dict[str, Any] = {}
        self._scored: list[_Sample] = []

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            truths, found = sample["instances"], sample["pred_instances"]
            result = ImageResult(
                found["bboxes"].cpu().numpy(),
                found["scores"].cpu().numpy(),
                found["labels"].cpu().numpy(),
                np.array([truth["bbox"] for truth in truths]).reshape(-1, 4),
                np.array([truth["bbox_label"] for truth in truths], int),
                np.array([truth.get("role", 2 * truth["ignore_flag"]) for truth in truths], int),
            )
            self.results.append(_Sample(sample["img_path"], sample["img_id"], result))

    def evaluate(self, size: int) -> dict[str, float]:
        # MMEngine would collect through a folder, which machines need not share.
        parts = gather_object(self.results) or []
        self.results: list[_Sample] = []
        outcome: list[Any] = [None, None]
        if is_main_process():
            # Back into the dataset's order, without the repeats that a sampler may pad with.
            samples = [parts[index % len(parts)][index // len(parts)] for index in range(size)]
            outcome = [self.compute_metrics(samples), self.report]
        broadcast_object_list(outcome)
        metrics, self.report = outcome
        return {f"{self.prefix}/{name}" if self.prefix else name: value for name, value in metrics.items()}

    def compute_metrics(self, results: list[_Sample]) -> dict[str, float]:
        meta = self.dataset_meta
        if self.outfile_prefix:
            self._write_coco_results(results, Path(f"{self.outfile_prefix}.bbox.json"))
        if self.format_only:
            return {}
        self.report = score_detections(
            [sample.result for sample in results], meta["classes"], meta.get("distractors", ())
        )
        self.report["generated_data"] = meta.get("generated", False)
        self._scored = results
        return {name: value for name, value in self.report.items() if isinstance(value, float)}

    def _write_coco_results(self, samples: list[_Sample], path: Path) -> None:
        ids = self.dataset_meta.get("category_ids", range(1, len(self.dataset_meta["classes"]) + 1))
        detections = [
            {
                "image_id": image_id,
                "category_id": ids[label],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": score,
            }
            for _, image_id, result in samples
            for (x1, y1, x2, y2), score, label in zip(*(part.tolist() for part in result[:3]), strict=True)
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, detections)

    def draw(self, path: Path) -> None:
        """Some of the last images, with the detections that reach the threshold."""
        classes, hidden = self.dataset_meta["classes"], self.dataset_meta.get("distractors", ())
        threshold = self.report["threshold"]

        def marks(result: ImageResult) -> list[Mark]:
            return [
                Mark(box, label, f"{classes[label]} {score:.2f}")
                for box, score, label in zip(*(part.tolist() for part in result[:3]), strict=True)
                if score >= threshold and classes[label] not in hidden
            ]

        kind = "GENERATED images" if self.report["generated_data"] else "Images"
        title = f"{kind} with the model's detections of confidence {threshold:.3f} or more"
        shown = evenly_spaced(self._scored, SHEET_IMAGES)
        write_contact_sheet(path, title, [(Path(sample.path), marks(sample.result)) for sample in shown])

    def analysis(self) -> dict[str, Any]:
        """What the figures of the last images show."""
        results = [(sample.path, sample.result) for sample in self._scored]
        return analyse(results, self.dataset_meta["classes"], self.report)


def fish_metric(evaluator: Any) -> FishMetric | None:
    return next((metric for metric in evaluator.metrics if isinstance(metric, FishMetric)), None)
