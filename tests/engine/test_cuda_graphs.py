import copy

import pytest
import torch
from helpers import MODEL_NAMES, build_detector, needs_cuda, needs_portable

from mmfish.engine.cuda_graphs import train_with_graphs

pytestmark = [needs_cuda, needs_portable]


def backward(model, seed, batch=4, dtype=None):
    generator = torch.Generator().manual_seed(seed)
    corners = 60 * torch.rand(batch, 2, generator=generator)
    rows = torch.cat([torch.arange(batch)[:, None], torch.zeros(batch, 1), corners, corners + 50], 1)
    images = torch.rand(batch, 3, 128, 128, generator=generator)
    with torch.autocast("cuda", dtype, dtype is not None):
        loss = sum(model(images.cuda(), {"bboxes_labels": rows.cuda()}, mode="loss").values())
    loss.backward()
    return loss.item()


def gradients(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def twins(name):
    plain = build_detector(name).cuda().to(memory_format=torch.channels_last)
    train_with_graphs(graphed := copy.deepcopy(plain))
    return plain, graphed


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_graphs_give_the_plain_losses_gradients_and_statistics(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    plain, graphed = twins(name)
    # Gradients are summed over batches, of which the smaller ones run without graphs.
    for step, batches in enumerate([(4, 4), (3, 4), (4, 3), (4,)]):
        for index, batch in enumerate(batches):
            expected = backward(plain, 2 * step + index, batch)
            assert backward(graphed, 2 * step + index, batch) == pytest.approx(expected, rel=1e-4)
        assert (gradients(graphed) - gradients(plain)).norm() < 1e-2 * gradients(plain).norm()
        torch.testing.assert_close(graphed.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-4)
        for model in (plain, graphed):
            model.zero_grad()
            for parameter in model.parameters():
                parameter.data.mul_(1.02)
    assert graphed.loss.recording is not None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_graphs_see_new_weights_in_mixed_precision(dtype):
    plain, graphed = twins("sd_yolov8")
    before = backward(graphed, 0, dtype=dtype)
    for model in (plain, graphed):
        for branch in model.bbox_head.head_module.cls_preds:
            branch[-1].bias.data.add_(5)
    after = backward(graphed, 0, dtype=dtype)
    assert after == pytest.approx(backward(plain, 0, dtype=dtype), rel=0.02)
    assert after != pytest.approx(before, rel=0.1)


def test_hooks_and_frozen_layers_keep_working():
    hooked, calls = twins("baselines/yolov8n")[1], []
    hooked.neck.register_forward_hook(lambda *_: calls.append(1))
    backward(hooked, 0), backward(hooked, 1)
    assert len(calls) == 2

    frozen = twins("baselines/yolov8n")[1]
    backward(frozen, 0)
    frozen.zero_grad()
    frozen.backbone.requires_grad_(False)
    backward(frozen, 1)
    assert all(parameter.grad is None for parameter in frozen.backbone.parameters())
