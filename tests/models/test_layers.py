"""Each block against its equations, written out with other operators, in float64."""

import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
import torchvision.ops
from helpers import disturbed, needs_compiled
from mmengine.model import BaseModule
from torch import nn

from mmfish.models.layers import (
    BAM,
    HAM,
    SPPF_LSKA,
    C2f_DCN,
    C2f_DySnakeConv,
    DySnakeConv,
    ModulatedDeformConv,
    SnakeConv,
)
from mmfish.models.layers.defaults import NORM_CFG
from mmfish.registry import MODELS

BLOCKS = ["BAM", "HAM", "SPPF_LSKA", "C2f_DCN", "DySnakeConv", "C2f_DySnakeConv"]


def norm(layer, x):
    axes, shape = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
    mean, variance = (
        (x.mean(axes), x.var(axes, unbiased=False))
        if layer.training
        else (layer.running_mean, layer.running_var)
    )
    return (x - mean.view(shape)) / (variance.view(shape) + 1e-3).sqrt() * layer.weight.view(
        shape
    ) + layer.bias.view(shape)


def cbs(module, x):
    return F.silu(norm(module.bn, F.conv2d(x, module.conv.weight, padding="same")))


def bam(block, x):
    hidden = norm(
        block.channel_norm, x.flatten(2).mean(2) @ block.squeeze.weight.T + block.squeeze.bias
    ).relu()
    channel = hidden @ block.excite.weight.T + block.excite.bias
    spatial = x
    for (conv, batch_norm, _), dilation in zip(block.spatial[:3], (1, 4, 4), strict=True):
        spatial = norm(
            batch_norm, F.conv2d(spatial, conv.weight, conv.bias, padding="same", dilation=dilation)
        ).relu()
    spatial = F.conv2d(spatial, block.spatial[3].weight, block.spatial[3].bias)
    return x * (1 + torch.sigmoid(channel[:, :, None, None] + spatial))


def ham(block, x, leading=12):
    alpha, beta = block.pool.bias.sigmoid()
    z = (0.5 + alpha) * x.flatten(2).mean(2) + (0.5 + beta) * x.flatten(2).max(2).values
    logits = F.pad(z, (1, 1)).unfold(1, 3, 1) @ block.channel_conv.weight[0, 0] + block.channel_conv.bias
    refined = logits.sigmoid()[:, :, None, None] * x
    is_leading = (logits.argsort(1, descending=True).argsort(1) < leading)[:, :, None, None]
    groups = refined * is_leading, refined * ~is_leading
    counts = leading, x.shape[1] - leading
    maps = [
        torch.stack([group.sum(1) / n, group.max(1).values], 1)
        for group, n in zip(groups, counts, strict=True)
    ]
    gates = (
        norm(block.spatial_norm, F.conv2d(torch.cat(maps), block.spatial_conv.weight, padding=3))
        .relu()
        .sigmoid()
    )
    return gates[: len(x)] * groups[0] + gates[len(x) :] * groups[1]


