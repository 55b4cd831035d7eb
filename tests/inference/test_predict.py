import os
import signal
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import mmfish_cli, python, read_json, refusal, start
from PIL import Image
from pycocotools.coco import COCO
from video_helpers import (
    BRANCH,
    DEAD,
    FISH,
    blob_video,
    blobs,
    box_of,
    read_csv,
    wait_until,
    write_blob_model,
)

import mmfish
from mmfish.errors import InputError
from mmfish.inference.sources import list_files

BOX = [40, 32, 80, 56]


def swimming(number):
    return [(FISH, 2 * number, 32, 2 * number + 20, 48)]


def write_image(path, box=BOX):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(cv2.imencode(".png", blobs([(FISH, *box), (BRANCH, 100, 20, 120, 30)]))[1])


def predict(model, source, *flags):
    return mmfish_cli("predict", source, "--model", model, "--out", "out", *flags)


def test_every_kind_of_picture_gives_the_same_box_in_its_own_pixels(blob_model):
    detector, pixels = mmfish.Detector(blob_model), blobs([(FISH, *np.multiply(BOX, 4))], (640, 400))
    cv2.imwrite("a.png", pixels)
    for image in (pixels, "a.png", Path("a.png"), Image.open("a.png"), Image.open("a.png").convert("RGBA")):
        for found in (detector(image), *detector.stream(image), *detector.stream([image])):
            assert (found.names, found.boxes.tolist()) == (["fish"], [[4 * side for side in BOX]])
    assert detector(pixels[..., ::-1]).names == []  # which reads as a blue branch


def test_it_converts_to_supervision(blob_model):
    pytest.importorskip("supervision")
    detector = mmfish.Detector(blob_model)
    found = detector(blobs([(DEAD, *BOX)])).to_supervision()
    assert (found.xyxy.tolist(), list(found.class_id), list(found["class_name"])) == (
        [BOX],
        [1],
        ["Dead-Fish"],
    )
    assert len(detector(blobs()).to_supervision()) == 0


def test_a_folder_with_a_corrupt_image_and_repeated_names(blob_model, capsys):
    write_image("in/a/1.png")
    write_image("in/a/1.JPG", [8, 16, 24, 40])
    write_image("in/鱼 [2]/1.png", [16, 16, 32, 40])
    Path("in/a/0.jpg").write_bytes(b"\xff\xd8\xff no picture")
    assert predict(blob_model, "in", "--draw") == 1
    assert "0.jpg: is not a readable image" in capsys.readouterr().err
    rows = read_csv("out/detections.csv")
    assert list(rows[0]) == ["source", "frame", "time_s", "class", "score", "x1", "y1", "x2", "y2"]
    expected = {"in/a/1.JPG": [8, 16, 24, 40], "in/a/1.png": BOX, "in/鱼 [2]/1.png": [16, 16, 32, 40]}
    assert {row["source"]: box_of(row) for row in rows} == expected
    assert len(list(Path("out/drawn").rglob("*.jpg"))) == 3
    coco = COCO("out/detections.json")
    assert [coco.imgs[one["image_id"]]["file_name"] for one in coco.anns.values()] == list(expected)
    assert coco.anns[2]["bbox"] == [40, 32, 40, 24]
    assert list_files("in/**/*.png") == [Path("in/a/1.png"), *list_files("in/鱼 [2]")]
    assert "nothing is overwritten" in refusal(capsys, "predict", "in", "--model", blob_model, "--out", "out")

    stream, seen = mmfish.Detector(blob_model).stream("in"), []
    with pytest.raises(InputError, match=r"0\.jpg"):
        seen += stream
    assert len(seen) == 3


def test_names_stay_text_in_a_spreadsheet():
    write_image("=cmd.png")
    assert predict(write_blob_model("m.onnx", classes=["@SUM(1)", "b", "branch"]), "=cmd.png") == 0
    assert [(row["source"], row["class"]) for row in read_csv("out/detections.csv")] == [
        ("'=cmd.png", "'@SUM(1)")
    ]


def uneven_video(path, times, **options):
    """With sound that outlasts the picture."""
    with av.open(path, "w", options=options) as file:
        video, sound = (
            file.add_stream("libx264", options={"bf": "0", "g": "10"}),
            file.add_stream("aac", 8000, layout="mono"),
        )
        video.width, video.height, video.codec_context.time_base = 160, 96, Fraction(1, 1000)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(blobs(swimming(number), seed=number), format="bgr24")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            file.mux(video.encode(frame))
        for second in range(round(times[-1]) + 3):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 8000 * second
            file.mux(sound.encode(samples))
        file.mux([*video.encode(), *sound.encode()])


