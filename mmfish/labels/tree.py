"""One listing of a data folder, and finding in it the images that label files stand for."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mmfish.errors import InputError
from mmfish.labels.images import IMAGE_SUFFIXES
from mmfish.labels.text import BadFile
from mmfish.labels.types import UNSPLIT, fold, split_named

MAX_FILES = 2_000_000
MAX_DEPTH = 16
# Training runs leave pictures, predictions and logs that are not data.
_SKIPPED_FOLDERS = {"__MACOSX", "__pycache__", "work_dirs", "vis_data"}
_ULTRALYTICS_RUNS = ("runs", "detect")
_KIND_FOLDER = re.compile(r"(jpeg)?images?|imgs?|labels?|annotations?|anns?|xmls?|txts?|jsons?")


def place_of(folders: Sequence[str]) -> tuple[str, ...]:
    """What an image's folder and its label's share: ``images/valid/a`` and ``val/labels/a`` agree."""
    return tuple(
        "val" if name in ("valid", "validation") else name
        for name in map(fold, folders)
        if not _KIND_FOLDER.fullmatch(name)
    )


class Folder(NamedTuple):
    path: Path
    parts: tuple[str, ...]  # below the root
    split: str  # that the innermost such folder names
    place: tuple[str, ...]


class File(NamedTuple):
    folder: Folder
    name: str
    stem: str
    path: Path


def path_parts(written: str) -> list[str]:
    """Of a path from any operating system."""
    return [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def _nearest(images: list[File], label: File, split: str, name: str) -> File:
    """Of images with one name: the one in the label's split, and then the one closest to the label."""
    if len(images) == 1:
        return images[0]

    def closeness(image: File) -> tuple[bool, int, bool, bool]:
        shared = len(list(takewhile(bool, map(str.__eq__, image.folder.parts, label.folder.parts))))
        is_beside = image.folder.place == label.folder.place
        return image.folder.split == split, shared, is_beside, name in (image.name, image.stem)

    best, second = sorted(images, key=closeness, reverse=True)[:2]
    if closeness(best) == closeness(second):
        raise BadFile(f"'{name}' could be {best.path} or {second.path}; rename or remove one")
    return best


class Tree:
    """The files under ``root``, in sorted order. Hidden ones are left out, and links are followed."""

    def __init__(self, root: Path, recursive: bool = True) -> None:
        self.root, self._recursive = root, recursive
        self.folders: list[Folder] = []
        self.images: list[File] = []
        self.others: dict[str, list[File]] = defaultdict(list)  # by suffix, in lower case
        self._count = 0
        self._list(Folder(root, (), UNSPLIT, ()), ())

    def _list(self, folder: Folder, ancestors: tuple[str, ...]) -> None:
        if (real := os.path.realpath(folder.path)) in ancestors or folder.parts[-2:] == _ULTRALYTICS_RUNS:
            return
        try:
            entries = sorted(os.scandir(folder.path), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder.path}: cannot be listed: {error.strerror}") from error
        self.folders.append(folder)
        self._count += len(entries)
        if self._count > MAX_FILES or len(ancestors) > MAX_DEPTH:
            raise InputError(
                f"{self.root}: is past the limit of {MAX_FILES:,} files or {MAX_DEPTH} folder levels"
            )
        for entry in entries:
            name = entry.name
            if name[0] == "." or name in _SKIPPED_FOLDERS:
                continue
            if self._recursive and entry.is_dir():
                parts = (*folder.parts, name)
                inner = Folder(folder.path / name, parts, split_named(name) or folder.split, place_of(parts))
                self._list(inner, (*ancestors, real))
            elif entry.is_file() or not os.path.exists(entry):  # a broken link is reported when it is read
                stem, dot, suffix = name.rpartition(".")
                suffix = dot + suffix.lower()
                files = self.images if suffix in IMAGE_SUFFIXES else self.others[suffix]
                files.append(File(folder, name, stem, folder.path / name))

    @cached_property
    def _by_ending(self) -> dict[str, list[File]]:
        """Images under each ending of their paths: ``1.jpg``, ``day2/1.jpg`` and so on."""
        index = defaultdict(list)
        for image in self.images:
            ending = image.name
            index[fold(ending)].append(image)
            for folder in reversed(image.folder.parts):
                ending = f"{folder}/{ending}"
                index[fold(ending)].append(image)
        return index

    @cached_property
    def _by_place(self) -> dict[tuple[str, ...], dict[str, list[File]]]:
        index: dict[tuple[str, ...], dict[str, list[File]]] = defaultdict(dict)
        for image in self.images:
            index[image.folder.place].setdefault(fold(image.stem), []).append(image)
        return dict(index)

    @cached_property
    def _by_stem(self) -> dict[str, list[File]]:
        index = defaultdict(list)
        for image in self.images:
            index[fold(image.stem)].append(image)
        return dict(index)

    def named_image(self, written: str, label: File, split: str) -> File | None:
        """The image that a label file calls ``written``, which may be a path on another computer."""
        parts = path_parts(written)
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            beside = self._by_ending.get(fold("/".join((*label.folder.parts, ending))), ())
            if len(beside) == 1 and beside[0].folder.parts[: len(label.folder.parts)] == label.folder.parts:
                return beside[0]
            # Videos' frames often share names: another split's image is never the one that is meant.
            found = self._by_ending.get(fold(ending), ())
            if found := [
                image for image in found if split == UNSPLIT or image.folder.split in (split, UNSPLIT)
            ]:
                return _nearest(found, label, split, parts[-1])
        if not parts:
            return None
        path = label.folder.path / written.strip().replace("\\", "/")
        if path.suffix.lower() in IMAGE_SUFFIXES and os.path.isfile(path):
            return File(label.folder, path.name, path.stem, Path(os.path.normpath(path)))
        return None

    def images_like(self, label: File) -> list[File]:
        """The images with a label file's stem in its place or, if that has no images, in its split."""
        stem, folder = fold(label.stem), label.folder
        if folder.place in self._by_place:
            return self._by_place[folder.place].get(stem, [])
        found = self._by_stem.get(stem, [])
        return [
            image
            for image in found
            if folder.split == UNSPLIT or image.folder.split in (folder.split, UNSPLIT)
        ]

    def paired_image(self, label: File, written: str = "") -> File | None:
        """The image that shares a label file's stem. ``written`` decides between a.jpg and a.png."""
        if len(found := self.images_like(label)) <= 1:
            return found[0] if found else None
        name = "".join(path_parts(written)[-1:])
        exact = [image for image in found if fold(image.name) == fold(name)]
        return _nearest(exact or found, label, label.folder.split, label.stem)
