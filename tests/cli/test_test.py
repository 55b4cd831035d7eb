import shutil
from pathlib import Path

import pytest
import torch
from helpers import mmfish_cli, read_json, refusal
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.files import write_json

SCORES = ("mAP50", "mAP50_95", "paper_mAP50", "precision", "recall")


@pytest.fixture
def score(trained, tmp_path):
    def run(*arguments, checkpoint=trained):
        assert mmfish_cli("test", "sd_yolov8", checkpoint, "--device", "cpu", *arguments) == 0
        report = read_json(max(tmp_path.glob("work_dirs/sd_yolov8/test*/metrics.json")))
        assert report["recall"] > 0
        return {name: report[name] for name in SCORES}

    return run


def test_the_checkpoint_supplies_data_and_size_and_gives_its_training_score(trained):
    assert mmfish_cli("test", "sd_yolov8", trained, "--work-dir", "out", "--device", "cpu") == 0
    tested, validated = read_json("out/metrics.json"), read_json(trained.parent / "metrics.json")
    assert {**tested, "checkpoint": 0, "epoch": 0} == {**validated, "checkpoint": 0, "epoch": 0}


def test_the_score_does_not_change_with_the_batch_size(score):
    assert score("--batch-size", 1) == pytest.approx(score("--batch-size", 5), rel=1e-3)


def test_the_score_does_not_change_with_other_shapes_in_the_batch(score, ponds):
    file = shutil.copytree(ponds, Path("data")) / "val/annotations.json"
    content = read_json(file)
    for image in content["images"][::2]:  # the others stay square after padding
        path, image["height"] = file.parent / image["file_name"], 200
        Image.open(path).crop((0, 0, image["width"], 200)).save(path)
    write_json(file, content)
    together = score("--data", "data", "--batch-size", 5)
    assert score("--data", "data", "--batch-size", 1) == pytest.approx(together, rel=1e-3)


def test_the_fused_kernels_give_torchs_score(score):
    assert score("--cfg-options", "fused=False") == pytest.approx(score(), rel=1e-3)


def test_categories_in_another_order_and_case_give_the_same_score(score, ponds):
    file = shutil.copytree(ponds, Path("data")) / "val/annotations.json"
    shutil.rmtree("data/train")
    content = read_json(file)
    content["categories"] = [
        {"id": 9 - old["id"], "name": old["name"].upper()} for old in reversed(content["categories"])
    ]
    for annotation in content["annotations"]:
        annotation["category_id"] = 9 - annotation["category_id"]
    write_json(file, content)
    assert score("--data", "data", "--split", "valid") == score()


def test_pycocotools_gives_our_score_on_the_written_results(score, ponds):
    ours = score("--json-prefix", "results/fish", "--out", "all.pkl", "--show-dir", "pictures", "--deploy")
    truth = COCO(ponds / "val/annotations.json")
    evaluation = COCOeval(truth, truth.loadRes("results/fish.bbox.json"), "bbox")
    evaluation.params.catIds, evaluation.params.maxDets = [1, 2], [300]
    evaluation.evaluate()
    evaluation.accumulate()
    assert ours["mAP50_95"] == pytest.approx(evaluation.eval["precision"][..., 0, 0].mean())
    assert Path("all.pkl").is_file()
    assert len(list(Path("work_dirs").rglob("pictures/*.jpg"))) == 5


def test_tta_adds_the_mirrored_detections(score):
    assert score("--tta") != score()


def test_a_bare_state_dict_takes_the_datas_classes(score, trained, ponds):
    torch.save(read_checkpoint(trained)["state_dict"], "bare.pth")
    assert score("--data", ponds, "--img-size", 64, checkpoint="bare.pth") == score()


def test_a_checkpoints_config_is_not_executed(finished_run):
    content = read_checkpoint(finished_run / "epoch_2.pth")
    content["meta"]["cfg"] = content["meta"]["config"] = "import os\nos.mkdir('ran')"
    content["meta"]["mmfish"]["config"]["custom_hooks"] = [{"type": "os.mkdir", "path": "ran"}]
    torch.save(content, "odd.pth")
    assert (
        mmfish_cli("test", "sd_yolov8", "odd.pth")
        == mmfish_cli("train", "sd_yolov8", "--resume", "odd.pth")
        == 0
    )
    assert not Path("ran").exists()


def test_refusals(finished_run, ponds, capsys):
    best = finished_run / "best.pth"
    assert "best.pth: is a checkpoint of another model" in refusal(
        capsys, "test", "dd_iyolov8", best, "--work-dir", "out"
    )
    assert not list(Path("out").iterdir())
    assert "has no split 'test', only train, val" in refusal(
        capsys, "test", "sd_yolov8", best, "--split", "test"
    )
    assert "is not empty" in refusal(capsys, "test", "sd_yolov8", best, "--work-dir", finished_run)
    assert "is not a PyTorch checkpoint" in refusal(
        capsys, "test", "sd_yolov8", finished_run / "metrics.json"
    )

    file = shutil.copytree(ponds, Path("data")) / "val/annotations.json"
    file.write_text(file.read_text().replace("dead fish", "crab"))
    assert "has the class 'crab'" in refusal(capsys, "test", "sd_yolov8", best, "--data", "data")

    content = read_checkpoint(best)
    content["meta"]["mmfish"]["format"] = 2
    torch.save(content, "future.pth")
    assert "written by a newer mmfish" in refusal(capsys, "test", "sd_yolov8", "future.pth")
