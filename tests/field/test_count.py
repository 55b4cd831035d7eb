import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import REAL_DATA, mmfish_cli, needs_real_data, read_json, refusal
from video_helpers import BRANCH, FISH, blob_video, blobs, read_csv, write_blob_model

pytest.importorskip("trackers")

from field_truth import count_trial

from mmfish.field.counting.counter import FishCounter
from mmfish.field.counting.curve import Curve
from mmfish.field.counting.regions import parse_regions
from mmfish.field.counting.survey import Survey
from mmfish.inference.detections import Detections
from mmfish.inference.frames import Frame
from mmfish.inference.sources import file_frames


def detections(boxes, size, number, time_s):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(
        boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int), ["fish"], size, "", number, time_s
    )


def counted(frames, lines=(), zones=(), size_at=lambda number: (160, 96), is_black=lambda number: False):
    counter = FishCounter(
        ["fish"], [0], 0.5, lambda *_: None, parse_regions(lines, "line"), parse_regions(zones, "zone")
    )
    for number, boxes in enumerate(frames):
        size = size_at(number)
        frame = Frame(blobs(size=size) * (not is_black(number)), "", number, number / 10)
        counter.add(frame, detections(np.multiply(boxes, size[0] / 160), size, number, number / 10))
    result = counter.finish()
    return {**result, **result["classes"].get("fish", {})}


def at(x, y=40):
    return [x - 10, y - 6, x + 10, y + 6]


def test_five_false_boxes_in_one_frame_set_only_the_raw_max_n():
    frames = [
        [at(30), at(90)] + [at(15 + 30 * n, 80) for n in range(5)] * (number == 12) for number in range(30)
    ]
    result = counted(frames)
    assert result["max_n_raw"] == {"count": 7, "frame": 12, "time_s": 1.2}
    assert result["max_n_confirmed"] == {"count": 2, "frame": 0, "time_s": 0}
    assert (result["mean_count_raw"], result["mean_count_confirmed"], result["tracks"]) == (65 / 30, 2, 2)


def test_a_box_that_jitters_across_a_line_crosses_once():
    path = [*range(50, 80, 3), *[78, 82] * 15, *range(83, 110, 3)]
    result = counted([[at(x)] for x in path], ["gate=80,96,80,0", "short=80,60,80,96", "flat=0,20,160,25"])
    assert result["crossings"] == {
        "gate": {"leftward": 0, "rightward": 1},
        "short": {"leftward": 0, "rightward": 0},
        "flat": {"upward": 0, "downward": 0},
    }


def test_lines_and_zones_still_fit_when_the_frame_size_changes():
    frames = [[at(x)] for x in range(141, 20, -4)]
    regions = ["80,0,80,96"], ["left=0,0,60,96", "low=0,0.8,1,0.8,0.5,1"]
    result = counted(frames, *regions, size_at=lambda number: (160, 96) if number < 10 else (480, 288))
    assert (result["tracks"], result["crossings"]["line 1"]) == (1, {"leftward": 1, "rightward": 0})
    assert result["zones"]["left"] == {"max_n": 1, "mean_count": 10 / 31, "occupied_s": 1.0, "tracks": 1}
    assert result["zones"]["low"]["tracks"] == 0


def test_black_frames_are_not_frames_without_fish():
    result = counted([[] if 10 <= n < 20 else [at(30)] for n in range(30)], is_black=lambda n: 10 <= n < 20)
    assert result["mean_count_raw"] == 1
    assert result["not_watched"] == [{"start_s": 0.9, "end_s": 1.9, "state": "black"}]
    assert counted([[]] * 5, is_black=lambda number: True)["classes"] == {}


def test_noisy_detections_of_generated_fish():
    trials = [count_trial(seed, 20) for seed in (20, 21)]
    for name in ("confirmed MeanCount", "tracks", "rightward crossings", "leftward crossings"):
        found, true = np.sum([trial[name] for trial in trials], 0)
        assert found == pytest.approx(true, rel=0.05)


def test_a_days_curve_keeps_its_peak_in_few_points():
    curve = Curve(1)
    for second in range(0, 86400, 5):
        curve.add(second, np.array([9 if second == 50000 else 1]))
    (peak,) = [time for time, count in curve.points(0) if count == 9]
    assert len(curve.points(0)) <= 400 and peak <= 50000 < peak + curve.bin_s


