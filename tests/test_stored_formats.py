"""What earlier releases wrote, on generated images. Each archive stays as it is."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, mmfish_cli
from video_helpers import box_of, read_csv


@pytest.fixture(
    autouse=True, params=sorted((ROOT / "tests/stored").glob("*.tar.xz")), ids=lambda path: path.name
)
def _unpacked(request, _seeded_in_an_empty_folder):
    shutil.unpack_archive(request.param)


@pytest.mark.parametrize("model", ["best.pth", "model.onnx"])
def test_a_model_finds_what_it_found(model):
    flags = ("--model", model, "--score-thr", 0.001, "--show-distractors", "--out", "now", "--device", "cpu")
    assert mmfish_cli("predict", "ponds/val/generated_val_1.jpg", *flags) == 0
    then, now = read_csv("detections.csv"), read_csv("now/detections.csv")
    assert len(now) == len(then) > 0 and now[0]["score"] == then[0]["score"]
    for row in then[:10]:
        boxes = np.array([box_of(other) for other in now if other["class"] == row["class"]])
        assert np.abs(boxes - box_of(row)).max(1).min() < 0.05


def test_a_study_gives_its_tables():
    assert mmfish_cli("study", "studies/study_report1/study.json") == 0
    for table in ("scores.csv", "cost.csv"):
        assert read_csv(f"studies/study_report2/{table}") == read_csv(f"studies/study_report1/{table}")


def test_a_patrol_log_gives_its_events():
    pytest.importorskip("trackers")
    then = read_csv("patrol/events.csv")
    Path("patrol/events.csv").unlink()
    assert mmfish_cli("patrol", "--report-only", "--out", "patrol") == 0
    assert read_csv("patrol/events.csv") == then and then[0]["boat_latitude"]
    assert len(list(Path("patrol/pictures").iterdir())) == len(then)
