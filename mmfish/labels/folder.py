"""From a path to a checked set of labelled images."""

from pathlib import Path

from mmfish.errors import InputError
from mmfish.labels import coco
from mmfish.labels.text import BadFile, read_json
from mmfish.labels.tree import Tree
from mmfish.labels.types import LabelledSet
from mmfish.labels.verify import verify


def read_labels(path: str | Path) -> LabelledSet:
    """Read a folder with COCO JSON files in it. Faults in single files become ``problems``."""
    root = Path(path).expanduser().absolute()
    if not root.is_dir():
        raise InputError(
            f"{path}: {'is a file; name the folder with all splits' if root.exists() else 'no such folder'}"
        )
    tree, found = Tree(root), LabelledSet(root, "coco")
    for file in sorted(tree.others[".json"], key=lambda file: coco.split_of_file(tree, file) != "train"):
        try:
            if coco.is_coco(content := read_json(file)):
                coco.read_coco(found, tree, file, content)
        except BadFile as error:
            found.report("bad-label-file", file, str(error), blocking=True)
    if not found.splits and not found.problems:
        raise InputError(f"{path}: holds no COCO JSON file")
    verify(found)
    return found
