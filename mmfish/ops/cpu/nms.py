"""Class-wise NMS that stops at its quota. torchvision's and mmcv's go on through all the boxes."""

import numpy as np

from mmfish.compiling import compiled


@compiled
def strongest_apart(boxes: np.ndarray, labels: np.ndarray, iou_threshold: float, quota: int) -> np.ndarray:
    """The indices of the boxes to keep. They come most confident first."""
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    kept, count = np.empty(min(quota, len(boxes)), np.int64), 0
    for box in range(len(boxes)):
        if count == quota:
            break
        for other in kept[:count]:
            if labels[other] == labels[box]:
                width = min(boxes[box, 2], boxes[other, 2]) - max(boxes[box, 0], boxes[other, 0])
                height = min(boxes[box, 3], boxes[other, 3]) - max(boxes[box, 1], boxes[other, 1])
                shared = max(width, 0) * max(height, 0)
                if shared > iou_threshold * (areas[box] + areas[other] - shared):
                    break
        else:
            kept[count], count = box, count + 1
    return kept[:count]
