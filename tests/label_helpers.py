import json
from pathlib import Path

import cv2
import numpy as np

from mmfish.labels import read_labels

BOX = ("fish", 10, 20, 50, 60)
YOLO_ROW = "0 0.3 0.5 0.4 0.5\n"  # BOX, in an image of 100 x 80


def scene(seed, size=(100, 80)):
    return cv2.resize(
        np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC
    )


def build(files, root="data"):
    """Each value is text, bytes, JSON content, pixels, or None for an image unlike the others."""
    for seed, (name, content) in enumerate(files.items()):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, np.ndarray):
            content = cv2.imencode(path.suffix.lower(), scene(seed) if content is None else content)[
                1
            ].tobytes()
        if isinstance(content, dict):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(root)


def voc(filename="a.jpg", size=(100, 80), boxes=(BOX,), extra=""):
    objects = "".join(
        f"<object>\n<name>{name}</name>{extra}\n<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n</object>\n"
        for name, x1, y1, x2, y2 in boxes
    )
    dimensions = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>{filename}</filename>\n{dimensions}\n{objects}</annotation>\n"


def labelme(path="a.jpg", size=(100, 80), boxes=(BOX,)):
    shapes = [
        {"label": name, "points": [[x2, y2], [x1, y1]], "shape_type": "rectangle"}
        for name, x1, y1, x2, y2 in boxes
    ]
    return {"shapes": shapes, "imagePath": path, "imageWidth": size[0], "imageHeight": size[1]}


def coco(*names, size=(100, 80), boxes=(BOX,)):
    return {
        "categories": [{"id": 3, "name": boxes[0][0]}],
        "images": [
            {"id": index, "file_name": name, "width": size[0], "height": size[1]}
            for index, name in enumerate(names)
        ],
        "annotations": [
            {"id": index, "image_id": index, "category_id": 3, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for index in range(len(names))
            for _, x1, y1, x2, y2 in boxes
        ],
    }


def boxes_of(image):
    return [(box.name, *(round(value, 3) for value in box[1:5])) for box in image.boxes]


def clean_reading(root, **options):
    """``{split: {image: boxes}}`` of a folder that must have no problems."""
    labelled = read_labels(root, **options)
    assert labelled.problems == []
    return {
        split: {image.path.relative_to(labelled.root).as_posix(): boxes_of(image) for image in images}
        for split, images in labelled.splits.items()
    }
