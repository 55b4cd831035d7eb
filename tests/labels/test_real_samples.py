from pathlib import Path

import numpy as np
import pytest
from helpers import REAL_DATA, mmfish_cli, needs_real_data

from mmfish.labels import read_labels
from mmfish.labels.images import read_image
from mmfish.labels.related import Relations
from mmfish.labels.splitting import RATIOS, divide
from mmfish.labels.summary import summarise

pytestmark = needs_real_data


@pytest.mark.parametrize(
    ("folder", "counts"),
    [
        ("aquarium", {"train": (448, 3324), "val": (127, 909)}),
        ("formats/yolo-roboflow", {"train": (8, 91), "val": (4, 48)}),
        ("formats/labelme-boxes", {"all": (3, 9)}),
        ("formats/labelme-polygons", {"all": (3, 12)}),
        ("formats/labelme-shapes", {"all": (1, 5)}),
        ("formats/labelme-embedded", {"all": (1, 2)}),
        ("formats/x-anylabeling", {"all": (1, 51)}),
    ],
)
def test_counts(folder, counts):
    labelled = read_labels(REAL_DATA / folder)
    labelled.require_usable()
    assert {
        name: (split["images"], split["boxes"]) for name, split in summarise(labelled)["splits"].items()
    } == counts


def test_roboflows_yolo_export_equals_its_coco_export():
    coco, yolo = (read_labels(REAL_DATA / folder) for folder in ("aquarium", "formats/yolo-roboflow"))
    assert coco.classes == yolo.classes
    for split, images in yolo.splits.items():
        by_photo = {image.path.name.partition(".rf.")[0]: image for image in coco.splits[split]}
        for image in images:
            twin = by_photo[image.path.name.partition(".rf.")[0]]
            assert [box.name for box in image.boxes] == [box.name for box in twin.boxes]
            np.testing.assert_allclose(*([box[1:5] for box in one.boxes] for one in (image, twin)), atol=1)


def test_both_exif_samples_decode_upright():
    first, second = (
        read_image(REAL_DATA / f"formats/exif/Landscape_{tag}.jpg").astype(int) for tag in (1, 6)
    )
    assert np.abs(first - second).mean() < 10


def test_aquariums_videos_leak_until_it_is_split_anew():
    labelled = read_labels(REAL_DATA / "aquarium")
    relations = Relations(labelled)
    assert {"MOV" in leak.problem.file.name for leak in relations.leaks(labelled)} == {True}
    divide(labelled, relations, ["train", "val"], RATIOS)
    assert relations.leaks(labelled) == []
    splits = summarise(labelled)["splits"]
    for name in labelled.classes:
        counts = np.array([split["per_class"][name] for split in splits.values()])
        np.testing.assert_allclose(counts / counts.sum(), [0.7, 0.2, 0.1], atol=0.03)


def test_stills_from_real_videos():
    assert mmfish_cli("data", "frames", REAL_DATA / "video", "--out", "stills") == 0
    assert 12 <= len(list(Path("stills").glob("reef-school_*.jpg"))) <= 24
    assert read_image(next(Path("stills").glob("flatfish*"))).shape == (1080, 1920, 3)
