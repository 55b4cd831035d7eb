"""One whole training of Ultralytics, and its detections on some images, for ``time_to_score.py``."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import ultralytics
from ultralytics.engine import trainer as trainers


def main(data: str, images: list[str], threads: int, device: str, img_size: int, **recipe: Any) -> None:
    ultralytics.settings.update(sync=False)
    trainers.check_amp = lambda model: device == "cuda"  # it would download a model to try
    if device == "cpu" and not torch.cpu._is_avx512_bf16_supported():
        # Or MuSGD spends most of its time emulating bfloat16.
        torch.Tensor.bfloat16 = torch.Tensor.float  # type: ignore[method-assign, assignment]
    shared = {"imgsz": img_size, "device": "0" if device == "cuda" else device, "project": str(Path.cwd())}
    model = ultralytics.YOLO("yolov8n.yaml")
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(threads))
    epoch_ends: list[float] = []
    model.add_callback("on_train_epoch_end", lambda _: epoch_ends.append(time.time()))
    model.add_callback("on_train_start", lambda trainer: setattr(trainer, "final_eval", lambda: None))
    model.train(data=f"{data}/data.yaml", val=False, pretrained=False, plots=False, **shared, **recipe)
    finished_at, trained = time.time(), ultralytics.YOLO(model.trainer.last)

    # As its own validation does, and mmfish's: a box may have several classes.
    suppress = ultralytics.utils.nms.non_max_suppression
    ultralytics.utils.nms.non_max_suppression = lambda *args, **more: suppress(
        *args, **{**more, "multi_label": True}
    )
    found = [trained.predict(image, conf=0.001, **shared)[0].boxes.data.tolist() for image in images]
    print(json.dumps({"finished_at": finished_at, "epoch_ends": epoch_ends, "found": found}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
