"""The MMDetection dataset, sampler and transforms over ``mmfish.labels``."""

import mmyolo.datasets  # noqa: F401  registers yolov5_collate

from mmfish.datasets.dataset import FishDataset
from mmfish.datasets.enhance import CannyEdges, SigmoidContrast
from mmfish.datasets.letterbox import Letterbox
from mmfish.datasets.mosaic import MosaicAffine
from mmfish.datasets.sampler import SeededSampler

__all__ = ["CannyEdges", "FishDataset", "Letterbox", "MosaicAffine", "SeededSampler", "SigmoidContrast"]
