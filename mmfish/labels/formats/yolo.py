"""YOLO text files: a class number, then a box or a polygon in fractions of the upright image."""

import math
from collections.abc import Sequence
from typing import Any

from mmfish.labels.formats.common import faults_reported, report_missing_image, split_of
from mmfish.labels.formats.yolo_names import MAX_CLASSES, NAME_LISTS, Names, name_lists, names_for, yaml_names
from mmfish.labels.text import BadFile, read_text
from mmfish.labels.tree import File, Folder, Tree
from mmfish.labels.types import RELATIVE, UNSPLIT, Box, LabelledImage, LabelledSet, Role

_FAR_OUTSIDE = 2.0  # a fraction beyond this is a pixel count


def looks_like_labels(file: File) -> bool:
    try:
        first_row = read_text(file.path).lstrip().partition("\n")[0]
        return len([float(word) for word in first_row.split()]) >= 5
    except (BadFile, ValueError):
        return False


def label_files(tree: Tree) -> list[File]:
    """Text files with an image's stem, and others that hold rows of numbers."""
    files = [
        file
        for file in tree.others[".txt"]
        if file.name.lower() not in NAME_LISTS and "imagesets" not in file.folder.place
    ]
    return [file for file in files if tree.images_like(file) or looks_like_labels(file)]


def _box(words: list[str], names: Names, has_keypoints: bool) -> Box:
    try:
        label, *values = map(float, words)
    except ValueError as error:
        raise BadFile(f"'{' '.join(words)[:60]}' is not a row of numbers with spaces between them") from error
    if len(values) in (4, 5) or (has_keypoints and len(values) > 4):  # a fifth value is a confidence
        x, y, width, height = values = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise BadFile(f"has {len(words)} values; a box has 5, and a polygon an odd number from 7")
    if not math.isfinite(sum(values)) or max(values) >= _FAR_OUTSIDE:
        raise BadFile(f"{max(values):g} is not a fraction of the image; YOLO coordinates lie from 0 to 1")
    if label in names:
        return Box(names[int(label)], *corners)
    if not (label.is_integer() and 0 <= label < MAX_CLASSES):
        raise BadFile(f"the class {words[0]} is not a whole number from 0 to {MAX_CLASSES - 1}")
    if names:
        raise BadFile(f"the class {words[0]} has no name; the names end at {max(names)}")
    return Box(str(int(label)), *corners)


def _boxes(file: File, names: Names, has_keypoints: bool) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(file.path).splitlines(), 1):
        if words := line.split():
            try:
                boxes.append(_box(words, names, has_keypoints))
            except BadFile as error:
                raise BadFile(f"line {number}: {error}") from error
    return boxes


def _add_backgrounds(found: LabelledSet, tree: Tree, labelled: set[int]) -> None:
    """In YOLO's convention, an image without a label file has no objects."""
    folders = {image.folder.parts for image in tree.images if id(image) in labelled}
    # Such as images/val, even if all its images are empty; but not a folder of plots that is called val.
    folders |= {one.parts for one in tree.folders if one.split != UNSPLIT and len(one.place) < len(one.parts)}
    for image in tree.images:
        if id(image) not in labelled and image.folder.parts in folders:
            found.report("no-label-file", image.path, "has no label file, so it counts as having no objects")
            found.add(image.folder.split, LabelledImage(image.path, None, RELATIVE, RELATIVE, []))


def read(
    found: LabelledSet, tree: Tree, files: Sequence[File], described: tuple[File, dict[str, Any]] | None
) -> None:
    lists, from_yaml = name_lists(found, tree), None
    if described:
        with faults_reported(found, described[0].path):
            from_yaml = (described[0], names) if (names := yaml_names(described[1])) else None
    has_keypoints = described is not None and "kpt_shape" in described[1]
    folders: dict[tuple[str, ...], Folder] = {file.folder.parts: file.folder for file in files}
    names_in = {parts: names_for(folder, lists, from_yaml) for parts, folder in folders.items()}
    for parts in sorted(folders, key=lambda parts: folders[parts].split != "train"):
        found.classes += names_in[parts].values()

    labelled = set()
    for file in files:
        try:
            if (image := tree.paired_image(file)) is None:
                report_missing_image(found, file)
                continue
            labelled.add(id(image))
            boxes = _boxes(file, names_in[file.folder.parts], has_keypoints)
        except BadFile as error:
            found.report("bad-label-file", file.path, str(error), blocking=True)
        else:
            found.add(split_of(image, file), LabelledImage(image.path, file.path, RELATIVE, RELATIVE, boxes))
    _add_backgrounds(found, tree, labelled)

    if not any(names_in.values()):
        used = [int(box.name) for images in found.splits.values() for image in images for box in image.boxes]
        found.classes = [str(label) for label in range(max(used, default=-1) + 1)]
        found.report(
            "no-class-names",
            tree.root,
            "has no data.yaml or classes.txt with names, so the classes are numbered",
        )


def document(image: LabelledImage, labels: dict[str, int]) -> str:
    """Crowds and ignore regions have no place in this format."""
    rows = []
    for name, x1, y1, x2, y2, role in image.boxes:
        if role < Role.CROWD:
            x, y = (x1 + x2) / 2 / image.width, (y1 + y2) / 2 / image.height
            width, height = (x2 - x1) / image.width, (y2 - y1) / image.height
            rows.append(f"{labels[name]} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n")
    return "".join(rows)
