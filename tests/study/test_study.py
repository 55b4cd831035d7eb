import shutil
import sys
import time
from pathlib import Path

import pytest
from helpers import TINY, assert_same_training_state, mmfish_cli, read_json, refusal, start

from mmfish.engine.config_files import find_config, load_config
from mmfish.study.catalogue import find_design, shipped_studies
from mmfish.study.planning import plan_runs
from mmfish.study.workers import Job, Slot, run_jobs


def write_config(name, body):
    Path(name).write_text(f"_base_ = {str(find_config('baselines/yolov8n'))!r}\n{body}\n")
    return name


def test_a_killed_study_goes_on_past_a_failure_and_is_then_reused(ponds, capsys):
    configs = (
        write_config("plain.py", ""),
        write_config("broken.py", "model = dict(neck=dict(type='Missing'))"),
    )
    settings = ("--data", ponds, *TINY, "--epochs", 3)
    command = ("study", *configs, *settings, "--seeds", 1, "--out", "out")
    process = start(sys.executable, "-m", "mmfish", *command)
    while not list(Path("out").glob("runs/plain-*/train/epoch_[12].pth")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.kill()
    assert "Estimated time: about" in process.communicate()[0]

    assert mmfish_cli(*command) == 1
    assert "1 of 2 runs failed" in capsys.readouterr().err
    (run,) = Path("out").glob("runs/plain-*")
    assert "Resuming after epoch" in (run / "log.txt").read_text()
    assert mmfish_cli("train", "plain.py", *settings, "--work-dir", "alone") == 0
    assert_same_training_state(run / "train" / "epoch_3.pth", "alone/epoch_3.pth")
    result = read_json(run / "result.json")
    assert result["analysis"]["history"] == read_json("alone/history.json")
    assert result["model"]["params"] == 3_011_027 + 3 * 195
    tables = Path("out/study_report1/tables.md").read_text("utf-8")
    assert "| broken | – | 0, 1 failed |" in tables
    assert "GENERATED" in tables
    assert min(read_json(run / "latency.json").values()) > 0

    log = (run / "log.txt").read_bytes()
    assert mmfish_cli("study", "plain.py", *command[3:]) == 0
    assert (run / "log.txt").read_bytes() == log
    assert Path("out/study_report1/tables.md").read_text("utf-8") == tables
    assert Path("out/study_report2/report.html").exists()


def test_a_run_is_reused_only_with_the_same_config_data_and_seed(ponds):
    def folders(data="moved", **options):
        def load(name):
            return load_config(name, {"data": str(data), **options})

        return [run.folder for run in plan_runs(find_design(["sd_yolov8"]), load, [0, 1], Path("out"))]

    shutil.copytree(ponds, "moved")
    seen = folders(ponds)
    assert folders() == seen
    for change in (
        {"epochs": 7},
        {"img_size": 96},
        {"optim_wrapper.optimizer.lr": 0.02},
        {"distractors": ["branch"]},
    ):
        seen += folders(**change)
    labels = Path("moved/train/annotations.json")
    labels.write_text(labels.read_text().replace('"category_id": 1', '"category_id": 2', 1))
    seen += folders()
    with open("moved/val/generated_val_1.jpg", "ab") as file:
        file.write(b"\0")
    seen += folders()
    assert len(set(seen)) == len(seen) == 14


def test_a_job_that_dies_ends_alone(tmp_path):
    Path("dying.py").write_text(
        "import os\ndef job(device, dies):\n    return os.kill(os.getpid(), 9) if dies else device\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        from dying import job

        jobs = [Job(job, (dies,), tmp_path / "log") for dies in (True, False, False)]
        ended = sorted(filter(None, run_jobs(jobs, [Slot("cpu", 1)] * 2)))
    assert "lack of memory" in ended[0].failure
    assert ended[1:] == [(1, "cpu", None), (2, "cpu", None)]


def test_every_shipped_study_is_whole():
    assert len(shipped_studies()) == 8
    for design in shipped_studies().values():
        assert design.against in design.configs
        assert all(find_config(name).exists() for name in design.configs.values())
        assert {len(figures) for figures in design.paper["rows"].values()} == {len(design.paper["columns"])}


def test_mistakes_are_refused_before_any_work(ponds, capsys):
    assert "sd_modules" in refusal(capsys, "study", "sd_module")
    assert "listed twice" in refusal(capsys, "study", "sd_yolov8", "sd_yolov8")
    assert "--seeds" in refusal(capsys, "study", "dd_modules", "--seeds", 0)
    assert "nowhere" in refusal(capsys, "study", "dd_modules", "--data", "nowhere")
    assert "no finished run" in refusal(capsys, "study", "sd_yolov8", "--data", ponds, "--report-only")
    no_distractors = ("--drop-classes", "branch", "ripple")
    assert "--distractors" in refusal(capsys, "study", "dd_distractors", "--data", ponds, *no_distractors)
    assert not Path("work_dirs").exists()
