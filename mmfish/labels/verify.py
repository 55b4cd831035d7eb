"""The quick checks, which follow every reader: images open, sizes agree, boxes fit, names are consistent."""

import math
import re
from collections.abc import Iterable

from mmfish.labels.images import Header, read_header
from mmfish.labels.text import BadFile
from mmfish.labels.types import RELATIVE, SPLITS, Box, LabelledImage, LabelledSet, Role, fold, tidy
from mmfish.progress import progress

_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_SLACK = 1.0  # pixels by which rounding may push a box over the edge


def _fit(boxes: Iterable[Box], width: float, height: float) -> bool:
    return all(box.x2 <= width + _SLACK and box.y2 <= height + _SLACK for box in boxes)


def _turned_upright(box: Box, header: Header) -> Box:
    """From the pixels as stored to the image as shown, for EXIF orientations 5 to 8."""
    x1, y1, x2, y2 = box.y1, box.x1, box.y2, box.x2
    if header.orientation in (6, 7):
        x1, x2 = header.width - x2, header.width - x1
    if header.orientation in (7, 8):
        y1, y2 = header.height - y2, header.height - y1
    return Box(box.name, x1, y1, x2, y2, box.role)


def _scaled(boxes: list[Box], across: float, down: float) -> list[Box]:
    return [
        Box(name, x1 * across, y1 * down, x2 * across, y2 * down, role)
        for name, x1, y1, x2, y2, role in boxes
    ]


def _in_upright_pixels(image: LabelledImage, header: Header) -> tuple[list[Box], str | None]:
    """The boxes, whatever size the label file gave the image, and a note if they were moved."""
    stated, actual, boxes = (image.width, image.height), header[:2], image.boxes
    if image.width == RELATIVE:
        return _scaled(boxes, *actual), None
    if stated == actual or min(stated) <= 0 or not boxes:
        return boxes, None
    sizes = f"gives {image.path.name} as {stated[0]}x{stated[1]}, and it is {actual[0]}x{actual[1]}"
    if not _fit(boxes, *stated) and _fit(boxes, *actual):
        return boxes, f"{sizes}; the boxes fit only the real size, and are kept"
    if stated == actual[::-1] and header.orientation >= 5:
        turned = [_turned_upright(box, header) for box in boxes]
        return turned, f"{sizes} after EXIF rotation; the boxes were rotated with it"
    across, down = actual[0] / stated[0], actual[1] / stated[1]
    if _fit(boxes, *stated) and not _fit(boxes, *actual) and math.isclose(across, down, rel_tol=0.02):
        return _scaled(boxes, across, down), f"{sizes}; the boxes fit only the stated size, and were scaled"
    raise BadFile(
        f"{sizes}. The boxes could be in either size's pixels: correct the size, or scale the boxes"
    )


def _clipped(found: LabelledSet, image: LabelledImage) -> list[Box]:
    file, width, height = image.label_file or image.path, float(image.width), float(image.height)
    kept = []
    for box in image.boxes:
        name, x1, y1, x2, y2, role = box
        if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
            kept.append(box)
            continue
        which = f"the '{name}' box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of {image.path.name}"
        inside = Box(name, max(x1, 0.0), max(y1, 0.0), min(x2, width), min(y2, height), role)
        if not math.isfinite(x1 + y1 + x2 + y2):
            found.report("bad-box", file, f"{which} is not finite", blocking=True)
        elif x2 < x1 or y2 < y1:
            found.report("bad-box", file, f"{which} has a negative width or height", blocking=True)
        elif x2 == x1 or y2 == y1:
            found.report("empty-box", file, f"{which} has no area, and is left out")
        elif inside.x2 <= inside.x1 or inside.y2 <= inside.y1:
            found.report("box-outside", file, f"{which} lies outside the image, and is left out")
        else:
            kept.append(inside)
            if max(-x1, -y1, x2 - width, y2 - height) > 0.05:  # less is the rounding of fractions
                found.report("box-outside", file, f"{which} reaches outside the image, and is clipped")
    if len(set(kept)) < len(kept):
        found.report("repeated-box", file, f"{image.path.name} has the same box twice; both are kept")
    return kept


def _verified(found: LabelledSet, image: LabelledImage) -> bool:
    try:
        header = read_header(image.path)
    except BadFile as error:
        found.report("unreadable-image", image.path, str(error), blocking=True)
        return False
    try:
        image.boxes, note = _in_upright_pixels(image, header)
    except BadFile as error:
        found.report("wrong-size", image.label_file or image.path, str(error), blocking=True)
    else:
        if note:
            found.report("wrong-size", image.label_file or image.path, note)
    image.width, image.height = header[:2]
    image.boxes = _clipped(found, image)
    return True


def _unify_names(found: LabelledSet) -> None:
    """One spelling for each class: the first that is declared, or else the first that is used."""
    spellings: dict[str, str] = {}
    for name in found.classes:
        if not name.strip() or _CONTROL.search(tidy(name)):
            continue  # reported below, if a box has it
        spellings.setdefault(fold(name), tidy(name))
    declared = list(spellings.values())
    renames: dict[str, str] = {}
    for images in found.splits.values():
        for image in images:
            for index, box in enumerate(image.boxes):
                if box.role == Role.IGNORE:
                    continue
                if box.name not in renames:
                    renames[box.name] = spellings.setdefault(fold(box.name), tidy(box.name))
                    if not box.name.strip() or _CONTROL.search(renames[box.name]):
                        fault = f"the class name {box.name!r} is empty or holds a control character"
                        found.report("bad-class", image.label_file or image.path, fault, blocking=True)
                    elif renames[box.name] != tidy(box.name):
                        note = f"'{box.name}' differs from '{renames[box.name]}' only in case"
                        found.report(
                            "class-case", image.label_file or image.path, f"{note}; they are one class"
                        )
                if renames[box.name] != box.name:
                    image.boxes[index] = box._replace(name=renames[box.name])
    found.classes = declared + sorted(list(spellings.values())[len(declared) :], key=fold)
    distractors = set(map(fold, found.distractors))
    found.distractors = [name for name in found.classes if fold(name) in distractors]


def verify(found: LabelledSet) -> None:
    """Correct ``found`` in place. Whatever is dropped or moved is reported."""
    splits = {}
    for name in sorted(found.splits, key=lambda name: (*SPLITS, name).index(name)):
        checked = progress(found.splits[name], f"checking {name}", unit="image")
        if images := [image for image in checked if _verified(found, image)]:
            splits[name] = images
    found.splits = splits
    _unify_names(found)
