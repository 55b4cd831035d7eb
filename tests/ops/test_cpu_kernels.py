"""The fused kernels against torch's own operators in float64."""

import copy
import os
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, disturbed, needs_compiled, python
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torchvision.ops import batched_nms

from mmfish.ops.cpu import conv, norm
from mmfish.ops.cpu.nms import strongest_apart
from mmfish.ops.cpu.threads import threaded

DTYPES = [torch.float32, torch.bfloat16]
SIZES = st.tuples(st.integers(1, 3), st.integers(1, 27), st.sampled_from([1, 2, 7, 16, 21, 170, 330]))


def maps(batch, channels, height, width, dtype, layout):
    wide = torch.randn(batch, height, width, channels + 7).to(dtype).permute(0, 3, 1, 2)
    formats = {"planar": torch.contiguous_format, "dense": torch.channels_last}
    part = wide[:, 3 : 3 + channels]
    return part if layout == "slice" else part.clone(memory_format=formats[layout])


def with_gradients(output, inputs):
    slope = torch.linspace(-300, 500, output.numel()).sin().bfloat16().view(output.shape)
    return [output, *torch.autograd.grad(output, inputs, slope.to(output.dtype))]


def assert_near(ours, theirs, dtype):
    for mine, exact in zip(ours, theirs, strict=True):
        allowed = (1e-4 if dtype == torch.float32 else 3e-2) * max(exact.abs().max().item(), 1)
        torch.testing.assert_close(mine.double(), exact, rtol=0, atol=allowed)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (5, 1)])
