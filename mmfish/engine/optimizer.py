"""An optimiser wrapper that sums gradients over batches, and uses mixed precision on any device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from mmfish.compat.precision import grad_scaler
from mmfish.errors import DivergedError
from mmfish.registry import OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class SummingOptimWrapper(OptimWrapper):
    """YOLO's loss is a sum over images, so accumulated gradients are summed. MMEngine would average them.

    ``FishRunner`` puts this in the place of ``OptimWrapper`` and ``AmpOptimWrapper``.

    Args:
        optimizer: Its weight decay is meant for a step of ``nominal_batch_size`` images, and is scaled.
        batch_size: Images in a batch, over all processes.
        epoch_length: Batches in an epoch. Each epoch ends with a step, so a checkpoint lacks no gradient.
        nominal_batch_size: About how many images go into a step. By default, one batch.
        accumulative_counts: Batches in a step, in place of the count that follows from the sizes.
        precision: Of the forward pass: ``'float32'``, ``'bfloat16'`` or ``'float16'``.
        clip_grad: As for ``OptimWrapper``.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        batch_size: int,
        epoch_length: int,
        nominal_batch_size: int | None = None,
        accumulative_counts: int | None = None,
        precision: str = "float32",
        clip_grad: dict | None = None,
    ) -> None:
        super().__init__(optimizer, clip_grad=clip_grad)
        nominal_batch_size = nominal_batch_size or batch_size
        self.full_batches_per_step = accumulative_counts or max(round(nominal_batch_size / batch_size), 1)
        self.batches_per_step = self.full_batches_per_step  # warm-up starts it lower
        for group in optimizer.param_groups:
            if "weight_decay" in group:
                group["weight_decay"] *= batch_size * self.full_batches_per_step / nominal_batch_size
        self._epoch_length, self._summed_batches = epoch_length, 0
        self._device, self._dtype = optimizer.param_groups[0]["params"][0].device, getattr(torch, precision)
        self._scaler = grad_scaler(self._device, enabled=precision == "float16")

    def should_sync(self) -> bool:
        """Whether the coming batch ends a step."""
        return (
            self._summed_batches + 1 >= self.batches_per_step
            or (self._inner_count + 1) % self._epoch_length == 0
        )

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        mixed = (
            nullcontext() if self._dtype == torch.float32 else torch.autocast(self._device.type, self._dtype)
        )
        with super().optim_context(model), mixed:
            yield

    def update_params(self, loss: Tensor, step_kwargs: Any = None, zero_kwargs: Any = None) -> None:
        if not loss.isfinite():
            raise DivergedError(f"the loss is {loss.item()}")
        ends_step = self.should_sync()
        self.backward(self._scaler.scale(loss))
        self._summed_batches = 0 if ends_step else self._summed_batches + 1
        if ends_step:
            self._scaler.unscale_(self.optimizer)
            if self.clip_grad_kwargs:  # MMEngine's own method waits for a GPU, to log the norm
                parameters = [
                    parameter for group in self.optimizer.param_groups for parameter in group["params"]
                ]
                self.clip_func(parameters, **self.clip_grad_kwargs)
            self._scaler.step(self.optimizer, **(step_kwargs or {}))
            self._scaler.update()
            self.zero_grad(**(zero_kwargs or {}))

    @property
    def has_just_stepped(self) -> bool:
        return self._summed_batches == 0

    def state_dict(self) -> dict:
        return {**super().state_dict(), "loss_scaler": self._scaler.state_dict()}

    def load_state_dict(self, state_dict: dict) -> None:
        state = dict(state_dict)
        if scaler_state := state.pop("loss_scaler"):
            self._scaler.load_state_dict(scaler_state)
        super().load_state_dict(state)
