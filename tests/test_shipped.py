import pytest
from helpers import REAL_DATA, TINY, mmfish_cli, needs_real_data, read_json

import mmfish
from mmfish.shipped import find_model

NAME = "sd_yolov8_aquarium"


def test_it_is_small_and_holds_its_classes_and_threshold():
    detector = mmfish.Detector(NAME, device="cpu")
    assert find_model(NAME).stat().st_size <= 8e6
    assert (len(detector.classes), detector.classes[0]) == (7, "fish") and 0.1 < detector.score_thr < 0.9


def test_it_starts_another_model_on_other_classes(ponds, capsys):
    assert (
        mmfish_cli("train", "dd_iyolov8_tuned", "--weights", NAME, "--data", ponds, *TINY, "--epochs", 1) == 0
    )
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Weights:"))
    assert 50 < int(line.split()[1].rstrip("%")) < 100


@needs_real_data
def test_it_has_the_score_of_its_card():
    flags = ("--data", REAL_DATA / "aquarium", "--work-dir", "out", "--no-figures")
    assert mmfish_cli("test", "sd_yolov8", NAME, *flags) == 0
    assert read_json("out/metrics.json")["mAP50"] == pytest.approx(0.562, abs=0.002)
