import json
from pathlib import Path

import pytest
from helpers import TINY, mmfish_cli, read_json, refusal

from mmfish import cli
from mmfish.compat.stack import stack_name
from mmfish.engine import diagnosis


def test_info_names_its_unit_size_and_class_count(capsys):
    assert mmfish_cli("info", "dd_iyolov8", "--num-classes", 1, "--img-size", 64, "--json") == 0
    assert json.loads(capsys.readouterr().out)["params"] == 3_542_888 - 2 * 132
    assert mmfish_cli("info", "configs/sd_yolov8.py") == 0
    text = capsys.readouterr().out
    assert all(
        part in text for part in ("640 x 640", "class count of 1", "3,524,327", "13.37 GFLOPs, as 2 x")
    )


def test_a_written_config_stands_alone_and_is_not_overwritten(ponds, capsys):
    assert mmfish_cli("config", "dd_iyolov8", "--out", "mine.py") == 0
    assert "_base_" not in Path("mine.py").read_text()
    assert mmfish_cli("train", "mine.py", "--data", ponds, *TINY, "--epochs", 1) == 0
    assert read_json("work_dirs/mine/run1/metrics.json")["img_size"] == 64
    assert "mine.py: exists" in refusal(capsys, "config", "sd_yolov8", "--out", "mine.py")


def test_bad_configs(capsys):
    assert " baselines/yolov8n," in refusal(capsys, "info", "yolo").split("The shipped configs are:")[1]
    Path("broken.py").write_text("model = dict(")
    assert "broken.py: cannot be read as a config" in refusal(capsys, "info", "broken.py")
    Path("stock.py").write_text("_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'")
    assert "--epochs would have no effect" in refusal(capsys, "train", "stock.py", "--epochs", 1)


def test_doctor_on_a_sound_set_up(capsys):
    assert mmfish_cli("doctor", "--device", "cpu", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["stack"], report["kernel"], report["problems"]) == (stack_name(), "numba", [])


@pytest.mark.parametrize(
    ("versions", "absent", "cure"),
    [
        ({"mmcv": "2.0.1", "mmcv-lite": "2.0.1"}, None, "pip uninstall mmcv mmcv-lite"),
        ({"mmcv": "2.1.0"}, None, "pip install mmcv==2.0.1"),
        ({}, "pkg_resources", "setuptools<81"),
        ({}, "mmyolo", "pip install"),
    ],
)
def test_doctor_names_the_cure(versions, absent, cure, monkeypatch, capsys):
    monkeypatch.setattr(diagnosis, "_installed_versions", lambda: versions)
    monkeypatch.setattr(diagnosis, "find_spec", lambda name: None if name == absent else True)
    assert mmfish_cli("doctor") == 1
    assert cure in capsys.readouterr().out


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_each_help_has_an_example_that_parses(name):
    words = cli._COMMANDS[name].EXAMPLE.split()
    assert words[:2] == ["mmfish", name] and cli._parser().parse_args(words[1:]).run
