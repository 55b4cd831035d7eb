"""One timed prediction, by mmfish or Ultralytics. ``predict_speed.py`` starts it, and reads the last line."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_WARM_UP = 5


def _ours(model: str, **options: Any) -> tuple[Callable, Callable]:
    import mmfish

    detector = mmfish.Detector(model, img_size=640, **options)
    return detector.stream, detector


def _peer(model: str, threads: int, export: dict | None = None) -> tuple[Callable, Callable]:
    import torch
    import ultralytics

    ultralytics.settings.update(sync=False)
    network = ultralytics.YOLO(f"{model}.yaml")
    network.model.yaml["nc"] = 7
    network.model = ultralytics.nn.DetectionModel(network.model.yaml, verbose=False).eval()
    network.model.args, network.model.task = {"imgsz": 640, "data": None}, "detect"
    if export is not None:
        network = ultralytics.YOLO(
            network.export(format="openvino", imgsz=(384, 640), **export), task="detect"
        )
    network.add_callback("on_predict_start", lambda _: torch.set_num_threads(threads))  # or a core is idle
    settings = {"imgsz": 640 if export is None else (384, 640), "device": "cpu", "verbose": False}
    return lambda source: network.predict(source, stream=True, **settings), lambda image: network.predict(
        image, **settings
    )


def _milliseconds(results: Iterable) -> float:
    times = [time.perf_counter() for _ in results][_WARM_UP:]
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)


def main(peer: bool, sources: dict[str, str], **settings: Any) -> None:
    import cv2

    stream, call = (_peer if peer else _ours)(**settings)
    figures = {}
    for name, source in sources.items():
        image = cv2.imread(source) if name == "loop" else None
        figures[name] = _milliseconds(stream(source) if image is None else (call(image) for _ in range(30)))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
