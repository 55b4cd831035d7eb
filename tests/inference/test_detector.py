import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import mmfish_cli, read_json
from PIL import Image

import mmfish
from mmfish.compat.checkpoints import read_checkpoint
from mmfish.errors import InputError
from mmfish.inference.labelling import uncertainty
from mmfish.labels import read_labels
from mmfish.labels.images import read_image


@pytest.fixture(scope="module")
def detector(trained):
    return mmfish.Detector(trained, device="cpu")


def test_it_gives_the_boxes_of_test_at_the_models_own_threshold(detector, trained, ponds):
    assert detector.score_thr == read_json(trained.parent / "metrics.json")["threshold"]
    assert mmfish_cli("test", "sd_yolov8", trained, "--json-prefix", "all", "--device", "cpu") == 0
    wanted = [
        one
        for one in read_json("all.bbox.json")
        if one["score"] >= detector.score_thr and one["category_id"] <= 2
    ]
    found = [detector(ponds / f"val/generated_val_{number}.jpg") for number in range(1, 6)]
    assert [name for one in found for name in one.names] == [
        detector.classes[one["category_id"] - 1] for one in wanted
    ]
    boxes = np.concatenate([one.boxes for one in found])
    assert len(boxes) > 0
    np.testing.assert_allclose(
        np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), [one["bbox"] for one in wanted], atol=0.01
    )


def test_distractors_are_hidden_unless_asked_for(detector, trained, ponds):
    shown = mmfish.Detector(trained, 0.001, "cpu", show_distractors=True)
    images = sorted(ponds.glob("train/*.jpg"))
    assert {name for image in images for name in shown(image).names} > {
        name for image in images for name in detector(image, 0.001).names
    }
    assert not {"branch", "ripple"} & {name for image in images for name in detector(image, 0.001).names}


def test_a_photo_on_its_side_gives_the_upright_boxes(detector, ponds):
    pixels, exif = read_image(ponds / "train/generated_train_1.jpg"), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels[..., ::-1])).save("side.png", exif=exif)
    upright, side = detector(pixels, 0.001), detector("side.png", 0.001)
    assert len(upright) > 0
    assert (side.boxes.tolist(), side.image_size) == (upright.boxes.tolist(), (96, 80))


@pytest.mark.parametrize(
    ("section", "value"),
    [
        ("neck", {"type": "os.makedirs", "name": "ran"}),
        ("neck", {"type": "mmengine.mkdir_or_exist", "dir_name": "ran"}),
        ("neck", {"type": "YOLOv8PAFPN", "_scope_": "antigravity"}),
        ("test_cfg", {"nms": {"type": "__import__('os').mkdir('ran')"}}),
    ],
)
def test_a_checkpoint_builds_only_registered_types(section, value, trained):
    content = read_checkpoint(trained)
    content["meta"]["mmfish"]["config"]["model"][section] = value
    torch.save(content, "odd.pth")
    with pytest.raises(InputError, match=r"odd\.pth: its model names .* not a registered module"):
        mmfish.Detector("odd.pth")
    assert not os.path.exists("ran")


def test_doubt_peaks_at_the_threshold():
    assert [uncertainty(np.array(scores), 0.4) for scores in ([], [1.0], [0.4], [0.1, 0.7])] == pytest.approx(
        [0, 0, 1, 0.75]
    )


@pytest.mark.parametrize(("tool", "suffix"), [("labelimg", ".xml"), ("labelme", ".json")])
def test_labels_are_marked_ordered_and_read_back(tool, suffix, detector, trained, ponds):
    shutil.copytree(ponds / "train", "photos/=day 1", ignore=shutil.ignore_patterns("*.json"))
    command = ("label", "photos", "--model", trained, "--out", "out", "--to", tool, "--device", "cpu")
    assert mmfish_cli(*command) == 0
    assert not list(Path("photos").rglob(f"*{suffix}"))

    images = read_labels("out").splits["all"]
    assert len(images) == 10
    assert all(image.model_labelled for image in images)
    assert any(image.boxes for image in images)
    for image in images:
        found = detector(image.path).boxes
        assert bool(image.boxes) == bool(len(found))
        assert all(np.abs(found - box[1:5]).max(1).min() <= 0.5 for box in image.boxes)
    with open("out/review.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    doubts = [float(row["uncertainty"]) for row in rows]
    assert doubts == sorted(doubts, reverse=True)
    assert doubts[0] > doubts[-1]
    assert all(Path(row["image"]).is_absolute() for row in rows)


def test_existing_labels_are_never_touched_and_one_bad_image_stops_no_other(trained, ponds, capsys):
    photos = shutil.copytree(ponds / "val", Path("photos"), ignore=shutil.ignore_patterns("*.json"))
    mine = [photos / name for name in ("generated_val_1.xml", "GENERATED_val_2.JSON", "review.csv")]
    for path in mine:
        path.write_text("mine")
    (photos / "broken.jpg").write_text("no image")
    assert mmfish_cli("label", photos, "--model", trained, "--out", photos) == 1
    assert "broken.jpg: is not a readable image" in capsys.readouterr().err
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert sorted(path.stem[-1] for path in photos.glob("*.xml")) == ["1", "3", "4", "5"]
    assert len((photos / "review2.csv").read_text().splitlines()) == 4
