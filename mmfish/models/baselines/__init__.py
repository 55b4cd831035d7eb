"""What the papers' baselines need beyond MMYOLO and MMDetection."""

from mmfish.models.baselines.stock_heads import (
    LetterboxCenterNetHead,
    MendedSSDHead,
    ScaledYOLOv5Head,
    ScaledYOLOv7Head,
)
from mmfish.models.baselines.yolov4_tiny import YOLOv4TinyBackbone, YOLOv4TinyNeck
from mmfish.models.baselines.yolov10 import YOLOv10Head, YOLOv10HeadModule, YOLOv10nBackbone, YOLOv10nNeck
from mmfish.models.baselines.yolov10_blocks import PSA

__all__ = [
    "PSA",
    "LetterboxCenterNetHead",
    "MendedSSDHead",
    "ScaledYOLOv5Head",
    "ScaledYOLOv7Head",
    "YOLOv4TinyBackbone",
    "YOLOv4TinyNeck",
    "YOLOv10Head",
    "YOLOv10HeadModule",
    "YOLOv10nBackbone",
    "YOLOv10nNeck",
]
