import math

import pytest
import torch
from helpers import MODEL_NAMES
from mmengine.hooks import Hook
from torch import nn

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.engine import devices
from mmfish.engine.config_files import load_config
from mmfish.engine.optimizer import SummingOptimWrapper
from mmfish.engine.runner import FishRunner
from mmfish.errors import DivergedError


def runner_for(name, ponds, **options):
    settings = {"data": str(ponds), "img_size": 64, "batch_size": 4, "device": "cpu", "amp": False, **options}
    return FishRunner.for_purpose(load_config(name, settings), "train")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_parameter_is_in_the_optimiser_and_only_weights_decay(name, ponds):
    runner = runner_for(name, ponds)
    groups = runner.build_optim_wrapper(runner.optim_wrapper).optimizer.param_groups
    decays = {id(parameter): group["weight_decay"] for group in groups for parameter in group["params"]}
    assert decays == {id(p): pytest.approx(0.0005 if p.ndim > 1 else 0) for p in runner.model.parameters()}


def test_gradients_are_summed_up_to_the_nominal_batch_and_each_epoch_ends_with_a_step():
    weight = nn.Parameter(torch.zeros(()))
    wrapper = SummingOptimWrapper(
        torch.optim.SGD([weight], lr=1), batch_size=16, epoch_length=6, nominal_batch_size=64
    )
    seen = []
    for _ in range(10):
        wrapper.update_params(-weight)
        seen.append(weight.item())
    assert seen == [0, 0, 0, 4, 4, 6, 6, 6, 6, 10]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_loss_that_is_not_finite_changes_nothing(value):
    weight = nn.Parameter(torch.ones(()))
    with pytest.raises(DivergedError):
        SummingOptimWrapper(torch.optim.SGD([weight], lr=1), 1, 1).update_params(weight * value)
    assert (weight.item(), weight.grad) == (1, None)


class Recorder(Hook):
    def __init__(self):
        self.rates, self.stepped_weights, self.scored_weights = [], [], []

    def before_train(self, runner):
        self.conv = runner.model.backbone.stem.conv.weight
        self.first_weight, bias = self.conv.detach().clone(), runner.model.backbone.stem.bn.bias
        self.groups = [
            next(g for g in runner.optim_wrapper.param_groups if g["params"][0] is p)
            for p in (self.conv, bias)
        ]

    def after_train_iter(self, runner, **_):
        self.rates.append((self.groups[0]["lr"], self.groups[1]["lr"], self.groups[0]["momentum"]))
        if self.conv.grad is None:
            self.stepped_weights.append(self.conv.detach().clone())

    def before_val_epoch(self, runner):
        self.scored_weights.append(self.conv.detach().clone())


def test_the_schedule_and_the_average_follow_their_equations(ponds):
    schedule = {
        "default_hooks.param_scheduler.min_warmup_iters": 4,
        "default_hooks.param_scheduler.warmup_epochs": 1,
    }
    runner, seen = (
        runner_for("sd_yolov8", ponds, epochs=2, **schedule, **{"default_hooks.ema.ramp": 2}),
        Recorder(),
    )
    runner.register_hook(seen)
    runner.train()

    halfway = 0.01 * (1 - 0.99 / 2)
    assert seen.rates[0] == pytest.approx((0, 0.1, 0.8))
    assert seen.rates[2] == pytest.approx((0.005, 0.055, 0.8685))
    assert seen.rates[3] == pytest.approx((0.75 * halfway, 0.025 + 0.75 * halfway, 0.90275))
    assert seen.rates[5] == pytest.approx((halfway, halfway, 0.937))

    average = seen.first_weight
    for step, weight in enumerate(seen.stepped_weights, 1):
        kept = 0.9999 * (1 - math.exp(-step / 2))
        average = kept * average + (1 - kept) * weight
    saved = read_checkpoint(f"{runner.work_dir}/epoch_2.pth")
    torch.testing.assert_close(
        [seen.scored_weights[-1], saved["state_dict"]["backbone.stem.conv.weight"]], [average] * 2
    )
    assert torch.equal(saved["training"]["weights"]["backbone.stem.conv.weight"], seen.stepped_weights[-1])
    assert not torch.allclose(average, seen.stepped_weights[-1])


@pytest.mark.parametrize(
    ("native", "amp", "expected"),
    [(True, None, "bfloat16"), (False, None, "float32"), (True, False, "float32"), (False, True, "bfloat16")],
)
def test_mixed_precision_only_where_the_cpu_gains(native, amp, expected, monkeypatch):
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda device: native)
    assert devices.training_precision(torch.device("cpu"), amp) == expected


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_trains_in_bfloat16_on_a_cpu_under_mmyolos_amp_flag(name, ponds):
    runner, types = runner_for(name, ponds, epochs=1, **{"optim_wrapper.type": "AmpOptimWrapper"}), set()
    stem = runner.model.backbone.stem
    stem.register_forward_hook(lambda module, _, output: types.add((module.training, output.dtype)))
    runner.train()
    assert types == {(True, torch.bfloat16), (False, torch.float32)}
