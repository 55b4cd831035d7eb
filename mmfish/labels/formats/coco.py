"""COCO JSON."""

from collections.abc import Sequence
from typing import Any

from mmfish.labels.formats.common import facts_of, faults_reported, note_facts, report_missing_image, role_of
from mmfish.labels.text import BadFile
from mmfish.labels.tree import File, Tree
from mmfish.labels.types import (
    IGNORE_NAME,
    MODEL_LABELLED,
    UNSPLIT,
    Box,
    LabelledImage,
    LabelledSet,
    Role,
    fold,
    split_named,
)


def is_coco(content: Any) -> bool:
    if not isinstance(content, dict) or not {"images", "annotations"} & content.keys():
        return False
    first = content["annotations"][:1] if isinstance(content.get("annotations"), list) else []
    is_captions = any(isinstance(entry, dict) and "caption" in entry for entry in first)
    return len({"images", "annotations", "categories"} & content.keys()) >= 2 and not is_captions


def split_of_file(file: File) -> str:
    return split_named(file.stem) or file.folder.split


def _by_id(content: dict, section: str) -> dict[str, dict]:
    entries: dict[str, dict] = {}
    for entry in content.get(section) or []:
        if entries.setdefault(str(entry["id"]), entry) is not entry:
            raise BadFile(f"two of its {section} have the id {entry['id']}")
    return entries


def _boxes_by_image(content: dict, images: dict[str, dict], names: dict[str, str]) -> tuple[dict, set[str]]:
    """And the ids of the categories in use."""
    boxes: dict[str, list[Box]] = {key: [] for key in images}
    used = set()
    for entry in content.get("annotations") or []:
        image, category = str(entry["image_id"]), str(entry["category_id"])
        if image not in boxes or category not in names:
            missing = f"category {category}" if image in boxes else f"image {image}"
            raise BadFile(f"annotation {entry.get('id')} names {missing}, which the file does not list")
        try:
            x, y, width, height = entry["bbox"]
            x, y, width, height = float(x), float(y), float(width), float(height)
        except (KeyError, TypeError, ValueError) as error:
            raise BadFile(f"annotation {entry.get('id')} has no 'bbox' of four numbers") from error
        role = role_of(names[category], entry.get("iscrowd"), entry.get("ignore") or entry.get("difficult"))
        boxes[image].append(Box(names[category], x, y, x + width, y + height, role))
        used.add(category)
    return boxes, used


def _read(found: LabelledSet, tree: Tree, file: File, content: dict) -> None:
    categories, images = _by_id(content, "categories"), _by_id(content, "images")
    names = {
        key: "" if category["name"] is None else str(category["name"]) for key, category in categories.items()
    }
    boxes, used = _boxes_by_image(content, images, names)

    # Roboflow lists the parent of the classes as a category.
    parents = {str(entry.get("supercategory")) for entry in categories.values()}
    classes = [
        key
        for key, name in names.items()
        if name != IGNORE_NAME
        and (key in used or name not in parents or categories[key].get("supercategory") == name)
    ]
    found.classes += [names[key] for key in classes]
    split = split_of_file(file)
    found.coco_category_ids.setdefault(split, {}).update(
        {fold(names[key]): categories[key]["id"] for key in classes}
    )
    note_facts(found, content.get("info"))

    for key, entry in images.items():
        try:
            image = tree.named_image(str(entry["file_name"]), file, split)
        except BadFile as error:
            found.report("missing-image", file.path, str(error), blocking=True)
            continue
        if image is None:
            report_missing_image(found, file, str(entry["file_name"]))
            continue
        size = round(float(entry.get("width") or 0)), round(float(entry.get("height") or 0))
        labelled = LabelledImage(
            image.path, file.path, *size, boxes[key], entry["id"], MODEL_LABELLED in entry
        )
        found.add(image.folder.split if split == UNSPLIT else split, labelled)


def read(found: LabelledSet, tree: Tree, files: Sequence[tuple[File, dict]]) -> None:
    # The training file first, since its order of classes is the model's.
    for file, content in sorted(files, key=lambda pair: split_of_file(pair[0]) != "train"):
        with faults_reported(found, file.path):
            try:
                _read(found, tree, file, content)
            except KeyError as error:
                raise BadFile(f"is not complete COCO JSON: an entry lacks {error}") from error
            except (AttributeError, OverflowError, TypeError, ValueError) as error:
                raise BadFile(f"is not COCO JSON: an entry has the wrong type ({error})") from error


def document(labelled: LabelledSet, images: Sequence[tuple[str, LabelledImage]]) -> dict[str, Any]:
    """``images`` pairs each image with its ``file_name``."""
    all_boxes = (box for split in labelled.splits.values() for image in split for box in image.boxes)
    names = labelled.classes + [IGNORE_NAME] * any(box.role == Role.IGNORE for box in all_boxes)
    ids = {name: index for index, name in enumerate(names, 1)}
    entries: list[dict] = []
    annotations: list[dict] = []
    for image_id, (file_name, image) in enumerate(images, 1):
        mark = {MODEL_LABELLED: True} if image.model_labelled else {}
        entries.append(
            {"id": image_id, "file_name": file_name, "width": image.width, "height": image.height, **mark}
        )
        for name, x1, y1, x2, y2, role in image.boxes:
            bbox = [round(value, 4) for value in (x1, y1, x2 - x1, y2 - y1)]
            link = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[name]}
            flags = {"iscrowd": int(role >= Role.CROWD)} | ({"ignore": 1} if role == Role.DIFFICULT else {})
            annotations.append({**link, "bbox": bbox, "area": round(bbox[2] * bbox[3], 4), **flags})
    categories = [{"id": index, "name": name} for name, index in ids.items()]
    return {
        "info": facts_of(labelled),
        "categories": categories,
        "images": entries,
        "annotations": annotations,
    }
