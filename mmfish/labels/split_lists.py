"""Splits that files declare: ``data.yaml``'s entries, ``ImageSets``, and lists such as ``train.txt``."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmfish.labels.formats.common import faults_reported
from mmfish.labels.images import IMAGE_SUFFIXES
from mmfish.labels.text import BadFile, read_rows
from mmfish.labels.tree import File, Tree, path_parts
from mmfish.labels.types import UNSPLIT, LabelledSet, fold, split_named

_LIST_STEMS = {"train", "trainval", "val", "valid", "validation", "test"}
Members = dict[str, set[Path]]


def _listed(found: LabelledSet, tree: Tree, file: File) -> set[Path]:
    members = set()
    # ImageSets/Main/train.txt speaks of the images of the folder that holds ImageSets.
    place = file.folder.place
    home = file.folder._replace(place=place[: place.index("imagesets")] if "imagesets" in place else place)
    with faults_reported(found, file.path):
        for row in read_rows(file.path):
            name = "".join(path_parts(row)[-1:])
            if Path(name).suffix.lower() in IMAGE_SUFFIXES:
                image = tree.named_image(row, file, UNSPLIT)
            else:
                image = tree.paired_image(File(home, name, name, file.path))
            if image is None:
                found.report(
                    "missing-image", file.path, f"lists '{row}', and there is no such image", blocking=True
                )
            else:
                members.add(image.path)
    return members


def _from_list_files(found: LabelledSet, tree: Tree) -> Members:
    members: Members = defaultdict(set)
    for file in tree.others[".txt"]:
        if file.stem.lower() not in _LIST_STEMS:
            continue
        folders = [name.lower() for name in file.folder.parts]
        is_image_set = folders[-1:] == ["imagesets"] or folders[-2:] == ["imagesets", "main"]
        if is_image_set or not (folders or tree.images_like(file)):
            members[split_named(file.stem) or "trainval"] |= _listed(found, tree, file)
    both = members.pop("trainval", set())
    if not members["train"]:
        members["train"] = both - members["val"]
    return members


def _entry_members(found: LabelledSet, tree: Tree, described: File, entry: str) -> set[Path] | None:
    """An entry's longest ending that exists here decides, since its start may be another computer's."""
    targets = {fold("/".join(folder.parts)): folder for folder in tree.folders}
    lists = {fold("/".join((*file.folder.parts, file.name))): file for file in tree.others[".txt"]}
    parts = path_parts(entry)
    for start in range(max(len(parts), 1)):
        for base in (described.folder.parts, ()):
            key = fold("/".join((*base, *parts[start:])))
            if key in lists:
                return _listed(found, tree, lists[key])
            if key in targets and not any(map(split_named, parts[start - 1 : start] if start else ())):
                inside = targets[key].parts
                return {image.path for image in tree.images if image.folder.parts[: len(inside)] == inside}
    return None


def _from_yaml(found: LabelledSet, tree: Tree, described: File, content: dict[str, Any]) -> Members:
    members: Members = defaultdict(set)
    for key, value in content.items():
        if key not in _LIST_STEMS or (split := split_named(key)) is None or value in ("", "null", "~"):
            continue
        with faults_reported(found, described.path):
            for entry in value if isinstance(value, list) else [value]:
                if not isinstance(entry, str):
                    raise BadFile(f"'{key}' must be a path or a list of paths")
                paths = _entry_members(found, tree, described, entry)
                if paths is None and split not in found.splits:
                    found.report(
                        "missing-split", described.path, f"{key}: '{entry}' is not under {tree.root}"
                    )
                members[split] |= paths or set()
    return members


def apply_declared_splits(
    found: LabelledSet, tree: Tree, described: tuple[File, dict[str, Any]] | None
) -> None:
    """What is declared takes the place of what the folders' names suggest."""
    members = _from_yaml(found, tree, *described) if described else {}
    if not any(members.values()):
        members = _from_list_files(found, tree)
    if not (members := {split: paths for split, paths in members.items() if paths}):
        return
    by_folder, found.splits = found.splits, {}
    for suggested, images in by_folder.items():
        for image in images:
            declared = [split for split, paths in members.items() if image.path in paths]
            if not declared and suggested not in (UNSPLIT, *members):
                declared = [suggested]
            if not declared:
                found.report("in-no-split", image.path, "is in none of the declared splits, and is left out")
            for split in declared:
                found.add(split, image if split == declared[0] else replace(image))
