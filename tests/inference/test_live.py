import time
from itertools import islice
from pathlib import Path

import cv2
import pytest
from helpers import mmfish_cli, read_json, refusal
from video_helpers import FISH, blobs, box_of, free_port, needs_rtsp, read_csv, rtsp_camera

import mmfish
from mmfish.inference.live import LiveSource, redacted


def camera_picture(number):
    return blobs([(FISH, 40, 32, 80, 56)], seed=number)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/1", "rtsp://cam:554/1"),
        ("rtsp://admin:hun@t/e#r2@cam/1", "rtsp://cam/1"),
        ("rtsp://admin:key=hunter2@cam/1", "rtsp://cam/1"),
        ("http://cam/video?user=a&Password=hunter2&size=2", "http://cam/video?user=a&Password=***&size=2"),
        ("http://cam/video?pwd=hun@ter2", None),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "rtsp://cam/user=admin_password=***"),
    ],
)
def test_passwords_are_redacted(address, shown):
    assert "ter2" not in redacted(address) and shown in (None, redacted(address))


def test_a_stream_that_is_not_there_is_refused_without_its_password(blob_model, capsys):
    address = f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/x"
    line = refusal(capsys, "predict", address, "--model", blob_model, "--out", "out")
    assert "rtsp://127.0.0.1" in line and "hunter2" not in line and not Path("out").exists()


def test_a_slow_reader_gets_a_webcams_newest_frame(blob_model, monkeypatch):
    class Webcam:
        def __init__(self, index):
            assert index == 1

        def read(self):
            time.sleep(0.005)
            return True, camera_picture(0)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    source, numbers = LiveSource("1"), []
    for found in islice(mmfish.Detector(blob_model).stream(source), 5):
        assert found.names == ["fish"] and found.source == "webcam 1"
        numbers.append(found.frame)
        while source.received < found.frame + 10:
            time.sleep(0.01)
    assert all(after - before >= 9 for before, after in zip(numbers, numbers[1:], strict=False))  # noqa: RUF007
    assert source.dropped >= numbers[-1] - 4


@needs_rtsp
def test_predict_on_a_real_stream(blob_model, capfd):
    with rtsp_camera(free_port(), camera_picture) as address:
        assert (
            mmfish_cli("predict", address, "--model", blob_model, "--out", "out", "--duration", 4, "--draw")
            == 0
        )
        wrong = address.replace("s3cret", "s3cret2")
        assert mmfish_cli("predict", wrong, "--model", blob_model, "--out", "other") == 1
    rows = read_csv("out/detections.csv")
    assert len(rows) > 3 and box_of(rows[-1]) == pytest.approx([40, 32, 80, 56], abs=1)
    assert read_json("out/stream.json")["frames_received"] >= len(rows)
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    assert b"s3cret" not in written and "s3cret" not in "".join(capfd.readouterr())


@needs_rtsp
def test_a_lost_stream_is_reconnected_and_its_gap_recorded(blob_model, caplog):
    port = free_port()
    with rtsp_camera(port, camera_picture) as address:
        stream = mmfish.Detector(blob_model).stream(source := LiveSource(address, seconds=60))
        before = next(stream)
    with rtsp_camera(port, lambda number: blobs([(FISH, 80, 64, 160, 112)], (320, 192))):
        after = next(found for found in stream if found.image_size == (320, 192))
    lost, back = source.gaps[0]
    assert before.time_s <= lost < back <= after.time_s and after.frame > before.frame
    assert "is back" in caplog.text and "s3cret" not in caplog.text
