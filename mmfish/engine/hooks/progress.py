"""What a run prints. MMEngine's own log goes to its file."""

import json
import logging
import sys
import time
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from mmfish import compiling
from mmfish.engine import work_folder
from mmfish.evaluation.table import format_scores
from mmfish.progress import progress
from mmfish.registry import HOOKS


@HOOKS.register_module()
class ProgressHook(Hook):
    """A bar over the whole run with the time left, a line for each epoch, and the scores at the end."""

    priority = "LOWEST"

    @master_only
    def before_run(self, runner: Runner) -> None:
        compiling.LOG.setLevel(logging.INFO)
        compiling.LOG.handlers = [logging.StreamHandler(sys.stdout)]

    @master_only
    def after_run(self, runner: Runner) -> None:
        compiling.LOG.handlers = []

    @master_only
    def before_train(self, runner: Runner) -> None:
        print(runner.plan.describe(), flush=True)
        if runner.epoch:
            print(f"Resuming after epoch {runner.epoch} of {runner.max_epochs}.", flush=True)
        self._bar = progress(
            None, "training", total=runner.max_iters, initial=runner.iter, unit="batch", smoothing=0
        )
        self._start, self._first_epoch = time.monotonic(), runner.epoch

    @master_only
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._bar.set_description(f"epoch {runner.epoch + 1}/{runner.max_epochs}", refresh=False)
        self._bar.update()

    @master_only
    def after_scored_epoch(self, runner: Runner, metrics: dict[str, float] | None) -> None:
        seconds_each = (time.monotonic() - self._start) / (runner.epoch - self._first_epoch)
        loss = runner.message_hub.get_info("epoch_loss", float("nan"))  # from RunFolderHook
        parts = [f"epoch {runner.epoch}/{runner.max_epochs}", f"loss {loss:.3f}"]
        parts += [
            f"{name} {metrics[name]:.3f}" for name in ("mAP50", "mAP50_95") if metrics and name in metrics
        ]
        parts.append(f"time left {tqdm.format_interval(seconds_each * (runner.max_epochs - runner.epoch))}")
        self._bar.clear()
        print("  ".join(parts), flush=True)

    @master_only
    def after_train(self, runner: Runner) -> None:
        self._bar.close()
        self._print_results(runner)

    @master_only
    def before_test(self, runner: Runner) -> None:
        print(runner.plan.describe(), flush=True)
        self._bar = progress(None, "testing", total=len(runner.test_dataloader), unit="batch")

    @master_only
    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._bar.update()

    after_test = after_train

    def _print_results(self, runner: Runner) -> None:
        folder = Path(runner.work_dir)
        if (folder / work_folder.METRICS).exists():
            report = json.loads((folder / work_folder.METRICS).read_bytes())
            if "epoch" in report:
                print(f"\nThe best epoch is {report['epoch']}. On the split '{report['split']}':")
            print(format_scores(report) if "per_class" in report else report)
        names = (work_folder.BEST, work_folder.METRICS, work_folder.PICTURE, work_folder.FIGURES)
        print(
            f"In {folder}: {', '.join(name for name in names if (folder / name).exists()) or 'the log'}",
            flush=True,
        )
