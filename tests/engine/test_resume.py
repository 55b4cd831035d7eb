import shutil
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, TINY, assert_same_training_state, mmfish_cli, read_json, refusal, start

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.engine.hooks import run_folder
from mmfish.evaluation.metric import FishMetric


def test_a_killed_and_resumed_run_ends_as_an_unbroken_one(finished_run, ponds):
    process = start(
        sys.executable, ROOT / "tools/train.py", "sd_yolov8", "--data", ponds, *TINY, "--epochs", 3
    )
    folder = Path("work_dirs/sd_yolov8/run1")
    while not (folder / "epoch_1.pth").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert not (folder / "epoch_3.pth").exists()

    assert mmfish_cli("train", "sd_yolov8", "--resume", "--device", "cpu") == 0
    assert_same_training_state(folder / "epoch_3.pth", finished_run / "epoch_3.pth")
    assert read_json(folder / "metrics.json") == read_json(finished_run / "metrics.json")
    assert [path.name for path in folder.glob("epoch_*")] == ["epoch_3.pth"]


@pytest.mark.parametrize(("epoch", "workers"), [(2, 0), (0, 2)])
def test_resuming_after_mosaic_has_closed_or_with_other_workers(finished_run, epoch, workers):
    resume = (
        "--resume",
        finished_run / f"epoch_{epoch}.pth",
        "--cfg-options",
        f"train_dataloader.num_workers={workers}",
    )
    assert mmfish_cli("train", "sd_yolov8", "--work-dir", "again", "--device", "cpu", *resume) == 0
    assert_same_training_state("again/epoch_3.pth", finished_run / "epoch_3.pth")


def test_the_best_epoch_survives_a_failed_write_and_a_resume(ponds, monkeypatch):
    scores, evaluate, write = iter([0.2, 0.5, 0.9, 0.1]), FishMetric.evaluate, run_folder.write_checkpoint
    monkeypatch.setattr(FishMetric, "evaluate", lambda *args: {**evaluate(*args), "mAP50_95": next(scores)})

    def interrupted_in_epoch_3(path, content):
        if content["meta"]["epoch"] == 3:
            raise KeyboardInterrupt
        write(path, content)

    command = ("train", "sd_yolov8", "--data", ponds, *TINY, "--epochs", 3, "--work-dir", "run")
    monkeypatch.setattr(run_folder, "write_checkpoint", interrupted_in_epoch_3)
    assert mmfish_cli(*command) == 130
    monkeypatch.setattr(run_folder, "write_checkpoint", write)
    assert mmfish_cli(*command, "--resume") == 0
    assert read_checkpoint("run/best.pth")["meta"]["epoch"] == read_json("run/metrics.json")["epoch"] == 2
    assert Path(Path("run/last_checkpoint").read_text()).samefile("run/epoch_3.pth")


def test_a_moved_run_can_be_made_longer(finished_run):
    shutil.copytree(finished_run, "moved")
    assert (
        mmfish_cli("train", "sd_yolov8", "--work-dir", "moved", "--resume", "--epochs", 4, "--device", "cpu")
        == 0
    )
    assert read_checkpoint("moved/epoch_4.pth")["meta"]["iter"] == 12
    assert not (finished_run / "epoch_4.pth").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sd_yolov8", "--img-size", 96), "was trained with img_size=64, not 96"),
        (("sd_yolov8", "--cfg-options", "train_cfg.max_epochs=2"), "was trained with epochs=3, not 2"),
        (
            ("sd_yolov8", "--cfg-options", "optim_wrapper.optimizer.lr=0.1"),
            "optimizer.lr was 0.01, and is 0.1",
        ),
        (("dd_iyolov8",), "is a checkpoint of another model"),
    ],
)
def test_resuming_as_another_run_is_refused(finished_run, arguments, message, capsys):
    assert message in refusal(capsys, "train", *arguments, "--work-dir", finished_run, "--resume")


def test_resume_does_not_start_afresh_over_results(finished_run, capsys):
    Path("kept").mkdir()
    shutil.copy(finished_run / "best.pth", "kept")
    assert "holds no epoch_N.pth" in refusal(capsys, "train", "sd_yolov8", "--work-dir", "kept", "--resume")
    assert "holds no mmfish training state" in refusal(
        capsys, "train", "sd_yolov8", "--resume", "kept/best.pth"
    )


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(ponds, capsys):
    command = ("train", "sd_yolov8", "--data", ponds, *TINY, "--epochs", 3, "--work-dir", "run")
    assert "training diverged" in refusal(
        capsys, *command, "--cfg-options", "optim_wrapper.optimizer.lr=1e30"
    )
    last = read_checkpoint(Path("run/last_checkpoint").read_text())
    assert all(tensor.isfinite().all() for tensor in last["state_dict"].values())