@given(
    sizes=SIZES,
    channels=st.sampled_from([16, 48, 64]),
    outputs=st.sampled_from([16, 27, 48, 128]),
    layout=st.sampled_from(["planar", "dense", "slice"]),
)
@example(sizes=(1, 12, 16), channels=16, outputs=128, layout="planar")  # the longest sums of a gradient
def test_convolution(dtype, size, stride, sizes, channels, outputs, layout):
    torch.manual_seed(sum(sizes))
    x = maps(sizes[0], channels, *sizes[1:], dtype, layout)
    inputs = [
        tensor.requires_grad_()
        for tensor in (x, torch.randn(outputs, channels, size, size), torch.randn(outputs))
    ]
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    ours = with_gradients(conv.conv2d(*inputs, stride)[0], inputs)
    assert_near(ours, with_gradients(F.conv2d(*exact, stride, size // 2), exact), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_stem_and_the_moments_of_its_rows(dtype):
    x, weight = maps(3, 3, 9, 32, dtype, "planar"), torch.randn(16, 3, 3, 3, requires_grad=True)
    y, moments = conv.conv2d(x, weight, None, 2, with_moments=True)
    exact = F.conv2d(x.double(), exact_weight := weight.detach().double().requires_grad_(), None, 2, 1)
    sums = torch.stack([exact.sum(3), exact.square().sum(3)]).permute(1, 3, 0, 2).flatten(0, 1)
    assert_near(
        [moments, *with_gradients(y, [weight])], [sums, *with_gradients(exact, [exact_weight])], dtype
    )


@pytest.mark.parametrize("weight", [(16, 32, 3, 3), (16, 16, 2, 2), (16, 16, 3, 1)])
def test_a_weight_that_does_not_fit_never_reaches_the_unchecked_loops(weight):
    with pytest.raises(ValueError, match="does not fit"):
        conv.conv2d(torch.zeros(1, 16, 8, 8), torch.zeros(weight))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", [nn.BatchNorm2d, lambda channels: nn.GroupNorm(channels // 4, channels)])
@given(
    sizes=SIZES.filter(lambda sizes: sizes[1] * sizes[2] > 6),
    channels=st.sampled_from([32, 96]),
    layout=st.sampled_from(["planar", "dense", "slice"]),
    parts=st.integers(1, 2),
)
def test_norm_silu_and_residual(dtype, kind, sizes, channels, layout, parts):
    torch.manual_seed(sum(sizes))
    x, residual = (
        maps(sizes[0], channels, *sizes[1:], dtype, layout).add_(2).requires_grad_() for _ in range(2)
    )
    exact_layer = copy.deepcopy(layer := disturbed(kind(channels))).double()
    exact = [tensor.detach().double().contiguous().requires_grad_() for tensor in (x, residual)]
    assert norm.fits(x, layer, residual, parts=parts)
    y = torch.cat(norm.norm_silu(x, layer, residual, parts=parts), 1)
    ours = with_gradients(y, [x, residual, *layer.parameters()])
    theirs = with_gradients(F.silu(exact_layer(exact[0])) + exact[1], [*exact, *exact_layer.parameters()])
    assert_near(
        [*ours, *layer.buffers()], [*theirs, *(value.double() for value in exact_layer.buffers())], dtype
    )


@torch.no_grad()
def test_silu_over_the_whole_range():
    values = torch.cat(
        [torch.linspace(-120, 120, 1596), torch.tensor([-1e30, 1e30, float("inf"), float("nan")])]
    )
    x, layer = values.view(1, 16, 10, 10), nn.BatchNorm2d(16, eps=1e-30).eval()
    ours = norm.norm_silu(x, layer)[0]
    reasonable = x != -1e30  # there the gate is 1e-18, not 0
    torch.testing.assert_close(ours[reasonable], F.silu(x)[reasonable], rtol=2e-6, atol=1e-12, equal_nan=True)


@given(seed=st.integers(0, 999), count=st.integers(0, 200), quota=st.sampled_from([1, 20, 300]))
def test_nms_keeps_torchvisions_boxes(seed, count, quota):
    torch.manual_seed(seed)
    corners, labels = torch.rand(count, 2) * 30, torch.randint(3, (count,))
    boxes = torch.cat([corners, corners + torch.rand(count, 2) * 40], 1)
    expected = batched_nms(boxes, torch.linspace(1, 0, count), labels, 0.45)[:quota]
    assert strongest_apart(boxes.numpy(), labels.numpy(), 0.45, quota).tolist() == expected.tolist()


def test_an_error_inside_a_kernel_is_not_lost():
    @threaded
    def allocate(worker, workers, size):
        np.empty(size if worker == workers - 1 else 1)[0] = 1

    allocate(10)
    with pytest.raises(RuntimeError, match="allocate failed"):
        allocate(2**55)


CHECK = """
import torch, torch.nn.functional as F
from mmfish.ops.cpu import conv
def check(_=None, dtype=torch.float32):
    x, weight = torch.randn(3, 16, 5, 9).to(dtype), torch.randn(64, 16, 1, 1).to(dtype)
    ours, exact = conv.conv2d(x, weight)[0], F.conv2d(x.double(), weight.double())
    assert (ours - exact).abs().max() < exact.abs().max() / 200
    return 'right'
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 features")
def test_the_code_for_avx2_alone():
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    assert "right right" in python("-c", CHECK + "print(check(), check(dtype=torch.bfloat16))", **older)


def test_loader_workers_that_fork_after_the_threads_started():
    loader = "torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=check, timeout=120)"
    assert "right " * 4 in python("-c", CHECK + f"print(check(), *{loader})", OMP_NUM_THREADS=2)


def test_a_read_only_install_keeps_its_kernels_in_the_users_cache(tmp_path):
    shutil.copytree(ROOT / "mmfish", "mmfish", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in (tmp_path / "mmfish").glob("**/"):
        (folder / "__pycache__").touch()  # unlike a permission, this stops root too
    code = "import logging, torch; from mmfish.ops.cpu import norm; logging.basicConfig(level='INFO')\n"
    code += "assert norm.moments_of(torch.ones(1, 16, 1, 1)).sum() == 32"
    assert "Compiling" in python("-c", code, XDG_CACHE_HOME=tmp_path / "cache")
    assert "Compiling" not in python("-c", code, XDG_CACHE_HOME=tmp_path / "cache")
    python("-c", "import mmfish.ops.cpu.conv", XDG_CACHE_HOME=tmp_path / "mmfish" / "__pycache__")


@needs_compiled
def test_a_process_on_one_core_ends_after_a_fork():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import torch
from mmfish.ops import deform_conv2d
for _ in range(3):
    deform_conv2d(torch.ones(2, 16, 20, 20), torch.zeros(2, 18, 18, 18), torch.ones(16, 16, 3, 3))
    os.waitpid(os.fork() or os._exit(0), 0)
print("done")
"""
    assert "done" in python("-c", script)
