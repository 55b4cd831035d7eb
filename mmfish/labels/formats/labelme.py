"""LabelMe JSON, old and new, and X-AnyLabeling's form of it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmfish.labels.formats.common import faults_reported, report_missing_image, role_of, split_of
from mmfish.labels.text import BadFile
from mmfish.labels.tree import File, Tree
from mmfish.labels.types import MODEL_LABELLED, Box, LabelledImage, LabelledSet, Role, fold

_WITH_AREA = {
    "rectangle",
    "polygon",
    "circle",
    "mask",
    "rotation",
    "oriented_rectangle",
    "quadrilateral",
    "cuboid",
}
_WITHOUT_AREA = {"point", "points", "line", "linestrip"}


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def _box(shape: dict, kind: str) -> Box:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not all(math.isfinite(x + y) for x, y in points):
        raise ValueError
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    xs, ys = zip(*points, strict=True)
    name, flags = shape["label"], shape.get("flags") or {}
    if not isinstance(name, str | int) or not str(name).strip():
        raise ValueError
    role = role_of(str(name), flags.get("crowd"), shape.get("difficult") or flags.get("difficult"))
    return Box(str(name), min(xs), min(ys), max(xs), max(ys), role)


def _boxes(found: LabelledSet, file: Path, shapes: list) -> list[Box]:
    objects: dict[Any, Box] = {}
    for number, shape in enumerate(shapes, 1):
        try:
            kind = fold(shape.get("shape_type") or "polygon")
            if kind not in _WITH_AREA and kind not in _WITHOUT_AREA:
                raise BadFile(f"shape {number} has the unknown shape_type '{kind}'")
            if kind in _WITHOUT_AREA or shape["label"] == "_background_":
                found.report(
                    "not-a-box", file, f"shape {number}, the {kind} '{shape['label']}', gives no box"
                )
                continue
            box = _box(shape, kind)
        except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise BadFile(
                f"shape {number} needs a 'label', and 'points' that are pairs of numbers"
            ) from error
        # Outlines that share a label and a group are parts of one object.
        is_part = shape.get("group_id") is not None and kind != "rectangle" and box.role != Role.IGNORE
        key = (fold(box.name), str(shape["group_id"])) if is_part else number
        old = objects.get(key, box)
        objects[key] = Box(
            old.name,
            min(old.x1, box.x1),
            min(old.y1, box.y1),
            max(old.x2, box.x2),
            max(old.y2, box.y2),
            old.role,
        )
    return list(objects.values())


def _image(tree: Tree, file: File, written: str, has_data: bool) -> File | None:
    paired = tree.paired_image(file, written)
    if paired is not None and fold(written).replace("\\", "/").rpartition("/")[2] in ("", fold(paired.name)):
        return paired
    if paired is None and has_data:
        return file
    named = tree.named_image(written, file, file.folder.split)
    if paired is not None and named is not None and named.path != paired.path:
        raise BadFile(f"could label {paired.path}, by its own name, or {named.path}, by its imagePath")
    return paired or named


def _read(found: LabelledSet, tree: Tree, file: File, content: dict) -> None:
    written = str(content.get("imagePath") or "")
    image = _image(tree, file, written, bool(content.get("imageData")))
    if image is None:
        report_missing_image(found, file, written)
        return
    try:
        width, height = (round(float(content.get(key) or 0)) for key in ("imageWidth", "imageHeight"))
        shapes = list(content["shapes"] or [])
    except (OverflowError, TypeError, ValueError) as error:
        raise BadFile("needs numbers for imageWidth and imageHeight, and a list of shapes") from error
    by_model = isinstance(content.get("flags"), dict) and bool(content["flags"].get(MODEL_LABELLED))
    boxes = _boxes(found, file.path, shapes)
    found.add(
        split_of(image, file), LabelledImage(image.path, file.path, width, height, boxes, None, by_model)
    )


def read(found: LabelledSet, tree: Tree, files: Sequence[tuple[File, dict]]) -> None:
    for file, content in files:
        with faults_reported(found, file.path):
            _read(found, tree, file, content)


def document(image: LabelledImage, image_path: str) -> dict[str, Any]:
    def shape(box: Box) -> dict[str, Any]:
        flags = {box.role.name.lower(): True} if box.role in (Role.DIFFICULT, Role.CROWD) else {}
        points = [[round(x, 4), round(y, 4)] for x, y in (box[1:3], box[3:5])]
        return {
            "label": box.name,
            "points": points,
            "group_id": None,
            "shape_type": "rectangle",
            "flags": flags,
        }

    return {
        "version": "5.0.1",
        "flags": {MODEL_LABELLED: True} if image.model_labelled else {},
        "shapes": [shape(box) for box in image.boxes],
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": image.height,
        "imageWidth": image.width,
    }
