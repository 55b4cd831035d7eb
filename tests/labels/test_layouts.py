import pytest
from label_helpers import BOX, YOLO_ROW, build, clean_reading, coco, labelme, voc

from mmfish.errors import InputError
from mmfish.labels import read_labels

NAMES = {"classes.txt": "fish\n"}
OTHER = ("fish", 0, 0, 50, 40)
OTHER_ROW = "0 .25 .25 .5 .5"

# Each has BOX in the training image and OTHER in the validation image.
LAYOUTS = {
    "images/train": (
        "images/train/a.jpg",
        "images/val/a.jpg",
        {"labels/train/a.txt": YOLO_ROW, "labels/val/a.txt": OTHER_ROW, **NAMES},
    ),
    "train/images, with Roboflow's paths": (
        "train/images/a.jpg",
        "valid/images/a.jpg",
        {
            "train/labels/a.txt": YOLO_ROW,
            "valid/labels/a.txt": OTHER_ROW,
            "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [fish]",
            "README.roboflow.txt": "Exported in 2024",
        },
    ),
    "folders that only data.yaml explains": (
        "images/june/a.jpg",
        "images/july/a.jpg",
        {
            "labels/june/a.txt": YOLO_ROW,
            "labels/july/a.txt": OTHER_ROW,
            "fish.yml": "path: D:\\fish\ntrain: [D:\\fish\\images\\june]\nval: images\\july\n"
            "test:\nnames:\n  0: fish",
        },
    ),
    "Darknet lists": (
        "obj/a.jpg",
        "obj/b.jpg",
        {
            "obj/a.txt": YOLO_ROW,
            "obj/b.txt": OTHER_ROW,
            "obj.names": "fish",
            "train.txt": "data/obj/a.jpg",
            "valid.txt": "/x/obj/b.jpg\r\n",
        },
    ),
    "VOCdevkit": (
        "VOC2007/JPEGImages/a 1.jpg",
        "VOC2007/JPEGImages/b.jpg",
        {
            "VOC2007/Annotations/a 1.xml": voc("b.jpg"),  # a stale name
            "VOC2007/Annotations/b.xml": voc("b.jpg", boxes=[OTHER]),
            "VOC2007/ImageSets/Main/trainval.txt": "a 1\nb\n",
            "VOC2007/ImageSets/Main/val.txt": "b\n",
            "VOC2007/ImageSets/Main/fish_train.txt": "a 1 -1\n",
        },
    ),
    "LabelImg beside the images": (
        "Train/a.png",
        "Validation/a.jpg",
        {"Train/a.xml": voc(), "Validation/a.xml": voc(boxes=[OTHER])},
    ),
    "LabelMe from Windows": (
        "train/图片/死鱼 1.JPG",
        "val/b.jpg",
        {
            "train/标注/死鱼 1.json": labelme("..\\图片\\死鱼 1.JPG"),
            "val/b.json": labelme("C:\\old\\name.jpg", boxes=[OTHER]),
        },
    ),
    "COCO 2017": (
        "train2017/a.jpg",
        "val2017/a.jpg",
        {
            "annotations/instances_train2017.json": coco("a.jpg"),
            "annotations/instances_val2017.json": coco("a.jpg", boxes=[OTHER]),
            "annotations/captions_val2017.json": {"images": [], "annotations": [{"caption": "a fish"}]},
        },
    ),
    "COCO with one folder of images": (
        "images/x/a.JPG",
        "images/y/a.jpg",
        {
            "train.json": coco("C:\\me\\x\\a.jpg"),
            "val.json": coco("/home/me/y/a.jpg", boxes=[OTHER]),
            "__MACOSX/val.json": "?",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    train, val, files = LAYOUTS[layout]
    root = build({train: None, val: None, **files, "._a.jpg": "a resource fork"})
    assert clean_reading(root) == {"train": {train: [BOX]}, "val": {val: [OTHER]}}


def test_equal_names_in_subfolders_keep_their_own_labels():
    files = {
        "images/d1/a.jpg": None,
        "images/d2/a.jpg": None,
        "labels/d1/a.txt": YOLO_ROW,
        "labels/d2/a.txt": OTHER_ROW,
    }
    assert clean_reading(build(files | NAMES)) == {
        "all": {"images/d1/a.jpg": [BOX], "images/d2/a.jpg": [OTHER]}
    }


@pytest.mark.parametrize(
    "files",
    [
        {"train/a.jpg": None, "val/b.jpg": None, "val/a.txt": YOLO_ROW},
        {"train/a.jpg": None, "val/labels.json": coco("a.jpg")},
    ],
)
def test_a_label_never_takes_another_splits_image(files):
    assert "missing-image" in [
        problem.kind for problem in read_labels(build(files)).problems if problem.blocking
    ]


def test_each_split_may_order_its_classes_differently():
    files = {"train/a.jpg": None, "train/a.txt": YOLO_ROW, "train/classes.txt": "fish\neel"}
    files |= {"val/a.jpg": None, "val/a.txt": "1" + YOLO_ROW[1:], "val/classes.txt": "eel\nfish"}
    assert clean_reading(build(files))["val"] == {"val/a.jpg": [BOX]}
    assert read_labels("data").classes == ["fish", "eel"]


def test_a_single_file_names_the_data():
    build(
        {
            "images/a.jpg": None,
            "annotations/v1.json": coco("a.jpg"),
            "annotations/v2.json": coco("a.jpg", boxes=[OTHER]),
        }
    )
    assert clean_reading("data/annotations/v2.json") == {"all": {"images/a.jpg": [OTHER]}}
    build({"pics/a.jpg": None, "pics/a.txt": YOLO_ROW}, "far")
    build({"set.yaml": "path: ../far\ntrain: pics\nnames: [fish]"}, "cfg")
    assert clean_reading("cfg/set.yaml") == {"train": {"pics/a.jpg": [BOX]}}


@pytest.mark.parametrize(
    ("files", "both"),
    [
        ({"a.txt": YOLO_ROW, "a.xml": voc()}, r"as yolo \(.*a\.txt\) and as voc \(.*a\.xml\)"),
        ({"v1.json": coco("a.jpg"), "v2.json": coco("a.jpg")}, r"both .*v1\.json and .*v2\.json"),
        (
            {"a.txt": YOLO_ROW, "data.yaml": "names: [eel]", **NAMES},
            r"data\.yaml: calls class 0 'eel'.*classes\.txt calls it 'fish'",
        ),
        ({"a.txt": YOLO_ROW, "a.png": None, **NAMES}, r"could be .*a\.jpg or .*a\.png"),
        ({"a.json": labelme("b.jpg"), "b.jpg": None}, r"could label .*a\.jpg.* or .*b\.jpg"),
        ({"a.xml": voc(size=(200, 160))}, "as 200x160, and it is 100x80. The boxes could be in either"),
    ],
)
def test_two_readings_stop_and_name_both(files, both):
    with pytest.raises(InputError, match=both):
        read_labels(build({"a.jpg": None, **files})).require_usable()


def test_the_format_can_be_chosen():
    root = build({"a.jpg": None, "a.txt": OTHER_ROW, "a.xml": voc(), **NAMES})
    assert [clean_reading(root, data_format=name)["all"]["a.jpg"] for name in ("yolo", "voc")] == [
        [OTHER],
        [BOX],
    ]


@pytest.mark.parametrize(("label", "images"), [({"a.txt": YOLO_ROW, **NAMES}, 2), ({"a.xml": voc()}, 1)])
def test_an_image_without_a_label_file_is_background_only_in_yolo(label, images):
    labelled = read_labels(build({"a.jpg": None, "b.jpg": None, **label}))
    assert len(labelled.splits["all"]) == images
    assert [(problem.kind, problem.file.name) for problem in labelled.problems] == [
        ("no-label-file", "b.jpg")
    ]


def test_yolo_without_names_is_numbered_and_says_so():
    labelled = read_labels(build({"a.jpg": None, "a.txt": "2" + YOLO_ROW[1:]}))
    assert (labelled.classes, labelled.splits["all"][0].boxes[0].name) == (["0", "1", "2"], "2")
    assert "numbered" in labelled.problems[0].message


def test_a_loop_of_links_ends(tmp_path):
    build({"train/a.jpg": None, "train/a.xml": voc()})
    (tmp_path / "data/train/again").symlink_to(tmp_path / "data")
    assert clean_reading("data") == {"train": {"train/a.jpg": [BOX]}}


def test_what_training_runs_left_in_the_folder_is_not_data():
    files = {"images/train/a.jpg": None, "labels/train/a.txt": YOLO_ROW, "runs/detect/train/plot.jpg": None}
    files |= {"runs/detect/predict/labels/a.txt": OTHER_ROW, "work_dirs/sd/run1/predictions.jpg": None}
    assert clean_reading(build(files | NAMES)) == {"train": {"images/train/a.jpg": [BOX]}}
