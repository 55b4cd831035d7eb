"""Pascal VOC XML, as LabelImg writes it. Coordinates are taken as they stand, with no shift by one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lxml import etree

from mmfish.labels.formats.common import faults_reported, report_missing_image, role_of, split_of
from mmfish.labels.text import MAX_TEXT_BYTES, BadFile, read_bytes
from mmfish.labels.tree import File, Tree
from mmfish.labels.types import MODEL_LABELLED, Box, LabelledImage, LabelledSet, Role

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)


def parse(path: Path) -> Any:
    """The root element, or None if the file is XML of another kind."""
    try:
        root = etree.fromstring(
            read_bytes(path, MAX_TEXT_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip(), _PARSER
        )
    except etree.XMLSyntaxError as error:
        raise BadFile(f"line {error.lineno}: is not valid XML: {error.msg}") from error
    if root.getroottree().docinfo.internalDTD is not None:
        raise BadFile("has a DOCTYPE, which could define entities; label files need none")
    return root if root.tag in ("annotation", "Annotation") else None


def _texts(element: Any) -> dict[str, str]:
    return {} if element is None else {child.tag: child.text or "" for child in element}


def _box(found: LabelledSet, file: Path, element: Any) -> Box:
    children = {child.tag: child for child in element}
    name = (children["name"].text or "") if "name" in children else ""
    corners = _texts(children.get("bndbox"))
    if not name.strip():
        raise BadFile(f"line {element.sourceline}: the object has no <name>")
    try:
        x1, y1, x2, y2 = [float(corners[corner]) for corner in _CORNERS]
    except (KeyError, ValueError) as error:
        cause = f"needs a <bndbox> with numbers for {', '.join(_CORNERS)}, and has {corners or 'none'}"
        raise BadFile(f"line {element.sourceline}: the '{name}' object {cause}") from error
    if x2 < x1 or y2 < y1:
        found.report(
            "swapped-corners", file, f"line {element.sourceline}: a minimum and a maximum were swapped back"
        )
        (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
    crowd, difficult = (children[tag].text if tag in children else None for tag in ("crowd", "difficult"))
    return Box(name.strip(), x1, y1, x2, y2, role_of(name.strip(), crowd, difficult))


def _read(found: LabelledSet, tree: Tree, file: File, root: Any) -> None:
    children = {child.tag: child for child in root}
    written = [children[tag].text or "" for tag in ("filename", "path") if tag in children]
    # The stem first: <filename> goes stale when files are renamed, and VOC's own tools do not read it.
    image = tree.paired_image(file, "".join(written[:1]))
    for name in written:
        image = image or tree.named_image(name, file, file.folder.split)
    if image is None:
        report_missing_image(found, file, "".join(written[:1]))
        return
    size = _texts(children.get("size"))
    try:
        width, height = (round(float(size.get(side, "").strip() or 0)) for side in ("width", "height"))
    except (OverflowError, ValueError) as error:
        raise BadFile(f"line {children['size'].sourceline}: the <size> is not in numbers") from error
    boxes = [_box(found, file.path, element) for element in root.iterchildren("object")]
    by_model = MODEL_LABELLED in _texts(children.get("source")).get("annotation", "")
    found.add(
        split_of(image, file), LabelledImage(image.path, file.path, width, height, boxes, None, by_model)
    )


def read(found: LabelledSet, tree: Tree, files: Sequence[File]) -> None:
    for file in files:
        with faults_reported(found, file.path):
            if (root := parse(file.path)) is not None:
                _read(found, tree, file, root)


def _add(parent: Any, tag: str, **children: Any) -> Any:
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    for name, text in children.items():
        etree.SubElement(element, name).text = str(text)
    return element


def document(image: LabelledImage, file_name: str, path: Path | None = None) -> bytes:
    root = _add(None, "annotation", filename=file_name, **({"path": path} if path else {}))
    if image.model_labelled:
        _add(root, "source", annotation=f"{MODEL_LABELLED} by mmfish")
    _add(root, "size", width=image.width, height=image.height, depth=3)
    for box in image.boxes:
        flags = {"difficult": int(box.role != Role.OBJECT)} | ({"crowd": 1} if box.role == Role.CROWD else {})
        element = _add(root, "object", name=box.name, pose="Unspecified", truncated=0, **flags)
        # Many readers take only whole numbers. A box that rounding would erase keeps its fractions.
        corners: list[float] = [round(value) for value in box[1:5]]
        if corners[0] == corners[2] or corners[1] == corners[3]:
            corners = list(box[1:5])
        _add(element, "bndbox", **dict(zip(_CORNERS, corners, strict=True)))
    return etree.tostring(root, encoding="utf-8", pretty_print=True)
