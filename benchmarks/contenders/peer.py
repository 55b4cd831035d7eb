"""One timed training and validation of Ultralytics. ``epochs.py`` starts it, and reads the last line."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch
import ultralytics
from ultralytics.engine import trainer as trainers


def main(
    model: str, data: str, threads: int, device: str, img_size: int, batch_size: int, epochs: int
) -> None:
    ultralytics.settings.update(sync=False)
    trainers.check_amp = lambda model: device == "cuda"  # it would download a model to try
    result: dict[str, Any] = {"epochs": [], "version": ultralytics.__version__}

    def start(_: Any) -> None:
        torch.set_num_threads(threads)  # its default leaves a core idle
        result["start"] = time.perf_counter()

    def end_epoch(trainer: Any) -> None:
        result["epochs"].append(time.perf_counter() - result["start"])
        result["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        result["precision"] = "mixed" if trainer.amp else "float32"

    shared = {"data": f"{data}/data.yaml", "imgsz": img_size, "batch": batch_size, "plots": False}
    shared |= {"device": "0" if device == "cuda" else device, "project": str(Path.cwd())}
    trained = ultralytics.YOLO(f"{model}.yaml")
    trained.add_callback("on_train_epoch_start", start)
    trained.add_callback("on_train_epoch_end", end_epoch)
    # Its trainer would validate twice at the end, untimed.
    trained.add_callback("on_train_start", lambda trainer: setattr(trainer, "final_eval", lambda: None))
    trained.train(epochs=epochs, optimizer="SGD", close_mosaic=0, val=False, pretrained=False, **shared)

    tested = ultralytics.YOLO(trained.trainer.last)
    tested.add_callback("on_val_start", start)
    tested.val(**shared)
    print(json.dumps({**result, "validation": time.perf_counter() - result["start"]}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
