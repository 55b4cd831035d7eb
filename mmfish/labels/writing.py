"""Writing a labelled set, with copies of its images, in any format."""

import io
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml
from PIL import Image

from mmfish.labels.folder import FACTS_FILE
from mmfish.labels.formats import coco, labelme, voc, yolo
from mmfish.labels.formats.common import facts_of
from mmfish.labels.images import image_bytes, is_embedded
from mmfish.labels.tree import place_of
from mmfish.labels.types import UNSPLIT, LabelledImage, LabelledSet, Role, fold, split_named
from mmfish.progress import progress

# A label file with one of these stems would be read as something else.
_RESERVED_STEMS = ("classes", "labels", "predefined_classes", "mmfish")
UNWRITABLE = re.compile(r"[\\\x00-\x1f\ud800-\udfff]")  # the last stand for bytes that are not UTF-8


def _unique_stems(labelled: LabelledSet) -> Iterator[str]:
    """One for each image, in order. Images that share a stem get their folders' names before it."""
    images = [image for split in labelled.splits.values() for image in split]
    counts = Counter(fold(image.path.stem) for image in images)
    taken = Counter(_RESERVED_STEMS)
    for image in images:
        stem = image.path.stem
        if counts[fold(stem)] > 1:
            folders = place_of(image.path.parts[len(labelled.root.parts) : -1])
            stem = "_".join([*(name for name in folders if not split_named(name)), stem])
        unique = stem = UNWRITABLE.sub("_", stem).strip()
        while unique != stem and fold(unique) in counts or taken[fold(unique)]:  # noqa: RUF021
            taken[fold(stem)] += 1
            unique = f"{stem}~{taken[fold(stem)]}"
        taken[fold(unique)] += 1
        yield unique


def _write(path: Path, content: str | bytes | dict) -> None:
    if isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False, indent=None if "annotations" in content else 2)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _copy_image(image: LabelledImage, folder: Path, stem: str) -> str:
    if is_embedded(image.path):
        encoded = image_bytes(image.path)
        name = f"{stem}.{str(Image.open(io.BytesIO(encoded)).format).lower().replace('jpeg', 'jpg')}"
        (folder / name).write_bytes(encoded)
        return name
    return Path(shutil.copyfile(image.path, folder / f"{stem}{image.path.suffix}")).name


def losses_in(labelled: LabelledSet, data_format: str) -> list[str]:
    """What the format cannot hold."""
    images = [image for split in labelled.splits.values() for image in split]
    roles = Counter(box.role for image in images for box in image.boxes)
    counts = {
        "difficult boxes become ordinary ones": roles[Role.DIFFICULT],
        "crowd and ignore regions are left out": roles[Role.CROWD] + roles[Role.IGNORE],
        "images lose their mark as model-labelled": sum(image.model_labelled for image in images),
    }
    return [
        f"In YOLO's format, {count} {what}."
        for what, count in counts.items()
        if count and data_format == "yolo"
    ]


def write_set(labelled: LabelledSet, folder: Path, data_format: str) -> None:
    """Into an empty folder. File names come from the images on disk, never from a label file."""
    stems, labels = _unique_stems(labelled), {name: index for index, name in enumerate(labelled.classes)}
    for split, images in labelled.splits.items():
        part = "" if split == UNSPLIT else split
        image_folder = folder / {"yolo": f"images/{part}", "voc": "JPEGImages"}.get(data_format, part)
        image_folder.mkdir(parents=True, exist_ok=True)
        written = []
        for image in progress(images, f"writing {split}", unit="image"):
            stem = next(stems)
            name = _copy_image(image, image_folder, stem)
            written.append((name, image))
            if data_format == "yolo":
                _write(folder / "labels" / part / f"{stem}.txt", yolo.document(image, labels))
            elif data_format == "voc":
                _write(folder / "Annotations" / f"{stem}.xml", voc.document(image, name))
            elif data_format == "labelme":
                _write(image_folder / f"{stem}.json", labelme.document(image, name))
        if data_format == "coco":
            _write(image_folder / "annotations.json", coco.document(labelled, written))
        elif data_format == "voc" and part:
            _write(
                folder / "ImageSets/Main" / f"{part}.txt",
                "".join(f"{Path(name).stem}\n" for name, _ in written),
            )

    if data_format == "yolo":
        paths = {split: f"images/{split}" for split in labelled.splits if split != UNSPLIT}
        described = {**paths, "nc": len(labels), "names": labelled.classes}
        _write(folder / "data.yaml", yaml.safe_dump(described, allow_unicode=True, sort_keys=False))
    elif data_format != "coco":
        _write(folder / "classes.txt", "".join(f"{name}\n" for name in labelled.classes))
    if data_format != "coco" and (labelled.generated or labelled.distractors):
        _write(folder / FACTS_FILE, facts_of(labelled))
