import io
import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_helpers import BOX, YOLO_ROW, boxes_of, build, clean_reading, coco, labelme, scene, voc
from PIL import Image, ImageOps

from mmfish.errors import InputError
from mmfish.labels import Role, read_labels
from mmfish.labels.images import read_header, read_image
from mmfish.labels.text import MAX_TEXT_BYTES

CHINESE = ("死鱼", *BOX[1:])
SETS = {
    "yolo": {"a.txt": YOLO_ROW, "classes.txt": "死鱼\nbranch\n"},
    "yolo polygon": {"a.txt": "0.0\t.1 .25  .5 .25 .3 .75\n", "data.yaml": "names:\n  - 死鱼\n  - no\n"},
    "voc": {
        "a.xml": '<?xml version="1.0"?>\n' + voc(size=(0, 0), boxes=[("死鱼", "10.0", " 20 ", "5e1", 60)])
    },
    "labelme": {"a.json": json.dumps(labelme(size=(0, None), boxes=[CHINESE]), indent=1, ensure_ascii=False)},
    "coco": {
        "set.json": json.dumps(
            coco("a.jpg", size=("100", 80.0), boxes=[CHINESE]), indent=1, ensure_ascii=False
        )
    },
}
SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n  \n"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", SETS)
def test_the_clean_files_result(name, saved):
    root = build({"a.JPG": None, **{file: SAVED[saved](text) for file, text in SETS[name].items()}})
    assert clean_reading(root) == {"all": {"a.JPG": [CHINESE]}}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.txt", YOLO_ROW + "\n0 0,3 0,5 0,4 0,5", "line 3: '0 0,3 0,5 0,4 0,5' is not a row of numbers"),
        ("a.txt", "0 30 40 40 40", "line 1: 40 is not a fraction"),
        ("a.txt", "0 .3 .5 .4", "line 1: has 4 values"),
        ("a.txt", "1 .3 .5 .4 .5", "line 1: the class 1 has no name"),
        ("a.txt", "0 .3 nan .4 .5", "line 1"),
        ("a.txt", YOLO_ROW.encode("utf-16"), "line 1: is not UTF-8"),
        (
            "a.xml",
            voc(boxes=[("fish", "10,5", 20, 50, 60)]),
            "line 4: the 'fish' object needs a <bndbox> with numbers",
        ),
        ("a.xml", voc()[:-20], "line 7: is not valid XML"),
        ("a.json", {"shapes": [{"label": "fish", "points": [[1]]}], "imagePath": "a.jpg"}, "shape 1 needs"),
        ("a.json", json.dumps(labelme()).replace("rectangle", "blob"), "shape 1 has the unknown shape_type"),
        ("set.json", coco("a.jpg", boxes=[(None, 1, 2, 3, 4)]), "the class name '' is empty"),
        ("a.json", "[" * 100_000, "is nested too deeply"),
        ("set.json", coco("a.jpg") | {"categories": []}, "annotation 0 names category 3"),
        (
            "set.json",
            coco("a.jpg", boxes=[("fish", 50, 20, 10, 60)]),
            "the 'fish' box .* has a negative width",
        ),
    ],
)
def test_a_message_with_file_line_and_cause(file, content, message):
    with pytest.raises(InputError, match=f"{file}: {message}"):
        read_labels(build({"a.jpg": None, "classes.txt": "fish", file: content})).require_usable()


@pytest.mark.parametrize(
    ("label", "kept", "kind"),
    [
        (voc(boxes=[("fish", -5, 20, 120, 60)]), [("fish", 0, 20, 100, 60)], "box-outside"),
        (voc(boxes=[("fish", 110, 20, 120, 60)]), [], "box-outside"),
        (voc(boxes=[("fish", 10, 20, 10, 60)]), [], "empty-box"),
        (voc(boxes=[("fish", 50, 60, 10, 20)]), [BOX], "swapped-corners"),
        (voc(boxes=[BOX, BOX]), [BOX, BOX], "repeated-box"),
        (voc(size=(1000, 800), boxes=[("fish", 100, 200, 500, 600)]), [BOX], "wrong-size"),
        (voc(size=(30, 30)), [BOX], "wrong-size"),
        (voc(boxes=[BOX, ("Fish", 1, 2, 3, 4)]), [BOX, ("fish", 1, 2, 3, 4)], "class-case"),
    ],
)
def test_no_box_is_dropped_or_moved_in_silence(label, kept, kind):
    labelled = read_labels(build({"a.jpg": None, "a.xml": label}))
    assert boxes_of(labelled.splits["all"][0]) == kept
    assert [(problem.kind, problem.file.name, problem.blocking) for problem in labelled.problems] == [
        (kind, "a.xml", False)
    ]


def test_a_difficult_object_and_its_parts():
    part = "<difficult>1</difficult><part><name>fin</name><bndbox><xmin>1</xmin></bndbox></part>"
    (box,) = read_labels(build({"a.jpg": None, "a.xml": voc(extra=part)})).splits["all"][0].boxes
    assert box == (*BOX, Role.DIFFICULT)


