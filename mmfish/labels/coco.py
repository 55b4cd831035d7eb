"""COCO JSON."""

from pathlib import Path
from typing import Any

from mmfish.labels.text import BadFile
from mmfish.labels.tree import Tree
from mmfish.labels.types import UNSPLIT, Box, LabelledImage, LabelledSet, Role, fold, split_named


def is_coco(content: Any) -> bool:
    return (
        isinstance(content, dict)
        and "images" in content
        and ("annotations" in content or "categories" in content)
    )


def split_of_file(tree: Tree, file: Path) -> str:
    return split_named(file.stem) or tree.split_of(file)


def _by_id(content: dict, section: str) -> dict[str, dict]:
    entries: dict[str, dict] = {}
    for entry in content.get(section) or []:
        if str(entry["id"]) in entries:
            raise BadFile(f"two of its {section} have the id {entry['id']}")
        entries[str(entry["id"])] = entry
    return entries


def _box(annotation: dict, name: str) -> Box:
    try:
        x, y, width, height = map(float, annotation["bbox"])
    except (KeyError, TypeError, ValueError) as error:
        raise BadFile(f"annotation {annotation.get('id')} has no 'bbox' of four numbers") from error
    role = Role.OBJECT
    if name == "__ignore__":
        role = Role.IGNORE
    elif int(annotation.get("iscrowd") or 0):
        role = Role.CROWD
    elif annotation.get("ignore") or annotation.get("difficult"):
        role = Role.DIFFICULT
    return Box(name, x, y, x + width, y + height, role)


def _read(found: LabelledSet, tree: Tree, file: Path, content: dict) -> None:
    categories, images = _by_id(content, "categories"), _by_id(content, "images")
    names = {key: str(category["name"]) for key, category in categories.items()}
    boxes: dict[str, list[Box]] = {key: [] for key in images}
    used = set()
    for annotation in content.get("annotations") or []:
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in images or category not in names:
            missing = f"category {category}" if image in images else f"image {image}"
            raise BadFile(f"annotation {annotation.get('id')} names {missing}, which the file does not list")
        boxes[image].append(_box(annotation, names[category]))
        used.add(category)

    # Roboflow lists the parent of the classes as a category.
    parents = {str(entry.get("supercategory")) for entry in categories.values()}
    is_parent = {
        key: name in parents and categories[key].get("supercategory") != name for key, name in names.items()
    }
    classes = [
        key for key, name in names.items() if name != "__ignore__" and (key in used or not is_parent[key])
    ]
    found.classes += [names[key] for key in classes]
    split = split_of_file(tree, file)
    ids = found.coco_category_ids.setdefault(split, {})
    ids.update({fold(names[key]): categories[key]["id"] for key in classes})
    if isinstance(content.get("info"), dict):
        found.generated |= content["info"].get("generated") is True
        found.distractors += map(str, content["info"].get("distractors", []))

    listed = found.splits.setdefault(split, [])
    for key, entry in images.items():
        try:
            path = tree.find_image(str(entry["file_name"]), file, split)
        except BadFile as error:
            found.report("missing-image", file, str(error), blocking=True)
            continue
        width, height = (round(float(entry.get(side) or 0)) for side in ("width", "height"))
        image_split = listed if split != UNSPLIT else found.splits.setdefault(tree.split_of(path), [])
        image_split.append(LabelledImage(path, file, width, height, boxes[key], entry["id"]))


def read_coco(found: LabelledSet, tree: Tree, file: Path, content: dict) -> None:
    """Add one file's classes and images to ``found``."""
    try:
        _read(found, tree, file, content)
    except KeyError as error:
        raise BadFile(f"is not complete COCO JSON: an entry lacks {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise BadFile(f"is not COCO JSON: an entry has the wrong type ({error})") from error
