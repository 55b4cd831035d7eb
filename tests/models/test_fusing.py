"""Whole models on the fused kernels, against the same models on torch's operators."""

import copy

import pytest
import torch
from helpers import MODEL_NAMES, build_detector, disturbed
from mmdet.structures import DetDataSample

from mmfish.models import fusing
from mmfish.models.fusing import fuse_for_cpu

NAMES = [*MODEL_NAMES, "baselines/yolov8n"]


@pytest.fixture(autouse=True)
def _kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(fusing, "_FEWEST_PIXELS", 0)


def pair(name):
    plain = disturbed(build_detector(name))
    return fuse_for_cpu(copy.deepcopy(plain).to(memory_format=torch.channels_last)), plain


def training_batch():
    boxes = torch.tensor([[0, 0, 5.0, 9, 50, 40], [2, 0, 30, 20, 90, 60], [2, 0, 3, 3, 19, 22]])
    return {
        "inputs": torch.randint(256, (3, 3, 64, 96), dtype=torch.uint8),
        "data_samples": {"bboxes_labels": boxes},
    }


def loss_and_gradients(model, batch, dtype=torch.float32):
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        loss = sum(model(**model.data_preprocessor(batch, True), mode="loss").values())
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def flat(tensors):
    return torch.cat([tensor.flatten().float() for tensor in tensors])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fewest_pixels", [0, 200])
def test_loss_gradients_and_statistics(name, fewest_pixels, monkeypatch):
    monkeypatch.setattr(fusing, "_FEWEST_PIXELS", fewest_pixels)
    (fused, plain), batch = pair(name), training_batch()
    (loss, ours), (plain_loss, theirs) = loss_and_gradients(fused, batch), loss_and_gradients(plain, batch)
    assert loss.item() == pytest.approx(plain_loss.item(), rel=1e-4)
    # A sample that crosses a pixel's edge, or a maximum that moves, changes a gradient by more than rounding.
    floor = 1e-5 * flat(theirs).norm()
    assert all(
        (mine - exact).norm() <= 0.05 * exact.norm() + floor for mine, exact in zip(ours, theirs, strict=True)
    )
    torch.testing.assert_close(fused.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_block_in_bfloat16_is_no_less_exact_than_torchs(name):
    def block_results(model, half):
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            y = model.neck.top_down_layers[0](model.backbone.stage3[1](x).repeat(1, 3, 1, 1))
        return flat([y]), flat(torch.autograd.grad(y, x, slope.to(y.dtype)))

    (fused, plain), x = pair(name), torch.randn(3, 128, 9, 12, requires_grad=True)
    slope = torch.randn(x.shape)
    results = block_results(fused, True), block_results(plain, True), block_results(plain, False)
    for ours, torchs, exact in zip(*results, strict=True):
        assert (ours - exact).norm() < 1.3 * (torchs - exact).norm()


@torch.no_grad()
@pytest.mark.parametrize("name", NAMES)
def test_inference_follows_changes_of_the_weights(name):
    fused, plain = (model.eval() for model in pair(name))
    images = list(torch.randint(256, (2, 3, 96, 64), dtype=torch.uint8))
    for _ in range(2):
        ours, theirs = (
            model.data_preprocessor({"inputs": images, "data_samples": [DetDataSample(), DetDataSample()]})
            for model in (fused, plain)
        )
        assert torch.equal(ours["inputs"], theirs["inputs"])
        assert ours["data_samples"][1].metainfo == theirs["data_samples"][1].metainfo
        torch.testing.assert_close(fused(ours["inputs"]), plain(theirs["inputs"]), rtol=1e-3, atol=1e-3)
        fused.load_state_dict(disturbed(plain).state_dict())


def test_frozen_stages_and_odd_widths_fall_back_to_torch():
    widths = {f"model.{part}.widen_factor": 0.375 for part in ("backbone", "neck", "bbox_head.head_module")}
    plain = disturbed(build_detector("dd_iyolov8", **widths, **{"model.backbone.norm_eval": True}))
    plain.backbone.train()
    fused, batch = fuse_for_cpu(copy.deepcopy(plain)), training_batch()
    (loss, ours), (plain_loss, theirs) = loss_and_gradients(fused, batch), loss_and_gradients(plain, batch)
    assert loss.item() == pytest.approx(plain_loss.item(), rel=1e-3)
    assert (flat(ours) - flat(theirs)).norm() < 0.05 * flat(theirs).norm()
