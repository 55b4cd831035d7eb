import base64
import json
import shutil
from pathlib import Path

import cv2
import pytest
from helpers import TINY, mmfish_cli, read_json, refusal
from label_helpers import BOX, YOLO_ROW, build, labelme, scene

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.labels.images import encode_jpeg

ONE_EPOCH = ("train", "sd_yolov8", *TINY, "--epochs", 1, "--work-dir", "run")


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_check_reports_every_problem_exits_zero_and_writes_only_under_out(capsys):
    files = {
        "a.jpg": None,
        "a.txt": YOLO_ROW + "0 .5 .5 .005 .5\n0 .5 .5 .01 .5\n0 .9 .5 .4 .5",
        "classes.txt": "fish",
    }
    root = build(files | {"b.jpg": "no image", "b.txt": "", "c.txt": YOLO_ROW})
    before = snapshot(root)
    assert mmfish_cli("data", "check", root, "--json", "--out", "out") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["classes"], report["splits"]["all"]["images"], report["splits"]["all"]["boxes"]) == (
        ["fish"],
        1,
        4,
    )
    assert report["box_sizes"] == {"img_size": 640, "below_p2": 1, "below_p3": 1, "larger": 2}
    found = {Path(problem["file"]).name: problem["kind"] for problem in report["problems"]}
    assert found == {"a.txt": "box-outside", "b.jpg": "unreadable-image", "c.txt": "missing-image"}
    assert (read_json("out/report.json"), cv2.imread("out/all.jpg").ndim) == (report, 3)
    assert mmfish_cli("data", "check", root) == 0
    assert "Problems: 3, of which 2 stop training" in capsys.readouterr().out
    assert snapshot(root) == before
    assert "no such folder" in refusal(capsys, "data", "check", "nowhere")


@pytest.mark.parametrize("data_format", ["yolo", "labelme"])
def test_another_format_gives_the_same_score(data_format, trained, ponds):
    assert mmfish_cli("data", "convert", ponds, "--to", data_format, "--out", "data") == 0
    assert (
        mmfish_cli("test", "sd_yolov8", trained, "--data", "data", "--work-dir", "out", "--device", "cpu")
        == 0
    )
    expected = read_json(trained.parent / "metrics.json")
    assert read_json("out/metrics.json")["mAP50_95"] == pytest.approx(expected["mAP50_95"])
    assert expected["mAP50_95"] > 0


def test_an_unsplit_folder_of_embedded_images_is_split_once_for_training_and_testing():
    def embedded(seed):
        content = labelme(
            boxes=[BOX, ("twig", 60, 5, 90, 30), ("rock", 5, 5, 20, 15), ("carp", 60, 40, 90, 70)]
        )
        return content | {"imageData": base64.b64encode(encode_jpeg(scene(seed))).decode()}

    root = build({f"{seed}.json": embedded(seed) for seed in range(10)})
    before = snapshot(root)
    edits = ("--distractors", "twig", "--drop-classes", "rock", "--merge-classes", "fish=carp")
    assert mmfish_cli(*ONE_EPOCH, "--data", root, *edits) == 0
    assert snapshot(root) == before
    split, meta = read_json("run/split.json"), read_checkpoint("run/best.pth")["meta"]["dataset_meta"]
    assert [len(files) for files in split.values()] == [7, 2, 1]
    assert (meta["classes"], meta["distractors"]) == (["fish", "twig"], ["twig"])
    assert (
        mmfish_cli("train", "sd_yolov8", "--work-dir", "run", "--resume", "--epochs", 2, "--device", "cpu")
        == 0
    )

    # The folder moves and grows, and each test image gets a mark to know it by.
    shutil.move(root, "moved")
    build({f"{seed}.json": embedded(seed) for seed in range(10, 20)}, "moved")
    marked = read_json(f"moved/{split['test'][0]}")
    build({split["test"][0]: marked | {"shapes": marked["shapes"][:1]}}, "moved")
    assert mmfish_cli("test", "sd_yolov8", "run/best.pth", "--data", "moved", "--work-dir", "out") == 0
    scores = read_json("out/metrics.json")
    assert (scores["split"], scores["images"], scores["per_class"]["fish"]["objects"]) == ("test", 1, 1)
    assert scores["per_class"]["twig"]["distractor"]


def test_a_leak_is_reported_with_the_scores_and_does_not_stop_training(ponds, capsys):
    shutil.copytree(ponds, "data")
    shutil.copy("data/train/generated_train_1.jpg", "data/val/generated_val_2.jpg")
    assert mmfish_cli(*ONE_EPOCH, "--data", "data") == 0
    assert "Leak: 1 of these images" in capsys.readouterr().out
    assert "generated_val_2.jpg" in read_json("run/metrics.json")["leak_examples"][0]