def sppf_lska(block, x):
    x = cbs(block.conv1, x)
    x = torch.cat([F.max_pool2d(x, side, 1, side // 2) for side in (1, 5, 9, 13)], 1)
    gate = x
    for conv, shape, dilation in zip(
        block.lska.attention, [(1, 3), (3, 1), (1, 5), (5, 1)], (1, 1, 2, 2), strict=False
    ):
        assert conv.weight.shape == (x.shape[1], 1, *shape)
        gate = F.conv2d(gate, conv.weight, conv.bias, padding="same", dilation=dilation, groups=x.shape[1])
    return cbs(block.conv2, x * F.conv2d(gate, block.lska.attention[4].weight, block.lska.attention[4].bias))


def c2f(block, x, second_conv):
    parts = list(cbs(block.main_conv, x).chunk(2, 1))
    for bottleneck in block.blocks:
        parts.append(parts[-1] + second_conv(bottleneck.conv2, cbs(bottleneck.conv1, parts[-1])))
    return cbs(block.final_conv, torch.cat(parts, 1))


def dcn(module, x):
    predicted = F.conv2d(x, module.conv.conv_offset.weight, module.conv.conv_offset.bias, padding=1)
    output = torchvision.ops.deform_conv2d(
        x, predicted[:, :18], module.conv.weight, padding=1, mask=predicted[:, 18:].sigmoid()
    )
    return F.silu(norm(module.bn, output))


def snake(block, x, axis):
    steps = norm(block.step_norm, F.conv2d(x, block.step_conv.weight, block.step_conv.bias, padding=1)).tanh()
    if axis == "y":
        x, steps = x.transpose(2, 3), steps.transpose(2, 3)
    weight, half = block.conv.weight.flatten(2), steps.shape[1] // 2
    batch, _, height, width = x.shape
    pixels = []
    for n, row, column in product(range(batch), range(height), range(width)):
        total, own = block.conv.bias, steps[n, :, row, column]
        for j in range(-half, half + 1):
            y = row + (own[half : half + j].sum() if j >= 0 else own[half + j : half].sum())
            for neighbour in (math.floor(y.item()), math.floor(y.item()) + 1):
                if 0 <= neighbour < height and 0 <= column + j < width:
                    total = total + weight[:, :, half + j] @ x[n, :, neighbour, column + j] * (
                        1 - (y - neighbour).abs()
                    )
        pixels.append(total)
    output = torch.stack(pixels).view(batch, height, width, -1).permute(0, 3, 1, 2)
    output = (output.transpose(2, 3) if axis == "y" else output).contiguous()
    return F.silu(F.group_norm(output, len(weight) // 4, block.norm.weight, block.norm.bias))


def dysnake(block, x):
    branches = [cbs(block.plain, x), snake(block.snake_x, x, "x"), snake(block.snake_y, x, "y")]
    return cbs(block.fuse, torch.cat(branches, 1))


CASES = {
    "BAM": (lambda: BAM(32), (3, 32, 9, 11), bam),
    "HAM": (lambda: HAM(20), (3, 20, 6, 9), ham),
    "SPPF_LSKA": (lambda: SPPF_LSKA(8, 6), (2, 8, 9, 14), sppf_lska),
    "C2f_DCN": (lambda: C2f_DCN(6, 8, num_blocks=2), (2, 6, 7, 5), lambda block, x: c2f(block, x, dcn)),
    "snake x": (
        lambda: SnakeConv(3, 8, 9, "x", NORM_CFG),
        (2, 3, 4, 6),
        lambda block, x: snake(block, x, "x"),
    ),
    "snake y": (
        lambda: SnakeConv(3, 8, 9, "y", NORM_CFG),
        (2, 3, 6, 4),
        lambda block, x: snake(block, x, "y"),
    ),
    "DySnakeConv": (lambda: DySnakeConv(3, 4, 5), (2, 3, 4, 3), dysnake),
    "C2f_DySnakeConv": (
        lambda: C2f_DySnakeConv(6, 8, 3),
        (2, 6, 3, 4),
        lambda block, x: c2f(block, x, dysnake),
    ),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_equal_the_equations(name, training):
    build, shape, equations = CASES[name]
    block, x = (
        disturbed(build()).double().train(training),
        torch.randn(shape, dtype=torch.double, requires_grad=True),
    )
    expected, actual = equations(block, x), block(x)
    torch.testing.assert_close(actual, expected)
    slope, leaves = torch.randn_like(expected), [x, *block.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(actual, leaves, slope), torch.autograd.grad(expected, leaves, slope)
    )


@pytest.mark.parametrize("name", BLOCKS)
def test_float32_channels_last_equals_float64(name):
    block, x = (
        disturbed(MODELS.build({"type": f"mmfish.{name}", "in_channels": 32})),
        torch.randn(3, 32, 7, 10),
    )
    slope, results = torch.randn_like(x), []
    for dtype, layout in ((torch.double, torch.contiguous_format), (torch.float, torch.channels_last)):
        leaf = x.to(dtype).contiguous(memory_format=layout).requires_grad_()
        output = block.to(dtype).to(memory_format=layout)(leaf)
        results.append([output, *torch.autograd.grad(output, [leaf, *block.parameters()], slope.to(dtype))])
    torch.testing.assert_close(*results, check_dtype=False, rtol=1e-2, atol=2e-3)


@pytest.mark.parametrize("name", BLOCKS)
def test_trains_on_one_image(name):
    block = disturbed(MODELS.build({"type": f"mmfish.{name}", "in_channels": 16}))
    output = block(torch.randn(1, 16, 5, 12))
    output.square().sum().backward()
    assert output.shape == (1, 16, 5, 12)
    assert all(parameter.grad.isfinite().all() for parameter in block.parameters())


def test_ham_at_the_papers_width():
    block = HAM(256)
    assert (block.leading_channels, block.channel_conv.kernel_size) == (154, (5,))


def test_mmyolos_optimiser_trains_all_of_ham():
    from mmyolo.engine.optimizers import YOLOv5OptimizerConstructor

    block = HAM(16)
    wrapper = YOLOv5OptimizerConstructor({"type": "OptimWrapper", "optimizer": {"type": "SGD", "lr": 0.1}})(
        block
    )
    assert {id(p) for group in wrapper.optimizer.param_groups for p in group["params"]} == set(
        map(id, block.parameters())
    )


def test_a_snake_of_three_taps_learns_its_steps():
    block = SnakeConv(4, 4, 3, "x", NORM_CFG)
    (block(torch.randn(2, 4, 6, 6)) * torch.randn(2, 4, 6, 6)).sum().backward()
    assert (block.step_conv.weight.grad.flatten(1).abs().sum(1) > 0).all()


def test_offsets_stay_zero_under_a_parents_init_cfg():
    parent = BaseModule(init_cfg={"type": "Kaiming", "layer": "Conv2d"})
    parent.block = C2f_DCN(8)
    parent.init_weights()
    assert not any(
        parameter.any() for parameter in parent.block.blocks[0].conv2.conv.conv_offset.parameters()
    )


@needs_compiled
def test_dcn_has_the_names_and_values_of_mmcvs():
    from mmcv.ops import ModulatedDeformConv2dPack

    ours, theirs = (
        disturbed(ModulatedDeformConv(6, 4)),
        ModulatedDeformConv2dPack(6, 4, 3, padding=1, bias=False),
    )
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(2, 6, 7, 9)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-5, rtol=1e-4)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="float16 on CPUs")
def test_the_lska_gate_does_not_overflow_float16():
    block = SPPF_LSKA(8)
    nn.init.constant_(block.conv1.bn.weight, 3000)
    x = torch.randn(2, 8, 8, 8)
    with torch.autocast("cpu", torch.float16):
        half = block(x)
    torch.testing.assert_close(half.float(), block(x), atol=0.05, rtol=0.05)
