"""An export beside torch, where MMYOLO's own code decodes every box."""

from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.config import ConfigDict

from mmfish.errors import InputError
from mmfish.inference.backend import Found
from mmfish.inference.exported import ExportedBackend
from mmfish.labels.fitting import Fit
from mmfish.labels.ponds import draw_pond

_CANDIDATES = 2000
_FAR = 2000  # MMYOLO clips boxes to the image, so they are moved this far into a larger one
_SCORE_TOLERANCE, _PIXEL_TOLERANCE = 2e-3, 0.25


class Difference(NamedTuple):
    score: float
    pixels: float


@torch.no_grad()
def _candidates(model: Any, padded: np.ndarray) -> Found:
    """Every point's box for every class, unclipped."""
    images = model.data_preprocessor({"inputs": [torch.from_numpy(padded).permute(2, 0, 1)]})["inputs"]
    cfg = ConfigDict(score_thr=-1, nms_pre=10**9, multi_label=True)
    meta = {"ori_shape": (10**6,) * 2, "scale_factor": (1, 1), "pad_param": (-_FAR,) * 4}
    found = model.bbox_head.predict_by_feat(
        *model.bbox_head(model.extract_feat(images)), batch_img_metas=[meta], cfg=cfg, with_nms=False
    )[0]
    return found.bboxes.numpy() - _FAR, found.scores.numpy(), found.labels.numpy()


def _differences(expected: Found, found: Found) -> list[Difference]:
    """From each detection to the candidate that is most like it, and between the best scores."""
    boxes, scores, labels = expected
    differences = [Difference(abs(scores[0] - found[1].max(initial=0)), 0)]
    for box, score, label in zip(*found, strict=True):
        if np.abs(box).max() > _FAR:  # as a barely trained YOLOX gives
            continue
        alike = np.flatnonzero((labels == label) & (np.abs(boxes[:, 0] - box[0]) < 4))
        gaps = np.stack([np.abs(scores[alike] - score), np.abs(boxes[alike] - box).max(1, initial=0)], 1)
        ranks = (gaps / (_SCORE_TOLERANCE, _PIXEL_TOLERANCE)).max(1, initial=0)
        differences.append(Difference(*gaps[ranks.argmin()]) if len(alike) else Difference(1, np.inf))
    return differences


def _shapes(fit: Fit) -> list[tuple[int, int]]:
    side = min(fit.width, 640)
    short = max(side * 3 // 5 // 32, 1) * 32
    return [(fit.width, fit.height)] if fit.fixed else [(side, short), (short, side)]


def check_export(model: Any, exported: ExportedBackend, source: str) -> Difference:
    """The largest difference on generated images. One beyond rounding raises ``InputError``."""
    differences = []
    for seed, size in enumerate(_shapes(exported.fit)):
        image = draw_pond(np.random.default_rng(seed), *size)[0]
        expected = _candidates(model, image)
        threshold = float(expected[1][:_CANDIDATES][-1]) * 0.99
        differences += _differences(expected, exported.run(image, threshold))
    worst = Difference(*np.max(differences, 0).tolist())
    if not (worst.score <= _SCORE_TOLERANCE and worst.pixels <= _PIXEL_TOLERANCE):
        raise InputError(
            f"{source}: on {exported.name}, its export differs from torch by {worst.score:.2g} in score and "
            f"{worst.pixels:.2g} pixels, so nothing was written"
        )
    return worst
