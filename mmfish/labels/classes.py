"""Dropping, merging and marking classes, without changing any file."""

from collections.abc import Iterable, Mapping, Sequence

from mmfish.errors import InputError
from mmfish.labels.types import LabelledSet, Role, fold

Names = str | Sequence[str] | None


def _resolve(labelled: LabelledSet, names: Names, strict: bool) -> list[str]:
    """As the data spells them. A name that is no class may be several with commas between them."""
    known = {fold(name): name for name in labelled.classes}
    listed: Iterable = names if isinstance(names, list | tuple) else [] if names is None else [names]
    typed = [
        part for name in map(str, listed) for part in ([name] if fold(name) in known else name.split(","))
    ]
    unknown = [name for name in typed if name.strip() and fold(name) not in known]
    if strict and unknown:
        raise InputError(
            f"{labelled.root}: has no class '{unknown[0].strip()}', only: {', '.join(labelled.classes)}"
        )
    return [known[fold(name)] for name in typed if fold(name) in known]


def edit_classes(
    labelled: LabelledSet,
    drop_classes: Names = None,
    merge_classes: Mapping[str, Names] | None = None,
    distractors: Names = None,
    strict: bool = True,
) -> None:
    """Change ``labelled`` in place.

    Args:
        labelled: The set.
        drop_classes: Their boxes become background.
        merge_classes: Maps a new name to the classes that take it.
        distractors: By their names after merging. They take the place of those that the data names.
        strict: Whether a name that the data lacks is an error.
    """
    if not isinstance(merge_classes or {}, Mapping):
        raise InputError(f"merge_classes must map a new name to old ones, not be {merge_classes!r}")
    spellings = {fold(name): name for name in labelled.classes}
    renames: dict[str, str | None] = dict.fromkeys(_resolve(labelled, drop_classes, strict))
    for new, old_names in (merge_classes or {}).items():
        new = spellings.setdefault(fold(str(new)), str(new).strip())
        for old in _resolve(labelled, old_names, strict):
            if renames.setdefault(old, new) != new:
                raise InputError(f"the class '{old}' is dropped or merged twice")

    if renames:
        targets = {name: renames.get(name, name) for name in labelled.classes}
        for images in labelled.splits.values():
            for image in images:
                named = (
                    (box, box.name if box.role == Role.IGNORE else targets[box.name]) for box in image.boxes
                )
                image.boxes = [box._replace(name=name) for box, name in named if name is not None]
        counted = {target for name, target in targets.items() if name not in labelled.distractors}
        labelled.classes = list(dict.fromkeys(target for target in targets.values() if target is not None))
        labelled.distractors = [name for name in labelled.classes if name not in counted]
    if distractors is not None:
        chosen = _resolve(labelled, distractors, strict)
        labelled.distractors = [name for name in labelled.classes if name in chosen]
