import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmfish.evaluation import ImageResult
from mmfish.labels import Role


def image(boxes, scores, truths, labels=None, truth_labels=None, roles=None):
    def whole(values, count):
        return np.zeros(count, int) if values is None else np.array(values, int)

    boxes, truths = (np.array(values, float).reshape(-1, 4) for values in (boxes, truths))
    return ImageResult(
        boxes,
        np.array(scores, float),
        whole(labels, len(boxes)),
        truths,
        whole(truth_labels, len(truths)),
        whole(roles, len(truths)),
    )


def random_image(random, crowds):
    corners = random.uniform(0, 60, (random.integers(0, 12), 2))
    truths = np.hstack([corners, corners + random.uniform(15, 40, corners.shape)])
    truth_labels = random.integers(0, 3, len(truths))
    picks = random.integers(0, len(truths), random.integers(0, 130)) if len(truths) else []
    boxes = truths[picks] + random.normal(0, 2, (len(picks), 4))
    labels = np.where(random.random(len(picks)) < 0.8, truth_labels[picks], 1)
    roles = (random.random(len(truths)) < crowds) * Role.CROWD
    return image(boxes, random.random(len(picks)).round(2), truths, labels, truth_labels, roles)


def pycocotools_precision(images, sizes=0):
    def record(image_id, box, label, **rest):
        size = box[2:] - box[:2]
        return {
            "image_id": image_id,
            "category_id": int(label),
            "bbox": [*box[:2], *size],
            "area": size.prod(),
            **rest,
        }

    truths, detections = [], []
    for index, result in enumerate(images):
        truths += [
            record(index, box, label, iscrowd=int(role > 0))
            for box, label, role in zip(*result[3:], strict=True)
        ]
        detections += [
            record(index, box, label, score=score) for box, score, label in zip(*result[:3], strict=True)
        ]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(images))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [{**truth, "id": index + 1} for index, truth in enumerate(truths)],
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(detections), "bbox")
    evaluation.params.maxDets = [300]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., sizes, 0]
