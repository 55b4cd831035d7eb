"""An exponential moving average of the weights, which is what is scored and shipped."""

import math
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmfish.engine.checkpoints import plain_tensors
from mmfish.engine.devices import average_over_processes, norm_statistics, unwrapped
from mmfish.registry import HOOKS


@HOOKS.register_module()
class WeightAverageHook(Hook):
    """After step ``n``, the old average keeps a share of ``decay * (1 - exp(-n / ramp))``.

    MMEngine's ``EMAHook`` updates after every batch, whether or not the optimiser has stepped.
    """

    priority = 49

    def __init__(self, decay: float = 0.9999, ramp: float = 2000) -> None:
        self.decay, self.ramp = decay, ramp
        self.steps = 0
        self._average: dict[str, torch.Tensor] = {}
        self._live: dict[str, torch.Tensor] = {}

    def before_train(self, runner: Runner) -> None:
        state = unwrapped(runner.model).state_dict()
        self._live = {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}
        start = self._average or self._live
        self._average = {name: torch.empty_like(live).copy_(start[name]) for name, live in self._live.items()}

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if getattr(runner.optim_wrapper, "has_just_stepped", True):
            self.steps += 1
            kept = self.decay * (1 - math.exp(-self.steps / self.ramp))
            torch._foreach_lerp_(list(self._average.values()), list(self._live.values()), 1 - kept)

    def after_train_epoch(self, runner: Runner) -> None:
        average_over_processes([self._average[name] for name in norm_statistics(unwrapped(runner.model))])

    def _swap(self, runner: Runner) -> None:
        for name, live in self._live.items():
            other, self._average[name] = self._average[name], live.clone()
            live.copy_(other)

    before_val = after_val = _swap

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["state_dict"].update(plain_tensors(self._average))
        checkpoint["training"]["ema_steps"] = self.steps

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner.is_resuming:
            self._average, self.steps = checkpoint["state_dict"], checkpoint["training"]["ema_steps"]
