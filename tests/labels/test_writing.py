import base64
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import mmfish_cli, refusal
from hypothesis import given
from hypothesis import strategies as st
from label_helpers import BOX, build, clean_reading, coco, labelme, scene, voc
from pycocotools.coco import COCO

from mmfish.labels import Box, LabelledImage, LabelledSet, Role, read_labels
from mmfish.labels.images import encode_jpeg
from mmfish.labels.types import FORMATS
from mmfish.labels.writing import write_set

CLASSES = ["no", "dead fish", "死鱼", "<a & b>: #1", "007"]
PATHS = ["a.jpg", "day 2/a.jpg", "day 2/A.png", "classes.jpg", "鱼.v2.JPG", "train.jpg"]


@given(
    seed=st.integers(0, 9999),
    route=st.permutations(FORMATS),
    splits=st.sampled_from([["all"], ["train", "val", "test"]]),
)
def test_a_trip_through_all_formats_keeps_every_box_within_half_a_pixel(seed, route, splits):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        original = LabelledSet(Path(scratch, "source"), "none", CLASSES, distractors=["007"], generated=True)
        for index, name in enumerate(PATHS):
            size = (40 + index, int(random.integers(30, 90)))
            corners = np.sort(random.uniform(0, size, (random.integers(0, 4), 2, 2)), axis=1).reshape(-1, 4)
            boxes = [Box(CLASSES[random.integers(5)], *box) for box in corners.tolist()]
            path = build({name: scene(index, size)}, original.root) / name
            original.add(splits[index % len(splits)], LabelledImage(path, None, *size, boxes))

        labelled = original
        for data_format in route:
            write_set(labelled, Path(scratch, data_format), data_format)
            labelled = read_labels(Path(scratch, data_format))
            assert (labelled.format, labelled.classes, labelled.problems) == (data_format, CLASSES, [])
            assert (labelled.distractors, labelled.generated, list(labelled.splits)) == (
                ["007"],
                True,
                splits,
            )
            for split, images in original.splits.items():
                for old, new in zip(
                    images, sorted(labelled.splits[split], key=lambda image: image.width), strict=True
                ):
                    assert new.path.read_bytes() == old.path.read_bytes()
                    assert [box.name for box in new.boxes] == [box.name for box in old.boxes]
                    np.testing.assert_allclose(
                        *([box[1:5] for box in one.boxes] for one in (new, old)), atol=0.5001
                    )


@pytest.mark.parametrize("data_format", FORMATS)
def test_roles_survive_or_their_loss_is_stated(data_format, capsys):
    content = labelme(boxes=[BOX, ("fish", 1, 1, 9, 9), ("fish", 2, 2, 9, 9), ("__ignore__", 3, 3, 9, 9)])
    content["shapes"][1]["difficult"], content["shapes"][2]["flags"] = True, {"crowd": True}
    assert (
        mmfish_cli(
            "data", "convert", build({"a.jpg": None, "a.json": content}), "--to", data_format, "--out", "out"
        )
        == 0
    )
    labelled = read_labels("out")
    assert labelled.classes == ["fish"]
    roles = [box.role for box in labelled.splits["all"][0].boxes]
    assert roles == ([Role.OBJECT] * 2 if data_format == "yolo" else list(Role))
    assert ("2 crowd and ignore regions are left out" in capsys.readouterr().out) == (data_format == "yolo")


def test_pycocotools_reads_what_is_written():
    assert (
        mmfish_cli("data", "convert", build({"a.jpg": None, "a.xml": voc()}), "--to", "coco", "--out", "out")
        == 0
    )
    written = COCO("out/annotations.json")
    assert [(written.cats[one["category_id"]]["name"], one["bbox"]) for one in written.imgToAnns[1]] == [
        ("fish", [10, 20, 40, 40])
    ]


def test_a_label_file_cannot_choose_where_its_image_is_written(tmp_path):
    content = labelme("../../escaped.jpg") | {"imageData": base64.b64encode(encode_jpeg(scene(0))).decode()}
    assert mmfish_cli("data", "convert", build({"a.json": content}), "--to", "voc", "--out", "deep/out") == 0
    assert clean_reading("deep/out") == {"all": {"JPEGImages/a.jpg": [BOX]}}
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if not path.is_relative_to("deep/out")] == [Path("data/a.json")]


def test_nothing_is_written_over_results_into_the_source_or_from_broken_data(capsys):
    command = ("data", "convert", build({"a.jpg": None, "set.json": coco("a.jpg")}), "--to", "yolo", "--out")
    assert "is not empty" in refusal(capsys, *command, build({"mine.txt": "mine"}, "taken"))
    assert "lies inside" in refusal(capsys, *command, "data/yolo")
    build({"a.jpg": "no image"})
    assert "a.jpg: is not a readable image" in refusal(capsys, *command, "out")
    assert sorted(path.name for path in Path().rglob("*")) == [
        "a.jpg",
        "data",
        "mine.txt",
        "set.json",
        "taken",
    ]
