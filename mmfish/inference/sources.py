"""What a user can name as a source: an image, a video, a folder, a glob, a webcam or a stream."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmfish.errors import InputError
from mmfish.inference.frames import Frame
from mmfish.inference.live import LiveSource, is_address, is_webcam, redacted
from mmfish.labels.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from mmfish.labels.tree import Tree

OnFault = Callable[[InputError], None]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_live(source: Any) -> bool:
    if not isinstance(source, str):
        return isinstance(source, int | LiveSource)
    return is_address(source) or (is_webcam(source) and not (os.path.isfile(source) or os.path.isdir(source)))


def _files_in(folder: Path) -> list[Path]:
    tree = Tree(folder)
    videos = (file for suffix in VIDEO_SUFFIXES for file in tree.others[suffix])
    return sorted(file.path for file in (*tree.images, *videos))


def list_files(source: str | PathLike) -> list[Path]:
    """The images and videos that a path or a glob names. A file of another suffix is tried as a video."""
    path = Path(source).expanduser()
    if "://" in str(source):
        raise InputError(f"{redacted(str(source))}: is not an address that can be read together with files")
    if not str(source):
        raise InputError("the source is empty")
    if path.is_dir():
        files = _files_in(path)
    elif os.path.lexists(path):
        return [path]
    elif glob.escape(str(path)) != str(path):
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))
        files = [file for match in matches for file in (_files_in(match) if match.is_dir() else [match])]
        files = [file for file in files if is_image(file) or file.suffix.lower() in VIDEO_SUFFIXES]
    else:
        raise InputError(f"{source}: no such file or folder")
    if not files:
        raise InputError(f"{source}: holds no images or videos")
    return list(dict.fromkeys(files))


def file_frames(files: Iterable[Path], on_fault: OnFault, stride: int = 1) -> Iterator[Frame]:
    for path in files:
        if is_image(path):
            yield Frame(path, str(path))
            continue
        from mmfish.labels.video import read_frames

        try:
            for number, seconds, picture in read_frames(path):
                if number % stride == 0:
                    yield Frame(picture, str(path), number, seconds, is_video=True)
        except InputError as error:
            on_fault(error)


def stated_length(files: Iterable[Path], stride: int = 1) -> int | None:
    """About how many frames ``file_frames`` will give."""
    total = 0
    for path in files:
        if is_image(path):
            total += 1
            continue
        from mmfish.labels.video import stated_frames

        total += -(-(stated_frames(path) or 0) // stride)
    return total or None


def frames_of(source: Any, on_fault: OnFault, stride: int = 1) -> Iterable[Frame]:
    """``source`` may also be a picture in memory, or any iterable of pictures and paths."""
    if is_live(source):
        return source if isinstance(source, LiveSource) else LiveSource(str(source))
    if isinstance(source, str | PathLike):
        return file_frames(list_files(source), on_fault, stride)
    if isinstance(source, Image.Image) or (isinstance(source, np.ndarray) and source.ndim < 4):
        source = [source]
    return (
        frame
        for number, item in enumerate(source)
        for frame in (
            file_frames(list_files(item), on_fault, stride)
            if isinstance(item, str | PathLike)
            else [Frame.of(item, number)]
        )
    )
