"""Where a YOLO set keeps its class names: ``data.yaml``, or files such as ``classes.txt``."""

from pathlib import Path
from typing import Any

import yaml

from mmfish.errors import InputError
from mmfish.labels.formats.common import faults_reported
from mmfish.labels.text import BadFile, read_rows, read_text
from mmfish.labels.tree import File, Folder, Tree
from mmfish.labels.types import LabelledSet, fold

MAX_CLASSES = 10_000
NAME_LISTS = ("classes.txt", "labels.txt", "predefined_classes.txt")
_MAX_YAML_BYTES = 1 << 20
Names = dict[int, str]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        # This loader builds only text, lists and dicts, so a class "no" or "007" stays as typed.
        content = yaml.load(read_text(path, _MAX_YAML_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark, cause = (
            getattr(error, "problem_mark", None),
            getattr(error, "problem", None) or "a control character",
        )
        raise BadFile(f"line {mark.line + 1 if mark else 1}: is not valid YAML: {cause}") from error
    except RecursionError as error:
        raise BadFile("is nested too deeply to be a data.yaml") from error
    return {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}


def data_yaml(found: LabelledSet, tree: Tree, chosen: File | None) -> tuple[File, dict[str, Any]] | None:
    described = []
    for file in [chosen] if chosen else tree.others[".yaml"] + tree.others[".yml"]:
        with faults_reported(found, file.path):
            content = read_yaml(file.path)
            if "names" in content or {"train", "val"} <= content.keys():
                described.append((file, content))
    # By their text: comparing their content would unfold YAML's aliases, which can take for ever.
    texts = [read_text(file.path).split() for file, _ in described]
    if others := [file for (file, _), text in zip(described, texts, strict=True) if text != texts[0]]:
        raise InputError(
            f"{tree.root}: {described[0][0].path} and {others[0].path} both describe it; name one as the data"
        )
    return described[0] if described else None


def yaml_names(content: dict[str, Any]) -> Names:
    names = content.get("names") or {}
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        key.isdecimal() and len(key) < 6 and isinstance(name, str) and name.strip()
        for key, name in names.items()
    ):
        raise BadFile("'names' must be a list of names, or map numbers to names")
    return dict(sorted((int(key), name) for key, name in names.items()))


def name_lists(found: LabelledSet, tree: Tree) -> list[tuple[File, Names]]:
    files = [file for file in tree.others[".txt"] if file.name.lower() in NAME_LISTS]
    lists = []
    for file in files + tree.others[".names"] + tree.others[".labels"]:
        with faults_reported(found, file.path):
            if rows := read_rows(file.path):
                lists.append((file, dict(enumerate(rows))))
    return lists


def names_for(folder: Folder, lists: list[tuple[File, Names]], from_yaml: tuple[File, Names] | None) -> Names:
    """The list in or nearest above a folder of labels; failing that, any list. All that apply must agree."""
    above = [pair for pair in lists if folder.parts[: len(pair[0].folder.parts)] == pair[0].folder.parts]
    depth = max((len(file.folder.parts) for file, _ in above), default=0)
    sources = [pair for pair in above if len(pair[0].folder.parts) == depth] or ([] if from_yaml else lists)
    sources = sorted([from_yaml, *sources] if from_yaml else sources, key=lambda pair: -len(pair[1]))
    for file, names in sources[1:]:
        first, known = sources[0]
        if differing := [index for index in names if fold(names[index]) != fold(known.get(index, ""))]:
            index = differing[0]
            raise InputError(
                f"{first.path}: calls class {index} '{known.get(index)}', and {file.path} calls it "
                f"'{names[index]}'; correct or remove one"
            )
    return sources[0][1] if sources else {}
