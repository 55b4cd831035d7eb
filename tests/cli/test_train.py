import shutil
from pathlib import Path

import pytest
import torch
from helpers import TINY, mmfish_cli, needs_cuda, read_json, refusal
from mmengine import Config

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.files import write_json

ONE_EPOCH = ("train", "sd_yolov8", *TINY, "--epochs", 1)


def test_what_a_run_leaves(finished_run):
    scores = read_json(finished_run / "metrics.json")
    assert all(
        0 <= scores[name] <= 1 for name in ("mAP50", "mAP50_95", "precision", "recall", "f1", "paper_mAP50")
    )
    assert (scores["generated_data"], scores["split"], scores["images"]) == (True, "val", 5)
    assert (finished_run / "last_checkpoint").read_text() == str(finished_run / "epoch_3.pth")
    assert (finished_run / "predictions.jpg").read_bytes().startswith(b"\xff\xd8")
    if torch.__version__ >= "2.6":
        for name in ("best.pth", "epoch_3.pth"):
            content = torch.load(finished_run / name, weights_only=True)
            assert content["meta"]["dataset_meta"]["classes"] == ["fish", "dead fish", "branch", "ripple"]


def test_without_data_it_says_so_and_each_run_gets_a_new_folder(ponds, monkeypatch, capsys):
    monkeypatch.setattr("mmfish.engine.data.sample_folder", lambda: ponds)
    assert mmfish_cli(*ONE_EPOCH) == mmfish_cli(*ONE_EPOCH, "--seed", 1) == 0
    output = capsys.readouterr().out
    assert "No --data was given, so this uses GENERATED pond images" in output
    assert "time left" in output
    first, second = (read_checkpoint(f"work_dirs/sd_yolov8/run{number}/best.pth") for number in (1, 2))
    assert not torch.equal(*(run["state_dict"]["backbone.stem.conv.weight"] for run in (first, second)))


@pytest.mark.parametrize(
    "options",
    [
        ("epochs=1", "batch_size=5", "seed=7"),
        ("train_cfg.max_epochs=1", "train_dataloader.batch_size=5", "randomness.seed=7"),
    ],
)
def test_each_setting_is_given_once(options, ponds):
    assert (
        mmfish_cli(
            "train", "demo", "--work-dir", "run", "--cfg-options", f"data={ponds}", "img_size=96", *options
        )
        == 0
    )
    cfg, meta = Config.fromfile("run/config.py"), read_checkpoint("run/epoch_1.pth")["meta"]
    assert (meta["iter"], meta["seed"], cfg.model.bbox_head.head_module.num_classes) == (2, 7, 4)
    assert (
        cfg.train_dataloader.dataset.pipeline[0].img_size
        == cfg.test_dataloader.dataset.pipeline[1].img_size
        == 96
    )


def test_a_runs_own_config_repeats_it(finished_run):
    assert mmfish_cli("train", finished_run / "config.py", "--work-dir", "again", "--device", "cpu") == 0
    again, first = (
        read_checkpoint(f"{folder}/epoch_3.pth")["state_dict"] for folder in ("again", finished_run)
    )
    torch.testing.assert_close(again, first, rtol=0, atol=0)


def test_weights_start_a_new_run(finished_run, ponds):
    start = (
        "--weights",
        finished_run / "best.pth",
        "--cfg-options",
        "default_hooks.checkpoint.max_keep_ckpts=-1",
    )
    assert mmfish_cli(*ONE_EPOCH, "--data", ponds, "--work-dir", "run", *start) == 0
    torch.testing.assert_close(
        *(read_checkpoint(path)["state_dict"] for path in ("run/epoch_0.pth", finished_run / "best.pth"))
    )


def test_an_earlier_run_is_not_overwritten(finished_run, ponds, capsys):
    before = {path: path.stat().st_mtime_ns for path in finished_run.rglob("*")}
    assert "is not empty" in refusal(capsys, *ONE_EPOCH, "--data", ponds, "--work-dir", finished_run)
    assert {path: path.stat().st_mtime_ns for path in finished_run.rglob("*")} == before


def without_boxes(path):
    write_json(path, {**read_json(path), "annotations": []})


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (".", shutil.rmtree, "data: no such folder"),
        ("val/annotations.json", lambda path: path.write_text('{"images": [\n{'), "annotations.json: line 2"),
        (
            "train/generated_train_3.jpg",
            lambda path: path.write_text("text"),
            "train_3.jpg: is not a readable image",
        ),
        (
            "val/generated_val_2.jpg",
            lambda path: path.write_bytes(path.read_bytes()[:1500]),
            "val_2.jpg: is not a readable",
        ),
        ("train/generated_train_3.jpg", Path.unlink, "names the image 'generated_train_3.jpg'"),
        (
            "train/annotations.json",
            without_boxes,
            "'train' have no labelled boxes besides distractors to train on",
        ),
        ("val/annotations.json", without_boxes, "'val' have no labelled boxes besides distractors to score"),
    ],
)
def test_bad_data_gives_one_message_and_leaves_nothing(file, damage, message, ponds, capsys):
    damage(shutil.copytree(ponds, Path("data")) / file)
    assert message in refusal(capsys, *ONE_EPOCH, "--data", "data")
    assert not Path("work_dirs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--img-size", 100), "multiple of 32, such as 128"),
        (("--epochs", 0), "epochs must be a whole number from 1"),
        (("--device", "cuda:99"), "device 'cuda:99' cannot be used"),
        (("--weights", "none.pth"), "none.pth: no such checkpoint file"),
        (("--cfg-options", "num_classes=9"), "supplies the classes"),
        (("--cfg-options", "epochs"), "takes KEY=VALUE"),
        (("--cfg-options", "model.neck.type=mmfish.Nothing"), "the model cannot be built"),
    ],
)
def test_a_bad_setting_gives_one_message_and_leaves_the_folder_free(arguments, message, ponds, capsys):
    assert message in refusal(capsys, *ONE_EPOCH, "--data", ponds, "--work-dir", "run", *arguments)
    assert not list(Path().glob("run/*"))


def test_nms_that_fails_on_the_device_is_found_before_the_first_epoch(ponds, monkeypatch, capsys):
    def not_compiled(*args):
        raise RuntimeError("nms_impl: implementation for device cuda:0 not found.")

    monkeypatch.setattr("mmcv.ops.nms", not_compiled)
    assert "NMS does not run on cpu" in refusal(capsys, *ONE_EPOCH, "--data", ponds)
    assert not Path("work_dirs").exists()


@needs_cuda
def test_trains_on_cuda(ponds):
    assert mmfish_cli(*ONE_EPOCH, "--data", ponds, "--device", "cuda", "--work-dir", "run") == 0
    assert read_json("run/metrics.json")["images"] == 5