@needs_real_data
def test_the_reefs_own_boxes_give_their_max_n():
    rows = read_csv(REAL_DATA / "video/reef-school.boxes.csv")
    ((peak_frame, peak),) = Counter(int(row["frame"]) for row in rows).most_common(1)
    counter = FishCounter(["fish"], [0], 0.5, lambda *_: None)
    for frame in file_frames([REAL_DATA / "video/reef-school.mp4"], print):
        boxes = [
            [float(row[name]) for name in "xywh"] for row in rows if int(row["frame"]) == frame.number + 1
        ]
        corners = [(x, y, x + w, y + h) for x, y, w, h in boxes]
        counter.add(frame, detections(corners, frame.size, frame.number, frame.time_s))
    fish = counter.finish()["classes"]["fish"]
    assert (fish["max_n_raw"]["count"], fish["max_n_raw"]["frame"] + 1) == (peak, peak_frame)
    assert fish["mean_count_raw"] == pytest.approx(len(rows) / 120)
    assert 0 < fish["max_n_confirmed"]["count"] <= peak


def passing(number):
    return [(FISH, 4 * number, 40, 4 * number + 20, 52), (BRANCH, 20, 70, 50, 80)]


def test_one_videos_files():
    model = write_blob_model("m.onnx", classes=["<b>=1", "=2", "branch"])
    assert (
        mmfish_cli(
            "count",
            blob_video("v.mp4", passing, 30),
            "--model",
            model,
            "--out",
            "out",
            "--line",
            "=a=80,0,80,96",
        )
        == 0
    )
    (video,) = read_json("out/summary.json")["videos"]
    assert list(video["classes"]) == ["<b>=1", "=2"]
    assert [(row["class"], row["crossings =a rightward"]) for row in read_csv("out/summary.csv")] == [
        ("<b>=1", "1"),
        ("'=2", "0"),
    ]
    assert [row["raw"] for row in read_csv("out/counts.csv")] == ["1", "0"] * 30
    assert [(row["line"], row["direction"]) for row in read_csv("out/crossings.csv")] == [
        ("'=a", "rightward")
    ]
    mot = np.array(list(csv.reader(Path("out/mot.txt").read_text().splitlines())), float)
    np.testing.assert_allclose(mot[-1], [30, 1, 117, 41, 20, 12, 0.9, -1, -1, -1], atol=0.01)
    page = Path("out/report.html").read_text("utf-8")
    assert "<b>=1" not in page and "&lt;b&gt;=1" in page
    assert "not a number of individuals" in page and page.count("data:image/jpeg") == 2


def test_a_folder_gives_one_table_and_resumes(blob_model, monkeypatch, capsys):
    for name, frames in (("in/a/v.mp4", 10), ("in/b/v.mp4", 20), ("in/c.MP4", 30)):
        blob_video(name, passing, frames)
    Path("in/broken.mp4").write_text("no video")
    command, started, count = ("count", "in", "--model", blob_model, "--out", "out"), [], Survey._count

    def dying(survey, frames, name, *args, **kwargs):
        started.append(name)
        if len(started) == 2:
            frames = (frame if frame.number < 15 else 1 / 0 for frame in frames)
        count(survey, frames, name, *args, **kwargs)

    monkeypatch.setattr(Survey, "_count", dying)
    with pytest.raises(ZeroDivisionError):
        mmfish_cli(*command)
    assert mmfish_cli(*command) == 1
    assert started == ["in/a/v.mp4", "in/b/v.mp4", "in/b/v.mp4", "in/broken.mp4", "in/c.MP4"]
    rows = [
        (row["frames"], row["tracks"], bool(row["fault"]))
        for row in read_csv("out/summary.csv")
        if row["class"] != "Dead-Fish"
    ]
    assert rows == [("10", "1", False), ("20", "1", False), ("0", "", True), ("30", "1", False)]
    assert "another threshold" in refusal(capsys, *command, "--score-thr", 0.3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--line", "1,2,3"), "takes [NAME=]x1"),
        (("--line", "nan,2,3,4"), "takes [NAME=]x1"),
        (("--line", "5,5,5,5"), "no length"),
        (("--zone", "0,0,9,9,18,18"), "no area"),
        (("--line", "900,0,900,500"), "outside its 160x96"),
    ],
)
def test_a_bad_region_is_named_and_leaves_the_folder_free(blob_model, flags, message, capsys):
    command = ("count", blob_video("v.mp4", passing, 3), "--model", blob_model, "--out", "out")
    assert message in refusal(capsys, *command, *flags)
    assert mmfish_cli(*command) == 0