@pytest.mark.parametrize("name", ["v.mp4", "v.MKV", "v.ts"])
@pytest.mark.parametrize("stride", [1, 7])
def test_frames_keep_their_own_numbers_and_times(blob_model, name, stride):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.1, 0.3], 49)])
    uneven_video(name, times)
    assert predict(blob_model, name, "--stride", stride, "--draw") == 0
    rows = read_csv("out/detections.csv")
    assert [int(row["frame"]) for row in rows] == list(range(0, 50, stride))
    np.testing.assert_allclose([float(row["time_s"]) for row in rows], times[::stride], atol=2e-3)
    np.testing.assert_allclose(
        [box_of(row) for row in rows], [swimming(n)[0][1:] for n in range(0, 50, stride)], atol=1
    )
    with av.open("out/drawn/v.mp4") as drawn:
        frames = list(drawn.decode(video=0))
        assert (drawn.streams.video[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
    np.testing.assert_allclose([frame.time for frame in frames], times[::stride], atol=2e-3)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_a_truncated_video_is_an_error_that_keeps_the_results(blob_model, name, capsys):
    uneven_video(name, np.arange(60) / 10, **({"movflags": "faststart"} if "mp4" in name else {}))
    os.truncate(name, int(0.7 * os.path.getsize(name)))
    assert predict(blob_model, name) == 1
    assert "cut short" in capsys.readouterr().err
    frames = [int(row["frame"]) for row in read_csv("out/detections.csv")]
    assert 5 < len(frames) < 60 and frames == list(range(len(frames)))
    assert len(read_json("out/detections.json")["images"]) == len(frames)


def test_a_phones_turned_video_is_upright(blob_model):
    with av.open("v.mp4", "w") as file:
        stream = file.add_stream("libx264", 10)
        stream.width, stream.height = 192, 320
        stream.set_display_rotation(90)
        picture = np.rot90(blobs([(FISH, *np.multiply(BOX, 2))], (320, 192)), -1).copy()
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")), *stream.encode()])
    (found,) = mmfish.Detector(blob_model).stream("v.mp4", with_images=True)
    assert found.image_size == found.image.shape[1::-1] == (320, 192)
    np.testing.assert_allclose(found.boxes, [np.multiply(BOX, 2)], atol=2)


def test_a_stream_reads_only_a_little_ahead(blob_model):
    taken = []
    stream = mmfish.Detector(blob_model).stream(
        blobs() for number in range(10**9) if not taken.append(number)
    )
    assert [next(stream).frame for _ in range(100)] == list(range(100))
    assert len(taken) < 140


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_keeps_what_was_found(blob_model, stop):
    video = blob_video("v.mp4", swimming, 50).read_bytes()
    for number in range(400):
        Path(f"v{number}.mp4").write_bytes(video)
    # A shell's background job inherits an ignored SIGINT.
    script = "import runpy, signal; signal.signal(2, signal.default_int_handler)"
    script += "; runpy.run_module('mmfish', run_name='__main__')"
    process = start(
        sys.executable, "-c", script, "predict", "v*.mp4", "--model", blob_model, "--out", "out", "--draw"
    )
    wait_until(lambda: len(list(Path("out/drawn").glob("*"))) > 1)
    process.send_signal(stop)
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (130, False)
    assert (
        50
        <= len(read_json("out/detections.json")["annotations"])
        <= len(read_csv("out/detections.csv"))
        < 20000
    )


def test_an_exported_model_needs_no_torch_and_reports_to_no_one(blob_model):
    blob_video("v.mp4", swimming, 5)
    script = f"""
import os, sys
sys.modules.update(dict.fromkeys(["torch", "mmcv", "mmengine", "numba"]))
from mmfish.cli import main
assert main(["predict", "v.mp4", "--model", r"{blob_model}", "--out", "out", "--draw"]) == 0
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and sys.modules["openvino_telemetry"] is None
"""
    assert "5 fish in 5 pictures" in python("-c", script)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "cut short"),
        (lambda path: path.write_bytes(b""), "not written by mmfish"),
        (lambda path: write_blob_model(path, format=2), "newer mmfish"),
        (lambda path: write_blob_model(path, threshold="high"), "damaged"),
        (lambda path: write_blob_model(path, input={"width": 10**9, "height": 32}), "damaged"),
        (lambda path: path.unlink(), "no such file"),
    ],
)
def test_a_bad_model_file_is_named(damage, message, capsys):
    write_image("a.png")
    damage(write_blob_model("m.onnx"))
    line = refusal(capsys, "predict", "a.png", "--model", "m.onnx", "--out", "out")
    assert "m.onnx" in line and message in line and not Path("out").exists()


def test_grid_sample_never_runs_on_openvino():
    model = write_blob_model("m.onnx", grid_sample=True, precision="int8")
    assert mmfish.Detector(model).backend.name == "onnxruntime"
    with pytest.raises(InputError, match="without --grid-sample"):
        mmfish.Detector(model, runtime="openvino")
