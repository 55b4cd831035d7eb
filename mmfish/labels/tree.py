"""One listing of a data folder, and finding in it the images that label files name."""

import os
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from mmfish.errors import InputError
from mmfish.labels.images import IMAGE_SUFFIXES
from mmfish.labels.text import BadFile
from mmfish.labels.types import UNSPLIT, fold, split_named

MAX_FILES = 2_000_000
MAX_DEPTH = 16
_SKIPPED_FOLDERS = {"__MACOSX", "__pycache__", "work_dirs"}


def _shared_start(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


class Tree:
    """The files under ``root``, in sorted order. Hidden ones are left out, and links are followed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.images: list[Path] = []
        self.others: dict[str, list[Path]] = defaultdict(list)  # by suffix, in lower case
        self._count = 0
        self._splits: dict[tuple[str, ...], str] = {}
        self._list(root, ())

    def _list(self, folder: Path, ancestors: tuple[str, ...]) -> None:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder}: cannot be listed: {error.strerror}") from error
        self._count += len(entries)
        if self._count > MAX_FILES or len(ancestors) > MAX_DEPTH:
            raise InputError(
                f"{self.root}: holds more than {MAX_FILES:,} files or {MAX_DEPTH} levels of folders"
            )
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                continue
            if entry.is_dir():
                self._list(folder / entry.name, (*ancestors, real))
            elif entry.is_file() or not os.path.exists(entry):  # a broken link is reported when it is read
                suffix = os.path.splitext(entry.name)[1].lower()
                (self.images if suffix in IMAGE_SUFFIXES else self.others[suffix]).append(folder / entry.name)

    def split_of(self, path: Path) -> str:
        """The split that the innermost such folder above ``path`` names."""
        folders = path.parts[len(self.root.parts) : -1]
        if folders not in self._splits:
            self._splits[folders] = next(filter(None, map(split_named, reversed(folders))), UNSPLIT)
        return self._splits[folders]

    @cached_property
    def _by_ending(self) -> dict[str, list[Path]]:
        """Images under each ending of their paths: ``1.jpg``, ``day2/1.jpg`` and so on."""
        index = defaultdict(list)
        for path in self.images:
            parts = fold("/".join(path.parts[len(self.root.parts) :])).split("/")
            for start in range(len(parts)):
                index["/".join(parts[start:])].append(path)
        return index

    def find_image(self, written: str, label_file: Path, split: str) -> Path:
        """The image that a label file calls ``written``, which may be a path on another computer."""
        parts = PureWindowsPath(written).parts
        endings = (fold("/".join(parts[start:])) for start in range(len(parts)))
        found = next((self._by_ending[ending] for ending in endings if ending in self._by_ending), [])
        if len(found) == 1:
            return found[0]
        if found:
            return self.nearest(found, label_file, split, parts[-1])
        if parts and (outside := label_file.parent / written.replace("\\", "/")).is_file():
            return outside
        raise BadFile(f"names the image '{written}', which is not under {self.root}")

    def nearest(self, images: list[Path], label_file: Path, split: str, name: str) -> Path:
        """Of images with one name: the one in the label file's split, and then the one closest to it."""

        def closeness(image: Path) -> tuple[bool, int, bool, bool]:
            shared = _shared_start(image.parts[:-1], label_file.parts[:-1])
            beside = shared == len(image.parts) - 1 == len(label_file.parts) - 1
            return self.split_of(image) == split, shared, beside, name in (image.name, image.stem)

        best, second = sorted(images, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise BadFile(f"'{name}' could be {best} or {second}; rename or remove one")
        return best