def with_orientation(pixels, orientation, image_format="JPEG"):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, image_format, exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_images_are_upright_as_pillow_shows_them(orientation, image_format):
    path = build({"a.img": with_orientation(scene(0), orientation, image_format)}) / "a.img"
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
    assert read_header(path)[:2] == expected.size
    assert np.abs(read_image(path)[..., ::-1] - np.asarray(expected, int)).mean() < 3


@pytest.mark.parametrize("orientation", range(5, 9))
def test_boxes_drawn_on_the_stored_pixels_turn_with_the_photo(orientation):
    pixels = np.zeros((80, 100, 3), np.uint8)
    pixels[20:50, 10:50] = 255
    root = build(
        {"a.jpg": with_orientation(pixels, orientation), "a.xml": voc(boxes=[("fish", 10, 20, 50, 50)])}
    )
    labelled = read_labels(root)
    x, y, width, height = cv2.boundingRect((read_image(root / "a.jpg")[..., 0] > 128).astype(np.uint8))
    assert boxes_of(labelled.splits["all"][0]) == [("fish", x, y, x + width, y + height)]
    assert "rotated" in labelled.problems[0].message


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("kind", ["grey", "alpha", "16-bit"])
def test_grey_alpha_and_16_bit_images(kind, suffix):
    grey = scene(0)[..., 0]
    pixels = {
        "grey": grey,
        "alpha": cv2.cvtColor(grey, cv2.COLOR_GRAY2BGRA),
        "16-bit": grey.astype(np.uint16) * 257,
    }[kind]
    root = build({f"a{suffix}": pixels, "a.xml": voc()})
    assert clean_reading(root) == {"all": {f"a{suffix}": [BOX]}}
    assert np.abs(read_image(root / f"a{suffix}").astype(int) - grey[..., None]).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
def test_an_image_that_is_cut_short_is_never_filled_in(suffix):
    whole = cv2.imencode(suffix, scene(0))[1].tobytes()
    with pytest.raises(InputError, match="is not a readable image"):
        read_image(build({f"a{suffix}": whole[: len(whole) * 3 // 4]}) / f"a{suffix}")


def test_data_after_a_jpegs_end_is_no_fault():
    root = build({"a.jpg": with_orientation(scene(0), 1) + b"a phone's trailer", "a.xml": voc()})
    assert clean_reading(root) == {"all": {"a.jpg": [BOX]}}


def blocking_message(files):
    with pytest.raises(InputError) as raised:
        read_labels(build({"a.jpg": None, **files})).require_usable()
    return str(raised.value)


def test_entities_are_not_expanded(tmp_path):
    (tmp_path / "secret").write_text("the secret")
    doctype = f'<!DOCTYPE annotation [<!ENTITY leak SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    assert "a.xml: has a DOCTYPE" in blocking_message(
        {"a.xml": doctype + voc(boxes=[("&leak;", 1, 2, 3, 4)])}
    )


def test_yaml_runs_no_code_and_its_aliases_are_not_unfolded():
    aliases = "".join(
        f"n{level + 1}: &n{level + 1} [*n{level}, *n{level}, *n{level}]\n" for level in range(40)
    )
    text = f"x: !!python/object/apply:os.mkdir [ran]\nn0: &n0 fish\n{aliases}names: *n40\n"
    assert "'names' must be a list of names" in blocking_message(
        {"a.txt": YOLO_ROW, "a.yaml": text, "b.yaml": text}
    )
    assert not Path("ran").exists()


def test_oversized_images_and_files_are_refused():
    jpeg = with_orientation(scene(0), 1).replace(
        struct.pack(">HH", 80, 100), struct.pack(">HH", 60000, 60000), 1
    )
    assert "a.jpg: has more than the limit of 150 megapixels" in blocking_message(
        {"a.jpg": jpeg, "a.txt": YOLO_ROW}
    )
    with open("data/a.txt", "wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    assert "a.txt: is larger than the limit of 64 MB" in blocking_message({})


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 10**30) | st.floats() | st.text("a./\\\0", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["id", "name", "label"]), inner)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("make", [lambda: coco("a.jpg"), labelme])
@given(data=st.data())
def test_any_value_anywhere_gives_a_reading_or_a_message(make, data):
    for _ in range(8):
        content = section = make()
        while True:
            key = data.draw(
                st.sampled_from(list(section) if isinstance(section, dict) else range(len(section)))
            )
            if not isinstance(section[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
                break
            section = section[key]
        section[key] = data.draw(JSON_VALUES)
        labelled = read_labels(build({"a.jpg": None, "a.json": content}))
        boxes = [box for image in labelled.splits.get("all", []) for box in image.boxes]
        assert all(0 <= box.x1 < box.x2 <= 100 and 0 <= box.y1 < box.y2 <= 80 for box in boxes)
        assert boxes or labelled.problems or not section[key]
