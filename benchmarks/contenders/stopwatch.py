"""A hook that notes the times of the runs that ``ours.py`` starts."""

import resource
import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

RESULT: dict[str, Any] = {"epochs": []}


@HOOKS.register_module()
class Stopwatch(Hook):
    def _start(self, runner: Runner) -> None:
        self.start = time.perf_counter()

    before_train_epoch = before_test_epoch = _start

    def after_train_iter(self, runner: Runner, **batch: Any) -> None:
        RESULT.setdefault("first_step_at", time.time())

    def after_train_epoch(self, runner: Runner) -> None:
        RESULT["epochs"].append(time.perf_counter() - self.start)
        RESULT["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        RESULT["precision"] = runner.plan.precision

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        RESULT["validation"] = time.perf_counter() - self.start
