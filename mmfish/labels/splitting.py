"""Dividing images into splits, balanced by class, with related images kept together."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mmfish.errors import InputError
from mmfish.labels.related import Relations
from mmfish.labels.types import SPLITS, UNSPLIT, LabelledImage, LabelledSet, Role

RATIOS = {"train": 7.0, "val": 2.0, "test": 1.0}
Group = list[LabelledImage]


def _in_natural_order(images: Group) -> Group:
    return sorted(
        images, key=lambda image: re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(image.path))
    )


def _has_objects(group: Group) -> bool:
    return any(box.role == Role.OBJECT for image in group for box in image.boxes)


def _cut_in_stretches(images: Group, shares: np.ndarray) -> list[Group]:
    """Where all is one video: whole stretches of it, so that only the cuts have close neighbours."""
    counts = np.round(shares * len(images)).astype(int)
    counts[1] = max(counts[1], 1)
    counts[0] = len(images) - counts[1:].sum()
    ordered, ends = _in_natural_order(images), counts.cumsum()
    return [ordered[end - count : end] for count, end in zip(counts, ends, strict=True)]


def _deal(groups: list[Group], classes: Sequence[str], shares: np.ndarray, seed: int) -> list[Group]:
    """Each group goes where it most reduces the squared distance from every split's share of every class."""
    labels = {name: label for label, name in enumerate(classes)}
    contents = []
    totals = np.zeros(len(classes) + 1)
    for group in groups:
        present = [labels[box.name] for image in group for box in image.boxes if box.role == Role.OBJECT]
        columns, counts = np.unique(np.array(present + [len(classes)] * len(group)), return_counts=True)
        totals[columns] += counts
        contents.append((columns, counts))
    weights = np.r_[np.ones(len(classes)), 4 * max(len(classes), 1)]  # the images' shares matter most
    sizes = np.array([(counts / totals[columns]).max() for columns, counts in contents])
    room = np.repeat(shares[:, None], len(totals), axis=1)
    dealt: list[list[Group]] = [[] for _ in shares]
    for index in np.argsort(-sizes * np.random.default_rng(seed).uniform(0.3, 1, len(groups)), kind="stable"):
        columns, counts = contents[index]
        part = counts / totals[columns]
        split = int(((room[:, columns] - part / 2) @ (weights[columns] * part) / shares).argmax())
        room[split, columns] -= part
        dealt[split].append(groups[index])

    for needy in dealt:
        donor = max(dealt, key=lambda split: sum(map(_has_objects, split)))
        if not any(map(_has_objects, needy)) and len(spare := list(filter(_has_objects, donor))) > 1:
            smallest = min(spare, key=len)
            donor[:] = [group for group in donor if group is not smallest]
            needy.append(smallest)
    return [[image for group in split for image in group] for split in dealt]


def divide(
    labelled: LabelledSet,
    relations: Relations,
    pooled: Sequence[str],
    ratios: Mapping[str, float],
    seed: int = 0,
) -> None:
    """Put the images of the splits ``pooled`` into the splits of ``ratios``, in place."""
    ratios = {name: ratio for name, ratio in ratios.items() if ratio > 0}
    shares = np.array(list(ratios.values())) / sum(ratios.values())
    images = [image for name in pooled for image in labelled.splits.pop(name)]
    position = {id(image): index for index, image in enumerate(images)}
    groups = [
        kept for group in relations.groups() if (kept := [image for image in group if id(image) in position])
    ]
    if len(images) < min(len(ratios), 2):
        raise InputError(f"{labelled.root}: has only {len(images)} image, too few to split")
    if len(groups) == 1 and len(ratios) > 1:
        note = "is all one video or scene, so the splits are stretches of it, and scores will flatter"
        labelled.report("one-scene", labelled.root, note)
        parts = _cut_in_stretches(images, shares)
    else:
        parts = _deal(groups, labelled.classes, shares, seed)
    for name, part in zip(ratios, parts, strict=True):
        if part:
            labelled.splits[name] = sorted(part, key=lambda image: position[id(image)])
    labelled.splits = {name: labelled.splits[name] for name in (*SPLITS, UNSPLIT) if name in labelled.splits}


def lacks_splits(labelled: LabelledSet) -> bool:
    names = labelled.splits.keys()
    return bool({"train", UNSPLIT} & names) and not {"train", "val"} <= names


def complete_splits(labelled: LabelledSet, relations: Relations) -> None:
    """For a set that ``lacks_splits``. The seed is fixed, so that runs with other seeds share the split."""
    source = "train" if "train" in labelled.splits else UNSPLIT
    wanted = ("train", "val") if source == "train" or len(labelled.splits) > 1 else SPLITS
    missing = {name: RATIOS[name] for name in wanted if name == source or name not in labelled.splits}
    divide(labelled, relations, [source], missing)


def _key(labelled: LabelledSet, image: LabelledImage) -> str:
    return "/".join(
        image.path.parts[len(labelled.root.parts) :]
        if image.path.is_relative_to(labelled.root)
        else image.path.parts
    )


def record_splits(labelled: LabelledSet) -> dict[str, dict[str, int]]:
    """Each split's images by their paths below the root, with their sizes in bytes to recognise them by."""
    return {
        name: {_key(labelled, image): image.path.stat().st_size for image in images}
        for name, images in labelled.splits.items()
    }


def restore_splits(labelled: LabelledSet, record: Mapping[str, Mapping[str, int]]) -> bool:
    """If this is the set that was recorded, even if it has moved or grown, split it the same way."""
    images = {_key(labelled, image): image for split in labelled.splits.values() for image in split}
    sizes = {key: size for split in record.values() for key, size in split.items() if key in images}
    if not any(images[key].path.stat().st_size == size for key, size in sizes.items()):
        return False
    splits = {name: [images[key] for key in split if key in images] for name, split in record.items()}
    missing, new = sum(map(len, record.values())) - len(sizes), len(images) - len(sizes)
    if missing or new:
        note = f"has lost {missing} images and gained {new} since it was split; new ones are left out"
        labelled.report("changed-set", labelled.root, note)
    labelled.splits = {name: split for name, split in splits.items() if split}
    return True
