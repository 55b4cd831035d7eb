"""A trained model as a function from an image to its detections."""

from os import PathLike
from pathlib import Path

import numpy as np

from mmfish.errors import InputError
from mmfish.inference.detections import Detections
from mmfish.labels.images import read_image


class Detector:
    """``Detector('best.pth')('pond.jpg')``. The checkpoint supplies all else, and no code in it is run.

    Args:
        model: A checkpoint that mmfish trained.
        score_thr: The least confidence to report. By default the model's own, at which F1 was best.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default, a GPU if there is one.
        show_distractors: Whether to report the classes that were trained on only to be told apart.
    """

    def __init__(
        self,
        model: str | PathLike,
        score_thr: float | None = None,
        device: str | None = None,
        show_distractors: bool = False,
    ) -> None:
        from mmfish.inference.torch_backend import TorchBackend

        if score_thr is not None and not 0 <= score_thr <= 1:
            raise InputError(f"the score threshold must be from 0 to 1, not {score_thr}")
        self._backend = TorchBackend(Path(model), device)
        self.classes, self.distractors = self._backend.classes, self._backend.distractors
        self.score_thr = self._backend.threshold if score_thr is None else score_thr
        self.show_distractors = show_distractors

    def __call__(self, image: str | PathLike | np.ndarray, score_thr: float | None = None) -> Detections:
        """``image`` is a file, or ``[H, W, 3]`` 8-bit pixels in OpenCV's BGR order."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8 or pixels.size == 0:
            raise ValueError(f"expected an [H, W, 3] array of uint8, got {pixels.shape} of {pixels.dtype}")
        boxes, scores, labels = self._backend.detect(
            pixels, self.score_thr if score_thr is None else score_thr
        )
        found = Detections(boxes, scores, labels, self.classes, (pixels.shape[1], pixels.shape[0]))
        hidden = [] if self.show_distractors else [self.classes.index(name) for name in self.distractors]
        return found[~np.isin(labels, hidden) & (boxes[:, 2:] > boxes[:, :2]).all(1)]
