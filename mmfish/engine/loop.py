"""The training loop: an epoch, then its scores, and only then its checkpoint."""

import random
from typing import Any

import numpy as np
import torch
from mmengine.runner import EpochBasedTrainLoop
from torch import nn

from mmfish.engine.devices import average_over_processes, norm_statistics, unwrapped
from mmfish.errors import DivergedError
from mmfish.registry import LOOPS


@LOOPS.register_module()
class EpochLoop(EpochBasedTrainLoop):
    """Hooks may define ``after_scored_epoch(runner, metrics)``; ``metrics`` is None without a validation."""

    def run(self) -> nn.Module:
        self.runner.call_hook("before_train")
        while self._epoch < self._max_epochs and not self.stop_training:
            self._run_checked_epoch()
            self._decide_current_val_interval()
            is_due = self._epoch >= self.val_begin and self._epoch % self.val_interval == 0
            is_scored = self.runner.val_loop is not None and (is_due or self._epoch == self._max_epochs)
            self.runner.call_hook(
                "after_scored_epoch", metrics=self.runner.val_loop.run() if is_scored else None
            )
        self.runner.call_hook("after_train")
        return self.runner.model

    def _run_checked_epoch(self) -> None:
        model, number = unwrapped(self.runner.model), self._epoch + 1
        try:
            self.run_epoch()
            average_over_processes([model.get_buffer(name) for name in norm_statistics(model)])
            if not torch.stack([tensor.isfinite().all() for tensor in model.state_dict().values()]).all():
                raise DivergedError("some weights are not finite")
        except DivergedError as error:
            raise DivergedError(
                f"{self.runner.work_dir}: training diverged in epoch {number}: {error}. The last good "
                "checkpoint is kept. Try a lower optim_wrapper.optimizer.lr, or --no-amp."
            ) from error

    def run_iter(self, idx: int, data_batch: Any) -> None:
        if idx == 0:
            # For dropout and the like. Not earlier, since starting the loader draws a random number.
            seed = int(
                np.random.SeedSequence([self.runner.seed, self._epoch, self.runner.rank]).generate_state(1)[0]
            )
            for set_seed in (torch.manual_seed, np.random.seed, random.seed):
                set_seed(seed)
        super().run_iter(idx, data_batch)
