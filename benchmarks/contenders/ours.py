"""One timed training and validation of mmfish. ``epochs.py`` starts it, and reads the last line."""

import json
import resource
import sys
import time
from typing import Any

import torch
from mmengine.hooks import Hook

from mmfish.engine.config_files import load_config
from mmfish.engine.runner import FishRunner


class Stopwatch(Hook):
    def __init__(self) -> None:
        self.result: dict[str, Any] = {"epochs": []}

    def _start(self, runner: FishRunner) -> None:
        self.start = time.perf_counter()

    before_train_epoch = before_test_epoch = _start

    def after_train_iter(self, runner: FishRunner, **batch: Any) -> None:
        self.result.setdefault("first_step_at", time.time())

    def after_train_epoch(self, runner: FishRunner) -> None:
        self.result["epochs"].append(time.perf_counter() - self.start)
        self.result["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        self.result["precision"] = runner.plan.precision

    def after_test_epoch(self, runner: FishRunner, metrics: Any = None) -> None:
        self.result["validation"] = time.perf_counter() - self.start


def main(model: str, data: str, threads: int, **settings: Any) -> None:
    torch.set_num_threads(threads)
    stopwatch = Stopwatch()
    cfg = load_config(model, {"data": data, "work_dir": "train", **settings})
    cfg.train_cfg.val_interval, cfg.train_dataloader.dataset.pipeline[0].plain_epochs = 10**6, 0
    runner = FishRunner.for_purpose(cfg, "train")
    runner.register_hook(stopwatch)
    runner.train()

    cfg.merge_from_dict(
        {"load_from": "train/best.pth", "work_dir": "test", "test_dataloader.dataset.split": "val"}
    )
    runner = FishRunner.for_purpose(cfg, "test")
    runner.register_hook(stopwatch)
    runner.test()
    print(json.dumps(stopwatch.result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
